package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/internal/pause"
)

// writePatience outlasts a dead node's lease, so that its senders see only a delay.
const writePatience = 20 * time.Second

// A write is a parcel for each of an owner's shards, and then a reply from each.
const writeTopic = "write"

func init() { topics[writeTopic] = (*Node).answerWrite }

// Count returns the number of shards.
func (n *Node) Count() int { return n.shardCount }

// Deliver has the owners commit their parcels. It sends none until all of them can be
// reached, so that a write which fails for want of an owner has stored nothing.
func (n *Node) Deliver(parcels [][]byte) ([][]byte, error) {
	replies, deadline := make([][]byte, len(parcels)), time.Now().Add(writePatience)
	for {
		waiting := slices.DeleteFunc(n.allShards(), func(shard int) bool { return len(parcels[shard]) == 0 || replies[shard] != nil })
		err := n.deliverOnce(deadline, waiting, parcels, replies)
		if !errors.Is(err, peer.ErrAway) || time.Now().After(deadline) {
			return replies, err
		}
		if !pause.For(n.life, retryDelay) {
			return nil, context.Cause(n.life)
		}
	}
}

func (n *Node) deliverOnce(deadline time.Time, shards []int, parcels, replies [][]byte) error {
	ctx, cancel := context.WithCancel(n.life)
	defer cancel()
	owners, err := n.callBy(ctx, deadline, writeTopic, shards)
	if err != nil {
		return err
	}
	return inParallel(owners, func(_ int, owner *conversation) (err error) {
		for _, shard := range owner.shards {
			if err := owner.Send(parcels[shard]); err != nil {
				return err
			}
		}
		for i := 0; i < len(owner.shards) && err == nil; i++ {
			replies[owner.shards[i]], err = owner.Recv()
		}
		return err
	})
}

func (*Node) answerWrite(_ context.Context, shards []*shard, s peer.Stream) (err error) {
	messages := make([][]byte, len(shards))
	for i := range messages {
		if messages[i], err = s.Recv(); err != nil {
			return err
		}
	}
	err = inParallel(shards, func(i int, s *shard) (err error) {
		if messages[i], err = s.ingester.Receive(messages[i]); err != nil && s.folder.Err() != nil {
			return fmt.Errorf("%w: shard %d must be opened again: %s", peer.ErrAway, s.number, s.folder.Err().Error())
		}
		return err
	})
	for i := 0; i < len(messages) && err == nil; i++ {
		err = s.Send(messages[i])
	}
	return err
}
