package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/rollcall-tsdb/rollcall/internal/pause"
)

var errCutOff = errors.New("it cannot reach NATS, and so does not know who has the shards")

// Ready returns why the node should be sent no requests, or nil. Its own renewals alone change the table several times in a term.
func (n *Node) Ready() error {
	if time.Since(n.view.Load().seenAt) > n.opts.Term {
		return errCutOff
	}
	return nil
}

// Failed gives an error that only a restart mends.
func (n *Node) Failed() <-chan error { return n.failed }

// shutOut runs when the client of NATS gives up, as it does at an error from the server that it does not know.
func (n *Node) shutOut(conn *nats.Conn) {
	select {
	case n.failed <- errors.Join(errors.New("NATS has ended the connection for good"), conn.LastError()):
	default:
	}
}

// findsItselfUnfit reports whether no shard could be opened on this node. It then takes none until that has passed.
func (n *Node) findsItselfUnfit(ctx context.Context) bool {
	err := n.checkFitness(ctx)
	if err == nil || ctx.Err() != nil {
		return false
	}
	if !n.isUnfit.Swap(true) {
		n.opts.Logger.Error("this node cannot open shards, and leaves them to the others until it can", "err", err)
		n.running.Go(n.awaitFitness)
	}
	return true
}

func (n *Node) awaitFitness() {
	for pause.For(n.life, reopenDelay) {
		if n.checkFitness(n.life) == nil {
			n.opts.Logger.Info("this node can open shards again")
			n.isUnfit.Store(false)
			return
		}
	}
}

func (n *Node) checkFitness(ctx context.Context) error {
	if err := n.cache.CheckDisk(); err != nil {
		return fmt.Errorf("the cache: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, joinAttempt)
	defer cancel()
	return checkConditions(ctx, n.opts.Bucket)
}
