package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/internal/pause"
)

// A topic is the owner's side of a call. Its context ends with the call, or when one of the shards is closed.
type topic func(n *Node, ctx context.Context, shards []*shard, s peer.Stream) error

// topics are by the names that calls give.
var topics = map[string]topic{}

const (
	// readPatience covers a handover. Reads do not wait out a dead node's lease: they would pile up.
	readPatience = 3 * time.Second
	retryDelay   = 50 * time.Millisecond
)

// A conversation is a call to one owner.
type conversation struct {
	peer.Stream
	shards []int
}

func (n *Node) allShards() []int {
	all := make([]int, n.shardCount)
	for shard := range all {
		all[shard] = shard
	}
	return all
}

// call returns a conversation with each owner of some shards. They end with ctx, which must end.
func (n *Node) call(ctx context.Context, topic string, shards []int) ([]*conversation, error) {
	return n.callBy(ctx, time.Now().Add(readPatience), topic, shards)
}

// callBy tries until a deadline to find the owners.
func (n *Node) callBy(ctx context.Context, deadline time.Time, topic string, shards []int) (accepted []*conversation, _ error) {
	for {
		var failure error
		wanted := shards
		shards = nil
		for _, attempt := range n.open(ctx, topic, wanted) {
			if attempt.err == nil {
				accepted = append(accepted, &attempt.conversation)
			} else {
				shards, failure = append(shards, attempt.shards...), attempt.err
			}
		}
		switch {
		case len(shards) == 0:
			return accepted, nil
		case time.Now().After(deadline) || !errors.Is(failure, peer.ErrAway):
			return nil, fmt.Errorf("shards %v of %d: %w", shards, n.shardCount, failure)
		}
		if !pause.For(ctx, retryDelay) {
			return nil, context.Cause(ctx)
		}
	}
}

type attempt struct {
	conversation
	err error
}

var errNoOwner = fmt.Errorf("%w: no node has them", peer.ErrAway)

// open calls the owners that the table names, all at once.
func (n *Node) open(ctx context.Context, topic string, shards []int) (attempts []*attempt) {
	view := n.view.Load()
	byOwner := map[string]*attempt{}
	for _, shard := range shards {
		owner := view.Owners[shard]
		if byOwner[owner] == nil {
			byOwner[owner] = new(attempt)
			attempts = append(attempts, byOwner[owner])
		}
		byOwner[owner].shards = append(byOwner[owner].shards, shard)
	}
	var remote sync.WaitGroup
	defer remote.Wait()
	for owner, a := range byOwner {
		switch o := (peer.Opening{Topic: topic, Shards: a.shards}); owner {
		case "":
			a.err = errNoOwner
		case view.session:
			a.Stream, a.err = peer.Pipe(ctx, n.accept, o)
		default:
			remote.Go(func() { a.Stream, a.err = n.network.Call(ctx, view.Nodes[owner].Address, o) })
		}
	}
	return attempts
}

// accept takes a call only if this node has all of its shards. A lease that holds now
// shows that no other node had taken a write when the caller's request began.
func (n *Node) accept(ctx context.Context, o peer.Opening) (peer.Answer, error) {
	serve := topics[o.Topic]
	if serve == nil {
		return peer.Answer{}, fmt.Errorf("this node's version of Rollcall knows no call %.32q", o.Topic)
	}
	shards, err := n.enter(o.Shards)
	if err != nil {
		return peer.Answer{}, err
	}
	ctx, cut := context.WithCancelCause(ctx)
	return peer.Answer{Until: ctx, Serve: func(s peer.Stream) error {
		for _, shard := range shards {
			defer shard.calls.Done()
			defer context.AfterFunc(shard.closing, func() { cut(context.Cause(shard.closing)) })()
		}
		return serve(n, ctx, shards, s)
	}}, nil
}

// inParallel runs a job for each item, and returns the first item's error that has one.
func inParallel[T any](items []T, do func(i int, item T) error) error {
	if len(items) == 0 {
		return nil
	}
	errs := make([]error, len(items))
	run := func(i int) {
		defer peer.Recover(&errs[i])
		errs[i] = do(i, items[i])
	}
	var running sync.WaitGroup
	for i := 1; i < len(items); i++ {
		running.Go(func() { run(i) })
	}
	run(0)
	running.Wait()
	return cmp.Or(errs...)
}
