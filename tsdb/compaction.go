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

// Maintain does the mending, purging, expiry and compaction that are due. It runs every minute by itself.
func (db *DB) Maintain(ctx context.Context) error {
	return db.mend(ctx, func() error {
		// No failure holds up another job, or another partition.
		err := errors.Join(db.forgetRemovedNotes(), db.scrubIfDue(ctx), db.purge(ctx), db.expireIfDue(ctx))
		blocks, _, _ := db.sources()
		for _, partition := range compact.Partitions(blocks) {
			err = errors.Join(err, db.settle(ctx, compact.Partition(partition[0].Span.Hi)))
		}
		return err
	})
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

// Compact seals all that has been committed, merges each partition into one layer, and
// applies retention. With expireNow, a newly shortened retention gets no grace.
func (db *DB) Compact(ctx context.Context, expireNow bool) error {
	db.compactMu.Lock()
	defer db.compactMu.Unlock()
	var due *expiry
	if now := db.now(); expireNow || now >= db.graceUntil {
		due = &expiry{retention: db.retention.Load(), now: now}
	}
	return db.mending(ctx, func() error {
		err := db.rewrite(ctx, due, func(partition, expiring []*block.Block) []*block.Block {
			if len(expiring) == 0 && compact.IsMerged(partition) {
				return nil
			}
			return partition
		})
		return errors.Join(err, db.purge(ctx))
	})
}

// rewrite seals, and then merges the blocks that pick chooses from each partition,
// given those in which something has expired. It runs under compactMu.
func (db *DB) rewrite(ctx context.Context, due *expiry, pick func(partition, expiring []*block.Block) []*block.Block) error {
	// Late samples must reach their hours' rollups while the raw samples are there.
	db.closeHours(due)
	// On a full disk, expiry may be what makes room for sealing.
	failures := db.Seal(ctx)
	if failures != nil && (due == nil || !isDiskFull(failures) || db.hasUnsealedThrough(due.latest().FineAfter)) {
		return failures
	}
	blocks, _, _ := db.sources()
	for _, partition := range compact.Partitions(blocks) {
		expiring, err := due.among(partition)
		if picked := pick(partition, expiring); err == nil && picked != nil {
			err = db.mergeToFree(ctx, picked, due)
		}
		failures = errors.Join(failures, err)
	}
	return errors.Join(failures, db.noteApplied(due))
}

func (db *DB) hasUnsealedThrough(t int64) bool {
	_, frozen, active := db.sources()
	return slices.ContainsFunc(append(slices.Clip(frozen), active), func(l *layer) bool {
		return l.head.Stats().Span.Overlaps(downsample.Span{Lo: downsample.Never, Hi: t})
	})
}

// mergeToFree is a merge that is meant to free space, and so may use the reserve.
func (db *DB) mergeToFree(ctx context.Context, blocks []*block.Block, due *expiry) error {
	merge := func() error { return db.merge(ctx, blocks, due) }
	// Spending it holds up writers, and is of no use to a merge that found more room than that.
	if err := merge(); !isDiskFull(err) || db.hasRoomBesideReserve() {
		return err
	}
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	return db.spendReserve(merge)
}

// merge replaces blocks with one layer, less what has been deleted or, if due is not nil, has expired. It runs under compactMu.
func (db *DB) merge(ctx context.Context, blocks []*block.Block, due *expiry) error {
	started := time.Now()
	added, err := db.writeMerged(ctx, compact.Merge{Blocks: blocks, Tombstones: db.listed().Tombstones, Cutoffs: due.cutoffs})
	if err != nil {
		return fmt.Errorf("compact: %w", err)
	}
	if err := db.publish(change{added: added, replaced: blocks}); err != nil {
		return err
	}
	db.finished("compact", started, added...)
	return nil
}

// writeMerged writes the blocks of a merge within the memory budget. After an error it leaves none.
func (db *DB) writeMerged(ctx context.Context, job compact.Merge) ([]block.Meta, error) {
	// Only a salvage may replace a damaged block, since it keeps the files.
	if i := slices.IndexFunc(job.Blocks, isDamaged); i >= 0 && job.Lost == nil {
		return nil, job.Blocks[i].Damage()
	}
	metas, err := job.WriteWithin(ctx, db.fs, db.newID, db.share(mergeShare))
	if err == nil {
		return metas, nil
	}
	for _, meta := range metas {
		db.removeBlock(meta.ID)
	}
	return nil, err
}
