package promql

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// owners are engines in this process, each on one shard of a store.
type owners struct {
	engines []*Engine
	// bytes and requests count what crosses.
	bytes, requests atomic.Int64
	// tamper, if set, sees each message from an owner, and its error takes the message's place.
	tamper  func(owner int, message []byte) error
	running sync.WaitGroup
}

func (*owners) Retry(read func() error) error { return read() }

func (o *owners) Converse(ctx context.Context) (streams []Stream, _ error) {
	for i, engine := range o.engines {
		snapshot, err := engine.db.Snapshot()
		if err != nil {
			return nil, err
		}
		there, back := make(chan []byte), make(chan []byte)
		answered, end := context.WithCancelCause(ctx)
		o.running.Go(func() {
			end(errors.Join(engine.Answer(ctx, snapshot, &pipe{ctx, there, back, func(message []byte) error {
				if o.bytes.Add(int64(len(message))); o.tamper != nil {
					return o.tamper(i, message)
				}
				return nil
			}}), snapshot.Close()))
		})
		streams = append(streams, &pipe{answered, back, there, func(message []byte) error {
			o.bytes.Add(int64(len(message)))
			o.requests.Add(1)
			return nil
		}})
	}
	return streams, nil
}

// A pipe has no buffer, so that nothing can lean on one.
type pipe struct {
	other   context.Context
	in, out chan []byte
	sends   func([]byte) error
}

func (p *pipe) Send(message []byte) error {
	if err := p.sends(message); err != nil {
		return err
	}
	select {
	case p.out <- message:
		return nil
	case <-p.other.Done():
		return context.Cause(p.other)
	}
}

func (p *pipe) Recv() ([]byte, error) {
	select {
	case message := <-p.in:
		return message, nil
	case <-p.other.Done():
		return nil, context.Cause(p.other)
	}
}

// cluster returns an engine that has no data, and asks the owners of the store's shards.
func (s *store) cluster(opts Options) (*Engine, *owners) {
	o := new(owners)
	for _, shard := range s.shards {
		o.engines = append(o.engines, NewEngine(shard.DB, opts))
	}
	if s.front == nil {
		front, err := tsdb.Open(vfs.NewMem(), tsdb.Options{Manual: true})
		s.must(err)
		s.front = front
	}
	s.owners, opts.Owners = append(s.owners, o), o
	return NewEngine(s.front, opts), o
}

// A pair is one node, and a cluster with the same data.
type pair struct {
	store         *store
	node, cluster *Engine
}

func (s *store) pair() pair {
	cluster, _ := s.cluster(Options{})
	return pair{s, NewEngine(s.DB, Options{}), cluster}
}

// Query returns the node's answer, and fails the test unless the cluster's is the same.
func (p pair) Query(ctx context.Context, r Request) (*Result, error) {
	p.store.Helper()
	want, wantErr := p.node.Query(ctx, r)
	got, err := p.cluster.Query(ctx, r)
	if err != nil || wantErr != nil {
		if err == nil || wantErr == nil || gist(err) != gist(wantErr) {
			p.store.Errorf("%+v: a cluster fails with %v, and one node with %v", r, err, wantErr)
		}
		return want, wantErr
	}
	if found := differences(flatten(got.Value), flatten(want.Value)); found != "" {
		p.store.Errorf("%+v: a cluster differs from one node:\n%s", r, found)
	}
	if got, want := notices(r.Query, got.Annotations), notices(r.Query, want.Annotations); !slices.Equal(got, want) {
		p.store.Errorf("%+v: a cluster notices %q, and one node %q", r, got, want)
	}
	return want, nil
}

// gist leaves out the series that Prometheus's engine names, which are whichever it met first.
func gist(err error) string {
	text, _, _ := strings.Cut(err.Error(), "{")
	return text
}
