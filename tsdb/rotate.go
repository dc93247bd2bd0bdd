package tsdb

import (
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/wal"
)

const (
	// Sealing costs something for each series, so more series earn a larger head.
	headBytesPerSeries = 120
	maxHeadBytes       = 2 << 30
	// A log is about this much larger than its head, and its size bounds the time of a restart.
	logBytesPerHeadByte = 8
	// A failed log is replaced even while sealing lags, but not without end.
	maxFrozen = 4
	// Forgetting some series costs something for each of the rest, so it waits for this share of them.
	worthForgetting = 1.0 / 8
)

// makeRoom replaces the active layer if it is full or its log has failed. It runs under writeMu.
func (db *DB) makeRoom() error {
	if db.closed {
		return errClosed
	}
	stats := db.active.head.Stats()
	limit := min(max(db.opts.HeadBytes, headBytesPerSeries*stats.Series), maxHeadBytes, int(db.share(headShare)))
	full := stats.Weight > limit || db.active.log.Size() > logBytesPerHeadByte*int64(limit) || db.isCrowdedStage()
	if !full && db.active.log.Err() == nil {
		return nil
	}
	// Writers wait for the last head to be sealed, so that memory stays bounded.
	if _, frozen, _ := db.sources(); full || len(frozen) >= maxFrozen {
		if err := db.sealFrozenOrReport(); err != nil {
			return err
		}
	}
	return db.rotate()
}

// isCrowdedStage reports whether this is an import's stage with all the series that it may hold.
// It refuses none, and forgets them all instead. It runs under writeMu.
func (db *DB) isCrowdedStage() bool {
	return db.opts.parent != nil && head.Bytes(db.active.head.Catalog.Size()) > db.share(stageShare)
}

func (db *DB) newLayer(catalog *head.Catalog) (*layer, error) {
	id := db.newID()
	log, err := wal.Create(db.fs, logFile(id))
	if err != nil {
		db.remove(logFile(id))
		return nil, err
	}
	return &layer{id: id, head: head.New(catalog), log: log, started: db.now()}, nil
}

// rotate starts a new layer, and freezes the old one for sealing. It runs under writeMu.
func (db *DB) rotate() error {
	catalog := db.active.head.Catalog
	if db.isCrowdedStage() {
		catalog = new(head.Catalog)
	} else if stopped := db.stopped(); stopped.Share() >= worthForgetting {
		catalog = catalog.Without(stopped)
	}
	return db.rotateTo(catalog)
}

func (db *DB) rotateTo(catalog *head.Catalog) error {
	old := db.active
	series := old.head.Stats().Series
	// The old log is synced first, so that a crash cannot keep later writes and lose earlier
	// ones. Its failure is told to those who wait for it, and sealing makes up for it.
	failure := old.log.Sync()
	if failure != nil {
		db.opts.Logger.Error("the log has failed, and is being replaced", "err", failure)
	}
	next, err := db.newLayer(catalog)
	if err != nil {
		return err
	}
	_ = old.log.Close()
	frozen := db.freeze(old, failure == nil)
	isEmpty := series == 0 && len(frozen.checkpoint.entries) == 0 && !frozen.checkpoint.whole

	db.mu.Lock()
	db.active = next
	if !isEmpty {
		db.frozen = append(slices.Clip(db.frozen), frozen)
	}
	db.mu.Unlock()
	if isEmpty {
		db.remove(logFile(old.id))
	}
	wake(db.wakeSealer)
	return nil
}
