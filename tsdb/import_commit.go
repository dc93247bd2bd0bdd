package tsdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/compact"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// ErrClash marks an import that does not fit what is stored, or the period given for it. It is the sender's to mend.
var ErrClash = compact.ErrClash

// Commit makes the import durable and visible. After an error nothing of it is, unless the disk failed.
func (imp *Import) Commit(ctx context.Context) (Receipt, error) {
	periods, err := imp.Prepare(ctx)
	if err != nil {
		return Receipt{}, err
	}
	return imp.CommitWith(ctx, periods, imp.db.now())
}

// Prepare is the first half of Commit, for an import that is divided among stores. If
// it replaces, Prepare returns the period of each of its metrics.
func (imp *Import) Prepare(ctx context.Context) ([]Period, error) {
	if err := imp.seal(ctx); err != nil || !imp.opts.Replace {
		return nil, err
	}
	staged, _, _ := imp.stage.sources()
	periods, err := periodsOf(staged, (*view.Snapshot).Select)
	if err == nil {
		_, err = imp.replacedPeriods(periods) // before any other store commits
	}
	return periods, err
}

// CommitWith is the second half. It takes the periods that all the stores have found, and the time for the receipt.
func (imp *Import) CommitWith(ctx context.Context, periods []Period, at int64) (_ Receipt, err error) {
	db := imp.db
	staged, _, _ := imp.stage.sources()
	receipt := Receipt{Name: imp.opts.Name, At: at, Replace: imp.opts.Replace, EventFiles: imp.eventFiles}
	for _, b := range staged {
		receipt.Span, receipt.Rows = receipt.Span.Hull(b.Span), receipt.Rows+b.FineRows
	}
	if receipt.Replaced, err = imp.replacedPeriods(periods); err != nil {
		return Receipt{}, err
	}
	// No merge may put older data over the import's layers before they are published.
	db.compactMu.Lock()
	defer db.compactMu.Unlock()
	var replaced []Period
	err = db.mending(ctx, func() (err error) {
		if replaced, err = db.widenWhereRolled(receipt.Replaced); err != nil {
			return err
		}
		return imp.commit(ctx, staged, &receipt)
	})
	if err != nil {
		return Receipt{}, storageFailure(ctx, err)
	}
	receipt.Replaced = replaced
	db.expiredAt = block.Cutoffs{} // some of it may be due already
	db.opts.Logger.Info("imported", "name", receipt.Name, "rows", receipt.Rows, "replace", receipt.Replace)
	wake(db.wakeMaintainer)
	return receipt, nil
}

func (imp *Import) replacedPeriods(periods []Period) ([]Period, error) {
	given, periods := imp.opts.Period, slices.Clone(periods)
	for i := 0; i < len(periods) && !given.Empty(); i++ {
		own := periods[i].Span
		// An hour's rollup begins just after the hour, so a period may be given either way.
		if own.Lo < given.Lo || own.Hi > given.Hi+1 {
			return nil, fmt.Errorf("%w: %s has data from %s to %s, which is outside the period to replace",
				ErrClash, periods[i].Metric, formatTime(own.Lo+1), formatTime(own.Hi))
		}
		if given.Lo > downsample.Never {
			periods[i].Span.Lo = given.Lo
		}
		if given.Hi < downsample.Forever-1 {
			periods[i].Span.Hi = max(given.Hi, own.Hi)
		}
	}
	return periods, nil
}

func (p Period) tombstone(layer uint64) view.Tombstone {
	metric := labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, p.Metric)
	return view.Tombstone{Layer: layer, Match: view.Selector{metric}, Span: p.Span, Outward: true}
}

// widenWhereRolled returns what replacing some periods takes away: whole hours, where raw samples have expired.
func (db *DB) widenWhereRolled(periods []Period) ([]Period, error) {
	widened := slices.Clone(periods)
	return widened, db.readOnce(func(s *view.Snapshot) error {
		s.Memory = nil // an import is never refused for its number of series
		for i, p := range periods {
			t := p.tombstone(0)
			if !s.IsRolled(t.Reach()) {
				continue
			}
			sel, err := s.Select(t.Reach(), t.Match...)
			if err != nil {
				return err
			}
			for _, series := range sel.Series {
				hidden := t.Hidden(series.Fold, series.RolledThrough)
				if series.Fold != nil {
					hidden.Lo, hidden.Hi = hidden.Lo-1, hidden.Hi-1 // an event is stored a millisecond after its time
				}
				widened[i].Span = widened[i].Span.Hull(hidden)
			}
		}
		return nil
	})
}

