package promql

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A request is something that the asked node wants of an owner.
type request interface {
	carry(*wire)
	// answer puts the items of the reply. It may decline; any other error ends the conversation.
	answer(*owner) error
}

// requests are by their kinds, which cross the wire, so new ones go last.
var requests = [...]reflect.Type{
	reflect.TypeFor[surveyRequest](), reflect.TypeFor[eventsRequest](), reflect.TypeFor[rowsRequest](),
	reflect.TypeFor[namesRequest](), reflect.TypeFor[aggregateRequest](), reflect.TypeFor[leadersRequest](),
	reflect.TypeFor[countersRequest](), reflect.TypeFor[uniquesRequest](),
	reflect.TypeFor[selectRequest](), reflect.TypeFor[samplesRequest](), reflect.TypeFor[labelsRequest](),
}

func kindOf(r request) byte { return byte(slices.Index(requests[:], reflect.TypeOf(r).Elem())) }

// An owner is one node's side of a conversation with a [cluster].
type owner struct {
	local
	request Request
	nodes   []parser.Node

	// scans are the last two that were surveyed, leaders what is left of the last ranking, and sets all that were selected.
	scans   []*scan
	leaders []row
	sets    []*ownedSet

	stream Stream
	mu     sync.Mutex
	reply  wire
}

// A loan lets an owner on the asked node use the query's claim on memory. With a claim
// each, the two could wait for each other, and would count twice what one hands to the other.
type loan struct {
	db        *tsdb.DB
	claim     *view.Claim
	borrowers sync.RWMutex
	recalled  sync.Once
}

type loanKey struct{}

// recall waits for those who have the loan, and lets no other take it.
func (l *loan) recall() { l.recalled.Do(l.borrowers.Lock) }

// messageBytes is about the most that an owner gathers before it sends.
const messageBytes = 256 << 10

// Answer does an owner's part in one read of a cluster, on a snapshot of its shards, until the stream
// ends or something fails. The engine's limit on memory is for all of it; its timeout and its limit on concurrency
// are for each request. No place is held between requests, so nodes cannot wait for each other in a circle.
func (e *Engine) Answer(ctx context.Context, snapshot *view.Snapshot, stream Stream) error {
	o := &owner{local: local{e.newPlanner(ctx, snapshot)}, stream: stream}
	if lent, ok := ctx.Value(loanKey{}).(*loan); ok && lent.db == e.db {
		if !lent.borrowers.TryRLock() {
			return context.Canceled
		}
		defer lent.borrowers.RUnlock()
		defer func(own *view.Claim) { snapshot.Memory = own }(snapshot.Memory)
		snapshot.Memory, o.reply.out = lent.claim, []byte{tagBorrows}
	}
	message, err := stream.Recv()
	if err == nil {
		err = o.begin(reading(message))
	}
	for err == nil {
		if message, err = stream.Recv(); err == nil {
			err = o.serve(ctx, reading(message))
		}
	}
	return err
}

func (o *owner) begin(w *wire) error {
	if o.request.carry(w); w.err() != nil || o.request.Query == "" {
		return w.err()
	}
	statement, err := o.parse(o.request)
	if err == nil {
		o.nodes = nodesOf(statement.Expr)
	}
	return err
}

func (o *owner) serve(ctx context.Context, w *wire) error {
	kind := int(w.in.Byte())
	if !w.expect(kind < len(requests)) {
		return w.err()
	}
	r := reflect.New(requests[kind]).Interface().(request)
	if r.carry(w); w.err() != nil {
		return w.err()
	}

	ctx, cancel := context.WithTimeout(ctx, o.engine.opts.Timeout)
	defer cancel()
	select {
	case o.engine.answering <- struct{}{}:
		defer func() { <-o.engine.answering }()
	case <-ctx.Done():
		return fmt.Errorf("waiting behind %d queries on an owner: %w", cap(o.engine.answering), ctx.Err())
	}
	o.ctx, o.annotations, o.stats, o.folded = ctx, nil, Stats{}, nil
	switch err := r.answer(o); {
	case declined(err):
		o.reply.out = append(o.reply.out, tagDeclined)
	case err != nil:
		return err
	default:
		o.reply.out = append(o.reply.out, tagDone)
		o.reply.notes(&o.annotations, o.request.Query)
		o.stats.carry(&o.reply)
	}
	return o.flush()
}

// put adds an item to the reply. It is safe for concurrent use.
func (o *owner) put(write func(*wire)) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.reply.out = append(o.reply.out, tagItem)
	if write(&o.reply); len(o.reply.out) < messageBytes {
		return nil
	}
	return o.flush()
}

func (o *owner) flush() error {
	message := o.reply.out
	if o.reply.out = nil; o.reply.err() != nil {
		return o.reply.err()
	}
	return o.stream.Send(message)
}

// nodeAt returns one of a query's nodes, which must be a T.
func nodeAt[T parser.Node](nodes []parser.Node, number int) (node T, _ error) {
	if 0 <= number && number < len(nodes) {
		if node, ok := nodes[number].(T); ok {
			return node, nil
		}
	}
	return node, errMalformed
}
