package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Cluster describes the nodes and their shards.
func (n *Node) Cluster() *rollcallv1.Cluster {
	numbers := func(shards []int) (list []uint32) {
		for _, shard := range shards {
			list = append(list, uint32(shard))
		}
		return list
	}
	members, unowned := n.Members()
	described := &rollcallv1.Cluster{UnownedShards: numbers(unowned)}
	for _, m := range members {
		described.Nodes = append(described.Nodes, &rollcallv1.ClusterNode{Address: m.Address, Shards: numbers(m.Shards), Asked: m.IsSelf})
	}
	return described
}

type shardAnswer[A any] struct {
	Shard  int
	Answer A
}

// newShardQuestion is for what each shard knows without reading.
func newShardQuestion[A any](topic string, know func(*tsdb.DB) A) func(context.Context, *Node) ([]A, error) {
	q := newQuestion(topic, byShard(func(_ context.Context, s *shard, _ nothing, send func(shardAnswer[A]) error) error {
		return send(shardAnswer[A]{s.number, know(s.db)})
	}))
	return func(ctx context.Context, n *Node) ([]A, error) {
		answers := make([]A, n.shardCount)
		err := q.ask(ctx, n, n.allShards(), nothing{}, func(a shardAnswer[A]) error {
			answers[a.Shard] = a.Answer
			return nil
		})
		return answers, err
	}
}

var (
	askLayouts  = newShardQuestion("layout", (*tsdb.DB).Layout)
	askReceipts = newShardQuestion("receipts", (*tsdb.DB).Imports)
)

// Layouts tells where each shard's data lies.
func (n *Node) Layouts(ctx context.Context) ([]tsdb.Layout, error) { return askLayouts(ctx, n) }

// Imports returns the receipts of the imports that every shard has committed, oldest first, with shard 0's IDs.
// One that failed midway is left out, or a copy that resumes would skip its period.
func (n *Node) Imports(ctx context.Context) ([]tsdb.Receipt, error) {
	lists, err := askReceipts(ctx, n)
	if err != nil {
		return nil, err
	}
	return commonReceipts(lists), nil
}

func commonReceipts(lists [][]tsdb.Receipt) []tsdb.Receipt {
	// All the shards' receipts of one import have the same time and name.
	type key struct {
		at   int64
		name string
	}
	common := lists[0]
	for _, list := range lists[1:] {
		unmatched := map[key][]tsdb.Receipt{}
		for _, r := range list {
			unmatched[key{r.At, r.Name}] = append(unmatched[key{r.At, r.Name}], r)
		}
		var sums []tsdb.Receipt
		for _, sum := range common {
			if same := unmatched[key{sum.At, sum.Name}]; len(same) > 0 {
				unmatched[key{sum.At, sum.Name}] = same[1:]
				sum.Add(same[0])
				sums = append(sums, sum)
			}
		}
		common = sums
	}
	return common
}

// The shards wait side by side, or a later one would also wait for what was written meanwhile.
var askSealed = newQuestion("sealed", func(_ *Node, ctx context.Context, shards []*shard, t int64, _ func(nothing) error) error {
	return inParallel(shards, func(_ int, s *shard) error { return s.db.AwaitSealed(ctx, t) })
})

// AwaitSealed waits until every shard has sealed the hour that holds t. That may take hours, so it follows the shards that move.
func (n *Node) AwaitSealed(ctx context.Context, t int64) error {
	for {
		attempt, cancel := context.WithCancel(ctx)
		feeds, err := askSealed.open(attempt, n, n.allShards(), t)
		err = cmp.Or(err, merge(feeds, unordered, ignore))
		cancel()
		if feeds == nil || !errors.Is(err, peer.ErrAway) {
			return err
		}
	}
}

func ignore(nothing) error { return nil }

type deleteAnswer struct {
	Series   int
	Samples  int64
	Examples []labelList
	Notes    []string
}

var askDelete = newQuestion("delete", func(n *Node, ctx context.Context, shards []*shard, d tsdb.Deletion, send func(deleteAnswer) error) error {
	// Once for all the shards, since each keeps the selectors in its tombstones.
	if err := compileMatchers(d.Selectors...); err != nil {
		return err
	}
	return byShard(answerDelete)(n, ctx, shards, d, send)
})

func answerDelete(ctx context.Context, s *shard, d tsdb.Deletion, send func(deleteAnswer) error) error {
	deleted, err := s.db.Delete(ctx, d)
	if err != nil {
		return err
	}
	a := deleteAnswer{Series: deleted.Series, Samples: deleted.Samples, Notes: deleted.Notes}
	for _, example := range deleted.Examples {
		a.Examples = append(a.Examples, listLabels(example))
	}
	return send(a)
}

// Delete makes a dry run first, since only some shards may have the series for which a selector is refused.
func (n *Node) Delete(ctx context.Context, d tsdb.Deletion) (tsdb.Deleted, error) {
	trial := d
	trial.DryRun = true
	deleted, err := n.deleteInShards(ctx, trial)
	if err != nil || d.DryRun {
		return deleted, err
	}
	// A client that leaves now must not leave it half done.
	if deleted, err = n.deleteInShards(context.WithoutCancel(ctx), d); err != nil {
		return tsdb.Deleted{}, fmt.Errorf("the deletion may have reached only some shards, so run it again: %w", err)
	}
	return deleted, nil
}

func (n *Node) deleteInShards(ctx context.Context, d tsdb.Deletion) (sum tsdb.Deleted, err error) {
	err = askDelete.ask(ctx, n, n.allShards(), d, func(a deleteAnswer) error {
		deleted := tsdb.Deleted{Series: a.Series, Samples: a.Samples, Notes: a.Notes}
		for _, example := range a.Examples {
			deleted.Examples = append(deleted.Examples, example.labels())
		}
		sum.Add(deleted)
		return nil
	})
	return sum, err
}

var askPurge = newQuestion("purge", byShard(func(ctx context.Context, s *shard, _ nothing, _ func(nothing) error) error {
	return s.db.Purge(ctx)
}))

// Purge rewrites the blocks in which something has been deleted.
func (n *Node) Purge(ctx context.Context) error {
	return askPurge.ask(ctx, n, n.allShards(), nothing{}, ignore)
}

var askCompact = newQuestion("compact", byShard(func(ctx context.Context, s *shard, expireNow bool, _ func(nothing) error) error {
	return s.db.Compact(ctx, expireNow)
}))

// Compact seals, merges and expires. Each owner takes one shard at a time.
func (n *Node) Compact(ctx context.Context, expireNow bool) error {
	return askCompact.ask(ctx, n, n.allShards(), expireNow, ignore)
}

var askAcceptDamage = newQuestion("accept-damage", byShard(func(ctx context.Context, s *shard, id uint64, send func(bool) error) error {
	found, err := s.db.AcceptDamage(ctx, id)
	if err != nil {
		return err
	}
	return send(found)
}))

// AcceptDamage removes one of a shard's notes on damage.
func (n *Node) AcceptDamage(ctx context.Context, shard int, id uint64) (bool, error) {
	return askAcceptDamage.askOne(ctx, n, shard, id)
}

// Backup is refused.
func (n *Node) Backup(context.Context, map[string]int64) (*tsdb.Backup, error) {
	return nil, errors.New("a cluster has no data folder to back up: use rollcall export, or the bucket's own versioning")
}
