package tsdb

import (
	"context"
	"errors"
	"fmt"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/compact"
)

// One block is read through this often, so that damage is found while raw samples can still mend it.
const scrubInterval = downsample.Hour

// mending runs a job on blocks in which no damage is known, and again as long as it finds more. It runs under compactMu.
func (db *DB) mending(ctx context.Context, job func() error) error {
	for {
		mended := true
		blocks, _, _ := db.sources()
		for _, b := range blocks {
			if !isDamaged(b) {
				continue
			}
			if err := db.salvage(ctx, b); err != nil {
				// The job may be what makes room for it.
				mended = false
				db.opts.Logger.Error("cannot salvage a damaged block yet", "err", err)
			}
		}
		if err := job(); !mended || !errors.Is(err, ErrCorrupt) || db.firstDamage() == nil {
			return err
		}
	}
}

// mend runs a job under compactMu and mending, unless the store is closed.
func (db *DB) mend(ctx context.Context, job func() error) error {
	db.compactMu.Lock()
	defer db.compactMu.Unlock()
	if db.closed {
		return unavailable(errClosed)
	}
	return db.mending(ctx, job)
}

// salvage replaces a damaged block with what can be read of it, and keeps its files.
func (db *DB) salvage(ctx context.Context, b *block.Block) error {
	damage := Damage{ID: b.ID, Cause: b.Damage().Error()}
	saved, err := db.writeMerged(ctx, compact.Merge{Blocks: []*block.Block{b}, Tombstones: db.listed().Tombstones, Lost: &damage.Lost})
	if errors.Is(err, ErrCorrupt) {
		// Without its index, nothing in a block has a name.
		damage.Lost = b.Span
	} else if err != nil {
		return fmt.Errorf("salvage block %d: %w", b.ID, err)
	}
	db.note(damage)
	if err := db.publish(change{added: saved, replaced: []*block.Block{b}}); err != nil {
		return err
	}
	if damage.Lost.Empty() {
		db.opts.Logger.Warn("rebuilt a damaged block, and nothing was lost; its files are kept", "id", b.ID, "note", damage.Note())
	} else {
		db.opts.Logger.Error("set a damaged block aside, and saved what could be read; queries warn until the note is removed", "id", b.ID,
			"lost_after", formatTime(damage.Lost.Lo), "lost_through", formatTime(damage.Lost.Hi), "note", damage.Note())
	}
	return nil
}

// scrubIfDue reads the next block through. It runs under compactMu.
func (db *DB) scrubIfDue(ctx context.Context) error {
	blocks, _, _ := db.sources()
	if len(blocks) == 0 || db.now() < db.scrubbedAt+scrubInterval {
		return nil
	}
	// Going by the clock, a server that is often restarted gets round them too.
	db.scrubbedAt = db.now()
	return blocks[db.scrubbedAt/scrubInterval%int64(len(blocks))].Scrub(ctx)
}
