package cluster

import (
	"context"
	"errors"

	"github.com/prometheus/prometheus/storage"

	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const queryTopic = "query"

func init() { topics[queryTopic] = (*Node).answerQuery }

func (n *Node) answerQuery(ctx context.Context, shards []*shard, s peer.Stream) (err error) {
	snapshot, err := n.snapshot(shards)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, snapshot.Close()) }()
	return n.queryEngine().Answer(ctx, snapshot, s)
}

// SetQueryOptions sets the limits on this node's part in the reads that begin from now on.
func (n *Node) SetQueryOptions(opts promql.Options) {
	opts.Owners = n
	n.engine.Store(promql.NewEngine(n.front, opts))
}

func (n *Node) queryEngine() *promql.Engine {
	if n.engine.Load() == nil {
		n.engine.CompareAndSwap(nil, promql.NewEngine(n.front, promql.Options{Owners: n}))
	}
	return n.engine.Load()
}

// Querier reads the raw samples and labels of all shards, as long as ctx lasts.
func (n *Node) Querier(ctx context.Context, mint, maxt int64) (storage.Querier, error) {
	return n.queryEngine().Querier(ctx, mint, maxt)
}

// RemoteQuerier is Querier for another store, which takes what it gets for what was written.
func (n *Node) RemoteQuerier(ctx context.Context, mint, maxt int64) (storage.Querier, error) {
	return n.queryEngine().RemoteQuerier(ctx, mint, maxt)
}

// Converse implements [promql.Owners].
func (n *Node) Converse(ctx context.Context) ([]promql.Stream, error) {
	conversations, err := n.call(ctx, queryTopic, n.allShards())
	streams := make([]promql.Stream, len(conversations))
	for i, c := range conversations {
		streams[i] = &queryStream{c.Stream}
	}
	return streams, err
}

// A queryStream tells an owner that has left from one that was never found, which has been waited for already.
type queryStream struct{ peer.Stream }

type ownerLeftError struct{ error }

func (e ownerLeftError) Unwrap() error { return e.error }

func (s *queryStream) Send(message []byte) error { return markLeaving(s.Stream.Send(message)) }

func (s *queryStream) Recv() ([]byte, error) {
	message, err := s.Stream.Recv()
	return message, markLeaving(err)
}

func markLeaving(err error) error {
	if errors.Is(err, peer.ErrAway) {
		return ownerLeftError{err}
	}
	return err
}

// snapshot returns some shards as one store, which claims its memory from the node's pool. The caller must close it.
func (n *Node) snapshot(shards []*shard) (*view.Snapshot, error) {
	all, err := n.front.Snapshot()
	if err != nil {
		return nil, err
	}
	for _, s := range shards {
		one, err := s.db.Snapshot()
		if err != nil {
			return nil, errors.Join(err, all.Close())
		}
		all.Join(one)
	}
	return all, nil
}

// Retry runs a read, and again as long as it fails by finding new damage, on this node or another.
// An owner sets a damaged block aside at once, so the next snapshot has a gap in its place.
// So too if an owner leaves in the middle of a query, as it does when it hands a shard over.
func (*Node) Retry(read func() error) error {
	met := map[string]bool{}
	for {
		err := read()
		if !errors.Is(err, tsdb.ErrCorrupt) && !errors.As(err, new(ownerLeftError)) || met[err.Error()] {
			return err
		}
		met[err.Error()] = true
	}
}
