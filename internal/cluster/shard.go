package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/folder"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/lease"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/internal/pause"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	// At a handover, running calls get so long to end, and then the store as long to close.
	drainTime   = 2 * time.Second
	reopenDelay = 500 * time.Millisecond
)

// A shard is one that this node has open.
type shard struct {
	number   int
	folder   *folder.Folder
	db       *tsdb.DB
	ingester *ingest.Ingester
	metrics  *prometheus.Registry
	// holds reports whether the lease does.
	holds func() bool
	// closing ends the calls that are still running when the shard must close.
	closing context.Context
	calls   sync.WaitGroup
}

// own keeps a shard open until its lease ends. Whatever goes wrong with it, the cure is to open it again,
// on another node if the fault is this one's.
func (n *Node) own(tenure context.Context, number int, holds func() bool) {
	logger, told := n.opts.Logger.With("shard", number), ""
	for ; tenure.Err() == nil; pause.For(tenure, reopenDelay) {
		// Taking the folder without the lease would do no harm to the data, but would fence off its rightful owner.
		if !holds() {
			continue
		}
		s := &shard{number: number, holds: holds}
		if err := n.openShard(tenure, s, logger); err == nil {
			n.serveShard(tenure, s, logger)
			told = ""
		} else if n.findsItselfUnfit(tenure) {
			return
		} else if tenure.Err() == nil && err.Error() != told {
			logger.Error("cannot open a shard, and will keep trying", "err", err)
			told = err.Error()
		}
	}
}

func (n *Node) openShard(ctx context.Context, s *shard, logger *slog.Logger) (err error) {
	s.folder, err = folder.Take(ctx, folder.Options{
		JetStream: n.jetStream, Stream: n.streams.ofShard(s.number),
		Bucket: n.opts.Bucket, Prefix: fmt.Sprintf("shards/%d/", s.number), Cache: n.cache, Logger: logger,
	})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = s.folder.Close() })()
	s.metrics = prometheus.NewRegistry()
	s.db, err = tsdb.Open(s.folder, tsdb.Options{
		Logger: logger, Retention: n.settings.Load().Retention, SketchKey: n.front.SketchKey(), Memory: n.opts.Memory, Sharers: n.sharers,
		SealAfterSyncs: folder.SyncsPerLog,
		Registerer:     prometheus.WrapRegistererWith(prometheus.Labels{"shard": fmt.Sprint(s.number)}, s.metrics),
	})
	if err != nil {
		return errors.Join(err, s.folder.Close())
	}
	s.ingester = ingest.New(s.db, ingest.Options{Settings: n.settings.Load().Settings, IsShard: true, Logger: logger})
	return nil
}

// serveShard takes calls for an open shard until it must close, and closes it.
func (n *Node) serveShard(tenure context.Context, s *shard, logger *slog.Logger) {
	var cutCalls context.CancelCauseFunc
	s.closing, cutCalls = context.WithCancelCause(context.Background())
	n.list(s)
	logger.Info("took a shard")
	var cause error
	select {
	case <-tenure.Done():
		cause = context.Cause(tenure)
	case <-s.folder.Broken():
		cause = s.folder.Err()
	}
	n.unlist(s)

	patience, level := time.Duration(0), slog.LevelWarn
	if errors.Is(cause, lease.ErrHandover) {
		patience, level = drainTime, slog.LevelInfo
	}
	defer time.AfterFunc(patience, func() { cutCalls(fmt.Errorf("%w: shard %d: %s", peer.ErrAway, s.number, cause.Error())) }).Stop()
	// Closing the folder fails whatever waits for NATS or the bucket. All that was acknowledged is in them.
	defer time.AfterFunc(2*patience, func() { _ = s.folder.Close() }).Stop()
	s.calls.Wait()
	if err := errors.Join(s.db.Close(), s.folder.Close()); err != nil {
		logger.Debug("a shard did not close well", "err", err)
	}
	logger.Log(context.Background(), level, "closed a shard", "why", cause)
}
