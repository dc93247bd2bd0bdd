package tsdb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/compact"
)

const (
	syncInterval     = 500 * time.Millisecond
	sealInterval     = 5 * time.Second
	maintainInterval = time.Minute
	// The hour's last scrapes are given this long to arrive before it is sealed.
	sealDelay = 60 * 1000
	// Writers do not try sealing again this soon after it failed.
	sealBackoff = time.Second
)

type failure struct {
	err error
	at  time.Time
}

func (db *DB) startBackground(ctx context.Context) {
	every := func(interval time.Duration, wake <-chan struct{}, job string, do func(context.Context) error) {
		db.background.Go(func() {
			ticker := time.NewTicker(interval)
			defer ticker.Stop()
			for {
				select {
				case <-ctx.Done():
					return
				case <-ticker.C:
				case <-wake:
				}
				if err := do(ctx); err != nil && ctx.Err() == nil {
					db.metrics.failures.WithLabelValues(job).Inc()
					db.opts.Logger.Error("background work failed, and will be tried again", "job", job, "err", err)
				}
			}
		})
	}
	every(syncInterval, nil, "sync", db.syncActive)
	if !db.opts.Manual {
		db.wakeSealer <- struct{}{}
		every(sealInterval, db.wakeSealer, "seal", db.sealIfDue)
		every(maintainInterval, nil, "compact", db.Maintain)
	}
}

// syncActive makes unsynced commits durable.
func (db *DB) syncActive(context.Context) error {
	_, _, active := db.sources()
	return db.sync(active.log)
}

// sealIfDue seals by the wall clock, never by the times of samples.
func (db *DB) sealIfDue(ctx context.Context) error {
	if err := db.sealFrozen(ctx); err != nil {
		return err
	}
	_, _, active := db.sources()
	if db.now() >= downsample.Ceil(active.started, downsample.Hour)+sealDelay {
		return db.Seal(ctx)
	}
	return active.head.Catalog.Tidy()
}

// Seal puts all that has been committed into blocks.
func (db *DB) Seal(ctx context.Context) error {
	db.writeMu.Lock()
	err := errClosed
	if !db.closed {
		err = db.rotate()
	}
	db.writeMu.Unlock()
	if err != nil {
		return unavailable(err)
	}
	return db.sealFrozen(ctx)
}

func (db *DB) sealFrozenOrReport() error {
	db.sealMu.Lock()
	last := db.sealFailure
	db.sealMu.Unlock()
	if last.err != nil && time.Since(last.at) < sealBackoff {
		return last.err
	}
	return db.sealFrozen(context.Background())
}

func (db *DB) sealFrozen(ctx context.Context) error {
	db.sealMu.Lock()
	defer db.sealMu.Unlock()
	if db.closed {
		return unavailable(errClosed)
	}
	_, frozen, _ := db.sources()
	for _, l := range frozen {
		if err := db.sealLayer(ctx, l); err != nil {
			err = fmt.Errorf("seal %s: %w", logFile(l.id), err)
			if ctx.Err() == nil {
				db.sealFailure = failure{err, time.Now()}
			}
			return err
		}
	}
	db.sealFailure = failure{}
	return nil
}

func (db *DB) sealLayer(ctx context.Context, l *layer) error {
	started := time.Now()
	if err := db.writeCheckpoint(l); err != nil {
		return err
	}
	shares, err := compact.Shares(l.head)
	if err != nil {
		return err
	}
	var added []block.Meta
	for _, share := range shares {
		id := db.newID()
		meta, err := share.Seal(ctx, db.fs, id)
		meta.ID, meta.Layer, meta.SealedAt = id, l.id, db.now()
		if added = append(added, meta); err != nil {
			for _, meta := range added {
				db.removeBlock(meta.ID)
			}
			return err
		}
	}
	// The log is these samples' only copy until the manifest names their blocks.
	if err := db.publish(change{added: added, sealed: l}); err != nil {
		return err
	}
	db.finished("seal", started, added...)
	return nil
}

func (db *DB) finished(job string, started time.Time, blocks ...block.Meta) {
	db.metrics.durations.WithLabelValues(job).Observe(time.Since(started).Seconds())
	for _, meta := range blocks {
		db.opts.Logger.Info("wrote a block", "job", job, "id", meta.ID, "series", meta.Series, "samples", meta.FineRows,
			"bytes", meta.Size(), "took", time.Since(started).Round(time.Millisecond))
	}
}

// Maintain does the compaction and expiry that are due. It runs every minute by itself.
func (db *DB) Maintain(ctx context.Context) error {
	db.compactMu.Lock()
	defer db.compactMu.Unlock()
	if db.closed {
		return unavailable(errClosed)
	}
	// No failure holds up another partition.
	err := db.expireIfDue(ctx)
	blocks, _, _ := db.sources()
	for _, partition := range compact.Partitions(blocks) {
		err = errors.Join(err, db.settle(ctx, compact.Partition(partition[0].Span.Hi)))
	}
	return err
}

// settle merges a partition's blocks until none are worth it.
func (db *DB) settle(ctx context.Context, partition downsample.Span) error {
	for {
		blocks, _, _ := db.sources()
		blocks = slices.DeleteFunc(slices.Clone(blocks), func(b *block.Block) bool { return !b.Span.Overlaps(partition) })
		picked := compact.Pick(blocks, db.now())
		if picked == nil {
			return nil
		}
		if err := db.merge(ctx, picked, nil); err != nil {
			return err
		}
	}
}

// Compact seals all that has been committed, merges each partition into one block, and
// applies retention. With expireNow, a newly shortened retention gets no grace.
func (db *DB) Compact(ctx context.Context, expireNow bool) error {
	db.compactMu.Lock()
	defer db.compactMu.Unlock()
	var due *expiry
	if now := db.now(); expireNow || now >= db.graceUntil {
		due = &expiry{retention: db.retention.Load(), now: now}
	}
	return db.rewrite(ctx, due, func(partition, expiring []*block.Block) []*block.Block {
		if len(expiring) == 0 && len(partition) == 1 && partition[0].Compacted {
			return nil
		}
		return partition
	})
}

// rewrite seals, and then merges the blocks that pick chooses from each partition,
// given those in which something has expired. It runs under compactMu.
func (db *DB) rewrite(ctx context.Context, due *expiry, pick func(partition, expiring []*block.Block) []*block.Block) error {
	// Late samples must reach their hours' rollups while the raw samples are there.
	db.closeHours(due)
	if err := db.Seal(ctx); err != nil {
		return err
	}
	var failures error
	blocks, _, _ := db.sources()
	for _, partition := range compact.Partitions(blocks) {
		expiring, err := due.among(partition)
		if picked := pick(partition, expiring); err == nil && picked != nil {
			err = db.merge(ctx, picked, due)
		}
		failures = errors.Join(failures, err)
	}
	return errors.Join(failures, db.noteApplied(due))
}

// merge replaces blocks with one, less what has expired if due is not nil. It runs under compactMu.
func (db *DB) merge(ctx context.Context, blocks []*block.Block, due *expiry) error {
	started, id := time.Now(), db.newID()
	meta, err := compact.Merge(ctx, db.fs, id, blocks, due.cutoffs)
	if err != nil {
		db.removeBlock(id)
		return fmt.Errorf("compact: %w", err)
	}
	if err := db.publish(change{added: []block.Meta{meta}, replaced: blocks}); err != nil {
		return err
	}
	db.finished("compact", started, meta)
	return nil
}
