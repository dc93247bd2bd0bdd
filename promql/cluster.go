package promql

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// Owners are the nodes that hold a cluster's series. All series with the same labels lie with one of them.
type Owners interface {
	// Converse returns a stream to [Engine.Answer] on each owner, or an error unless
	// they have all the shards between them. The streams end with ctx, whose values an owner on this node gets.
	Converse(ctx context.Context) ([]Stream, error)
	// Retry runs a read, and again if it fails for a reason that has passed.
	Retry(read func() error) error
}

// A Stream carries messages both ways, in order.
type Stream interface {
	// Send keeps its argument.
	Send(message []byte) error
	// Recv fails with the error that the other end has ended with.
	Recv() ([]byte, error)
}

// A cluster is the source whose series lie with owners. It has a conversation with each, which begins
// with the query. Both sides parse that, so a request names a part of it by number. The files
// cluster_*.go each have some requests, with what both sides do about them.
type cluster struct {
	*planner
	request Request
	numbers map[parser.Node]int
	// talk ends with the query, or with the first error of any owner.
	talk context.Context
	end  context.CancelCauseFunc
	loan loan
	// owners is nil until one is needed, and holders are those that have series of the last scan surveyed.
	owners, holders []*partner
	// sets counts the selections of raw samples, whose chunks share the scratch space of decoding.
	sets     int
	decoding wire
}

// newCluster must see the expression, which may be nil, before it is rewritten.
func newCluster(p *planner, r Request, expr parser.Expr) *cluster {
	c := &cluster{planner: p, request: r, numbers: map[parser.Node]int{}}
	c.loan.db, c.loan.claim = p.engine.db, p.snapshot.Memory
	c.talk, c.end = context.WithCancelCause(context.WithValue(p.ctx, loanKey{}, &c.loan))
	for number, node := range nodesOf(expr) {
		c.numbers[node] = number
	}
	return c
}

// close must come before the snapshot's.
func (c *cluster) close() {
	c.end(nil)
	c.loan.recall()
}

// A partner is an owner, as the asked node knows it.
type partner struct {
	Stream
	// borrows is set if it has taken the loan.
	borrows bool
}

// keep is reserve for a copy of what an owner has reserved memory for itself.
func (c *cluster) keep(from *partner, bytes int) error {
	if from.borrows {
		return c.count(bytes)
	}
	return c.reserve(bytes)
}

// hold is keep for what counts only against the memory of all queries.
func (c *cluster) hold(from *partner, bytes int) error {
	if from.borrows {
		return nil
	}
	return c.snapshot.Memory.Take(bytes)
}

func nodesOf(expr parser.Expr) (nodes []parser.Node) {
	if expr != nil {
		parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
			nodes = append(nodes, node)
			return nil
		})
	}
	return nodes
}

func (r *Request) carry(w *wire) {
	w.text(&r.Query)
	number(w, &r.Start)
	number(w, &r.End)
	number(w, &r.Step)
	number(w, &r.Lookback)
}

// begin calls the owners, unless it has. Each then keeps one snapshot to the end.
func (c *cluster) begin() error {
	if c.owners != nil || c.talk.Err() != nil {
		return context.Cause(c.talk)
	}
	streams, err := c.engine.opts.Owners.Converse(c.talk)
	var w wire
	r := c.request
	r.Lookback = time.Duration(c.lookback) * time.Millisecond
	r.carry(&w)
	for i := 0; i < len(streams) && err == nil; i++ {
		err, c.owners = streams[i].Send(w.out), append(c.owners, &partner{Stream: streams[i]})
	}
	if err != nil {
		c.end(err)
	}
	return err
}

// A reply is any number of items, in any number of messages. Each of its parts begins with a tag.
const (
	tagItem = iota
	// tagDone is followed by the annotations and statistics.
	tagDone
	tagDeclined
	// tagBorrows begins the first reply of an owner that has taken the loan.
	tagBorrows
)

// A taker reads one item of an owner's reply. No two run at once.
type taker func(from *partner, w *wire) error

// askAll is ask for all owners, whose annotations become the query's.
func (c *cluster) askAll(r request, take taker) error {
	if err := c.begin(); err != nil {
		return err
	}
	return c.askSome(c.owners, r, take)
}

func (c *cluster) askSome(owners []*partner, r request, take taker) error {
	notes, err := c.ask(owners, r, take)
	c.annotations.Merge(notes)
	return err
}

// ask sends a request to some owners, and reads their replies side by side. It declines if any does.
func (c *cluster) ask(owners []*partner, r request, take taker) (notes annotations.Annotations, _ error) {
	if c.talk.Err() != nil {
		return nil, context.Cause(c.talk)
	}
	asked := wire{out: []byte{kindOf(r)}}
	r.carry(&asked)
	var taking sync.Mutex
	var running sync.WaitGroup
	endings := make([]ending, len(owners))
	read := func(i int, message []byte) error {
		taking.Lock()
		defer taking.Unlock()
		return endings[i].readUpTo(owners[i], reading(message), take)
	}
	for i, owner := range owners {
		exchange := func() {
			defer failOnPanic(c.end)
			err := owner.Send(asked.out)
			for err == nil && !endings[i].isRead {
				var message []byte
				if message, err = owner.Recv(); err == nil {
					err = read(i, message)
				}
			}
			if errors.Is(err, io.EOF) {
				err = fmt.Errorf("%w: an owner has left the query", tsdb.ErrUnavailable)
			}
			if err != nil {
				c.end(err)
			}
		}
		if i < len(owners)-1 {
			running.Go(exchange)
		} else {
			exchange()
		}
	}
	running.Wait()
	switch {
	case c.talk.Err() != nil:
		return nil, context.Cause(c.talk)
	case slices.ContainsFunc(endings, func(e ending) bool { return e.isDeclined }):
		return nil, errDeclined
	}
	for _, e := range endings {
		notes.Merge(e.notes)
		c.stats.add(int(e.stats.Series), view.Stats{RawSamples: e.stats.RawSamples, RollupRows: e.stats.RollupRows, RollupSamples: e.stats.RollupSamples})
	}
	return notes, nil
}

// An ending is the last part of a reply.
type ending struct {
	isRead, isDeclined bool
	notes              annotations.Annotations
	stats              Stats
}

// readUpTo reads a message's items, and the ending if that follows them.
func (e *ending) readUpTo(from *partner, w *wire, take taker) error {
	for w.in.More() && !e.isRead {
		switch tag := w.in.Byte(); {
		case tag == tagItem && take != nil:
			if err := take(from, w); err != nil {
				return err
			}
		case tag == tagBorrows:
			from.borrows = true
		case tag == tagDone:
			w.notes(&e.notes, "")
			e.stats.carry(w)
			e.isRead = true
		case w.expect(tag == tagDeclined):
			e.isRead, e.isDeclined = true, true
		}
	}
	return w.err()
}
