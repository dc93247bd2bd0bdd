package tsdb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A Deletion names what to delete: a span of the series that match any selector, with their exemplars.
type Deletion struct {
	Selectors [][]*labels.Matcher
	Span      downsample.Span
	// DryRun only finds out what would go.
	DryRun bool
}

// Deleted tells what a deletion found.
type Deleted = view.Tally

// Delete hides data from every later query, durably. It works on a full disk too. What is
// written afterwards is not affected, and the bytes stay until [DB.Purge].
func (db *DB) Delete(ctx context.Context, d Deletion) (Deleted, error) {
	if !d.DryRun {
		// An expiry under way does not heed the tombstone, which could not cut the hours that it rolls up.
		if db.mayExpire(d.Span.Lo) || db.mayExpire(d.Span.Hi) {
			db.compactMu.Lock()
			defer db.compactMu.Unlock()
		}
		// Blocks know exactly when a series ends, and so whether its labels should go too.
		// A head will do if the disk is too full to seal it.
		if err := db.Seal(ctx); err != nil {
			db.opts.Logger.Warn("cannot seal before deleting", "err", err)
		}
	}
	var tombstones []view.Tombstone
	for _, selector := range d.Selectors {
		tombstones = append(tombstones, view.Tombstone{Match: selector, Span: d.Span.Intersect(downsample.Always)})
	}
	deleted, err := read(db, func(s *view.Snapshot) (Deleted, error) { return s.Tally(ctx, tombstones) })
	if err != nil || d.DryRun {
		return deleted, err
	}
	if err := db.bury(tombstones); err != nil {
		return Deleted{}, unavailable(err)
	}
	db.opts.Logger.Info("deleted", "series", deleted.Series, "samples", deleted.Samples)
	wake(db.wakeMaintainer)
	return deleted, nil
}

// mayExpire reports whether the raw samples around t have expired for any series, or soon will.
func (db *DB) mayExpire(t int64) bool {
	soon := expiry{retention: db.retention.Load(), now: db.now() + downsample.Day}
	return t >= 0 && t <= soon.latest().FineAfter
}

// bury publishes tombstones as a layer between the active one and its successor.
func (db *DB) bury(tombstones []view.Tombstone) error {
	// Until they are published, nothing newer may be sealed and then merged with what they hide.
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	if db.closed {
		return errClosed
	}
	layer := db.newID()
	for i := range tombstones {
		tombstones[i].Layer = layer
	}
	db.markDeleted(tombstones)
	publish := func() error {
		if err := db.rotate(); err != nil {
			return err
		}
		return db.publish(change{edit: func(m *manifest) {
			m.Tombstones = slices.Concat(m.Tombstones, tombstones)
			m.Imports = forgetDeleted(m, tombstones)
		}})
	}
	err := publish()
	if isDiskFull(err) {
		err = db.spendReserve(publish)
	}
	return err
}

// Purge rewrites the blocks in which something has been deleted, so that its bytes
// are gone. It starts by itself after a deletion.
func (db *DB) Purge(ctx context.Context) error {
	return db.mend(ctx, func() error { return db.purge(ctx) })
}

// purge runs under compactMu.
func (db *DB) purge(ctx context.Context) error {
	tombstones := db.listed().Tombstones
	if len(tombstones) == 0 {
		return nil
	}
	// On a full disk, purging may be what makes room for sealing.
	failures := db.sealFrozen(ctx)
	var active, buried []uint64
	survey := func() error {
		return db.readOnce(func(s *view.Snapshot) (err error) {
			s.Tombstones = tombstones
			active, buried, err = s.Buried()
			return err
		})
	}
	if err := survey(); err != nil {
		return err
	}
	blocks, _, _ := db.sources()
	for _, b := range blocks {
		if slices.Contains(buried, b.ID) {
			failures = errors.Join(failures, db.mergeToFree(ctx, []*block.Block{b}, nil))
		}
	}
	if err := survey(); err != nil || failures != nil {
		return errors.Join(failures, err)
	}
	// A damaged block is not in the survey, and will be salvaged.
	if err := db.firstDamage(); err != nil {
		return fmt.Errorf("purge: %w", err)
	}
	return db.publish(change{edit: func(m *manifest) {
		m.Tombstones = slices.DeleteFunc(slices.Clone(m.Tombstones), func(t view.Tombstone) bool {
			wasSurveyed := slices.ContainsFunc(tombstones, func(s view.Tombstone) bool { return s.Layer == t.Layer })
			return wasSurveyed && !slices.Contains(active, t.Layer)
		})
	}})
}
