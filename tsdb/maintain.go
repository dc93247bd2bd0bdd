package tsdb

import (
	"context"
	"fmt"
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
		failures := db.metrics.failures.WithLabelValues(job) // at zero, so that the first failure is an increase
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
					failures.Inc()
					db.opts.Logger.Error("background work failed, and will be tried again", "job", job, "err", err)
				}
			}
		})
	}
	every(syncInterval, nil, "sync", db.syncActive)
	if !db.opts.Manual {
		db.wakeSealer <- struct{}{}
		every(sealInterval, db.wakeSealer, "seal", db.sealIfDue)
		every(maintainInterval, db.wakeMaintainer, "compact", db.Maintain)
		if db.opts.Memory > 0 {
			every(evictInterval, nil, "evict", db.evictIfCrowded)
		}
	}
}

// wake has a background job run soon.
func wake(job chan<- struct{}) {
	select {
	case job <- struct{}{}:
	default:
	}
}

// syncActive makes unsynced commits durable.
func (db *DB) syncActive(context.Context) error {
	_, _, active := db.sources()
	defer active.log.Vouch()
	return db.sync(active.log)
}

// sealIfDue seals by the wall clock, never by the times of samples.
func (db *DB) sealIfDue(ctx context.Context) error {
	if err := db.sealFrozen(ctx); err != nil {
		return err
	}
	_, _, active := db.sources()
	isLong := db.opts.SealAfterSyncs > 0 && active.log.Syncs() >= db.opts.SealAfterSyncs
	if isLong || db.now() >= downsample.Ceil(active.started, downsample.Hour)+sealDelay {
		return db.Seal(ctx)
	}
	return active.head.Catalog.Tidy()
}

// Seal puts all that has been committed into blocks.
func (db *DB) Seal(ctx context.Context) error {
	_, err := db.insertLayers(ctx, 0)
	return err
}

// insertLayers returns the IDs of n layers that are newer than all that has been committed, which it seals.
func (db *DB) insertLayers(ctx context.Context, n int) ([]uint64, error) {
	db.writeMu.Lock()
	layers, err := make([]uint64, n), errClosed
	for i := range layers {
		layers[i] = db.newID()
	}
	if !db.closed {
		err = db.rotate()
	}
	db.writeMu.Unlock()
	if err != nil {
		return nil, unavailable(err)
	}
	return layers, db.sealFrozen(ctx)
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
	l.head.Freeze()
	if err := db.writeCheckpoint(l.id, l.checkpoint.entries); err != nil {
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
