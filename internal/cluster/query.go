package cluster

import (
	"context"
	"errors"

	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const queryTopic = "query"

// SetQueryOptions sets the limits on this node's part in the reads that begin from now on.
func (n *Node) SetQueryOptions(opts promql.Options) {
	opts.Owners = n
	n.engine.Store(promql.NewEngine(n.front, opts))
}

// Converse implements [promql.Owners].
func (n *Node) Converse(ctx context.Context) ([]promql.Stream, error) {
	conversations, err := n.call(ctx, queryTopic, n.allShards())
	streams := make([]promql.Stream, len(conversations))
	for i, c := range conversations {
		streams[i] = c.Stream
	}
	return streams, err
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
func (*Node) Retry(read func() error) error {
	met := map[string]bool{}
	for {
		err := read()
		if !errors.Is(err, tsdb.ErrCorrupt) || met[err.Error()] {
			return err
		}
		met[err.Error()] = true
	}
}