func (imp *Import) commit(ctx context.Context, staged []*block.Block, receipt *Receipt) error {
	db := imp.db
	if !imp.opts.Replace && slices.ContainsFunc(imp.eventFiles, func(f EventFile) bool { return hasImported(db.Imports(), f.Digest) }) {
		return errors.New("one of the files was imported by someone else meanwhile: run the import again")
	}
	// The first layer is the tombstones'. Heads count as newer than all blocks, so the older ones must be sealed.
	layers, err := db.insertLayers(ctx, 1+len(staged))
	if err != nil {
		return err
	}
	receipt.ID = layers[0]
	var tombstones []view.Tombstone
	for _, p := range receipt.Replaced {
		tombstones = append(tombstones, p.tombstone(layers[0]))
	}
	metas := make([]block.Meta, len(staged))
	for i, b := range staged {
		metas[i] = b.Meta
		metas[i].Layer, metas[i].SealedAt = layers[1+i], receipt.At
	}
	c, err := db.joinRolled(ctx, metas, tombstones, layers[0])
	c.edit = func(m *manifest) {
		m.Tombstones, m.Imports = slices.Concat(m.Tombstones, tombstones), withReceipt(m.Imports, *receipt)
	}
	if err == nil {
		err = imp.publish(ctx, c)
	}
	for _, meta := range c.added {
		isStaged := slices.ContainsFunc(staged, func(b *block.Block) bool { return b.ID == meta.ID })
		if !isStaged && !slices.Contains(imp.handedOver, meta.ID) {
			db.removeBlock(meta.ID)
		}
	}
	return err
}

// joinRolled returns the change that adds blocks, whose layers are newer than the given one.
// Queries cannot sort out two sources of an hour that has no raw samples. So wherever
// that might come about, the blocks are merged with their partition first.
func (db *DB) joinRolled(ctx context.Context, metas []block.Meta, tombstones []view.Tombstone, layer uint64) (c change, err error) {
	stored, _, _ := db.sources()
	stored = slices.DeleteFunc(slices.Clone(stored), func(b *block.Block) bool { return b.Layer > layer })
	staged, err := db.openBlocks(metas)
	defer func() {
		for _, b := range staged {
			err = errors.Join(err, b.Release())
		}
	}()
	if err != nil {
		return c, err
	}
	all := slices.Concat(stored, staged)
	for _, added := range compact.Partitions(staged) {
		partition := compact.Partition(added[0].Span.Hi)
		isOutside := func(b *block.Block) bool { return !b.Span.Overlaps(partition) }
		oldest := slices.MinFunc(added, func(a, b *block.Block) int { return cmp.Compare(a.Span.Lo, b.Span.Lo) }).Span.Lo
		if !slices.ContainsFunc(all, func(b *block.Block) bool { return b.RolledThrough > oldest && b.Span.Hi > partition.Lo }) {
			for _, b := range added {
				c.added = append(c.added, b.Meta)
			}
			continue
		}
		job := compact.Merge{Blocks: slices.DeleteFunc(slices.Clone(all), isOutside), Tombstones: slices.Concat(db.listed().Tombstones, tombstones), Strict: true}
		merged, err := db.writeMerged(ctx, job)
		if err != nil {
			return c, err
		}
		c.added, c.replaced = append(c.added, merged...), append(c.replaced, slices.DeleteFunc(slices.Clone(stored), isOutside)...)
	}
	return c, nil
}

// publish makes a change together with what the stage has added to the ledger.
func (imp *Import) publish(ctx context.Context, c change) (err error) {
	db := imp.db
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	var updates []familyMetadata
	for family, entries := range imp.stage.Metadata() {
		for _, m := range slices.Backward(entries) {
			updates = db.metadata.appendIfNew(updates, family, m)
		}
	}
	if err := db.metadata.add(db.fs, updates); err != nil {
		return err
	}
	if marks, values := imp.stage.Remembered(); marks+values > 0 {
		// Checkpoints are loaded in order and before any log, so this one must be the newest of all.
		if err := db.rotate(); err != nil {
			return err
		}
		if err := db.sealFrozen(ctx); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				db.ledger.Rollback()
			}
		}()
		db.ledger.Begin(db.opts.Now())
		if n := db.ledger.Adopt(&imp.stage.ledger); n > 0 {
			return fmt.Errorf("%d of its events or counters also arrived by another way meanwhile, and would count twice: run the import again", n)
		}
		if entries := db.ledger.Entries(); len(entries) > 0 {
			c.checkpoint = db.newID()
			if err := db.writeCheckpoint(c.checkpoint, entries); err != nil {
				return err
			}
		}
	}
	for _, meta := range c.added {
		imp.handedOver = append(imp.handedOver, meta.ID)
	}
	return db.publish(c)
}
