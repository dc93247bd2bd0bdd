package tsdb

import (
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const (
	// A series has stopped once it has had no sample for this long.
	silence = 15 * 60 * 1000
	// While the series stay the same, they are reviewed this often at most.
	reviewInterval = 30 * 1000
)

// A sampleClock tells the present as senders have it. That is the wall clock's, unless all
// samples are old: then it runs on from the newest, so that history can be loaded at any speed.
type sampleClock struct {
	lag int64
	// It is set by the first write since the start.
	setAt int64
	isSet bool
}

func (c *sampleClock) observe(samples downsample.Span, now int64, before lastRun) {
	switch lag := max(0, now-samples.Hi); {
	case samples.Empty():
	case c.isSet:
		c.lag = min(c.lag, lag)
	case before.sealedAt != 0:
		*c = sampleClock{min(lag, before.sealedAt-before.newest), now, true}
	default:
		*c = sampleClock{lag, now, true}
	}
}

func (db *DB) present() int64 { return db.now() - db.budget.clock.lag }

// stopped returns the known series that have stopped. It runs under writeMu.
func (db *DB) stopped() head.Subset {
	present := db.present()
	return db.active.head.Review(present-silence, present)
}

// A review is a look at the known series, when room for new ones is short.
type review struct {
	at, bytes int64
	culprit   index.Culprit
}

// reviewIfDue seals early if that frees enough, and finds what makes the most series. It runs under writeMu.
func (db *DB) reviewIfDue() error {
	if db.closed {
		return errClosed
	}
	last, catalog := &db.budget.review, db.active.head.Catalog
	change := head.Bytes(catalog.Size()) - last.bytes
	if db.present() < last.at+reviewInterval && max(change, -change) < db.share(seriesShare)/32 {
		return nil
	}
	if stopped := db.stopped(); stopped.Share() >= worthForgetting {
		// As for any early seal, the head before must be out of the way.
		if err := db.sealFrozenOrReport(); err != nil {
			return err
		}
		catalog = catalog.Without(stopped)
		if err := db.rotateTo(catalog); err != nil {
			return err
		}
	}
	names := catalog.View()
	culprit := index.FindCulprit(names.Len(), func(id int) []byte { return names.AppendSet(nil, uint32(id)) })
	*last = review{db.present(), head.Bytes(catalog.Size()), culprit}
	return nil
}

// A lastRun is what the blocks tell of the time before the start.
type lastRun struct {
	// These are when it last sealed, and its newest sample by then, or 0.
	sealedAt, newest int64
}

func lastRunOf(blocks []*block.Block) (run lastRun) {
	for _, b := range blocks {
		run = lastRun{max(run.sealedAt, b.SealedAt), max(run.newest, min(b.Span.Hi, b.SealedAt))}
	}
	return run
}

// recall makes known again the series that were being written before the start. A start knows only
// those that its logs name, and the rest must not lose their room to a flood that comes first.
// It waits until room is no longer plenty, so that with enough memory a start costs nothing more.
func (db *DB) recall() {
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	// Whatever has not come back so long after the first write has stopped.
	if clock := db.budget.clock; db.closed || db.budget.lastRun.sealedAt == 0 || clock.isSet && db.now() > clock.setAt+silence {
		return
	}
	blocks, end := db.holdSealedAfter(db.budget.lastRun.sealedAt-silence), db.budget.lastRun.newest
	// The newest come first, so that any that do not fit are those that had been forgotten.
	const step = silence / 15
	for seen := (downsample.Span{Lo: end - step, Hi: downsample.Forever}); seen.Lo >= end-silence; seen.Lo, seen.Hi = seen.Lo-step, seen.Lo {
		for _, b := range blocks {
			recallFrom(b, seen, db.active.head.Catalog, db.share(seriesShare*(1+plentyShare)))
		}
	}
	for _, b := range blocks {
		_ = b.Release() // Only unmapping can fail, and nothing depends on it.
	}
}

// holdSealedAfter returns the blocks that were sealed after a time, but for those of imports.
func (db *DB) holdSealedAfter(t int64) (held []*block.Block) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	for _, b := range db.blocks {
		isImported := !b.Compacted && slices.ContainsFunc(db.manifest.Imports, func(r Receipt) bool { return r.At == b.SealedAt && r.ID < b.Layer })
		if b.SealedAt > t && !isImported {
			b.Hold()
			held = append(held, b)
		}
	}
	return held
}

// recallFrom names a block's series whose last sample lies within a span, while they fit a limit.
func recallFrom(b *block.Block, seen downsample.Span, catalog *head.Catalog, limit int64) {
	contents, err := b.Contents()
	if err != nil {
		return // Damage is reported by those who need the samples.
	}
	defer b.Evict()
	var set []byte
	for id := range uint32(b.Series) {
		if seen.Contains(contents.Life(id).Hi) && head.Bytes(catalog.Size()) < limit {
			set = contents.Index.AppendSet(set[:0], id)
			catalog.Add(set, Alias{})
		}
	}
}

// markDeleted has the series that are deleted up to the present count as stopped, so
// that deleting a flood frees its room at once. It runs under writeMu.
func (db *DB) markDeleted(tombstones []view.Tombstone) {
	db.budget.review = review{}
	db.stopped()
	for _, t := range tombstones {
		if t.Span.Hi >= db.present()-reviewInterval {
			// At worst they stop by themselves.
			_ = db.active.head.Catalog.MarkStopped(t.Match)
		}
	}
}
