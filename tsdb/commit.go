package tsdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
	"github.com/rollcall-tsdb/rollcall/tsdb/wal"
)

const (
	// Sealing costs something for each series, so more series earn a larger head.
	headBytesPerSeries = 96
	maxHeadBytes       = 2 << 30
	// A log is about this much larger than its head, and its size bounds the time of a restart.
	logBytesPerHeadByte = 8
	// A failed log is replaced even while sealing lags, but not without end.
	maxFrozen = 4
)

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }

// Commit makes the batch durable and visible, and empties it.
func (b *Batch) Commit() error {
	log, err := b.commit()
	if log != nil {
		err = b.db.sync(log)
	}
	return err
}

// CommitUnsynced makes the batch visible, and empties it. It is durable within a second.
func (b *Batch) CommitUnsynced() error {
	_, err := b.commit()
	return err
}

func (db *DB) sync(log *wal.Log) error {
	if err := log.Sync(); err != nil {
		return unavailable(err)
	}
	return nil
}

// Decide has the next commit call decide, which may add to the batch. It runs
// while no other batch commits, and what it puts in the ledger commits with the
// batch. If it fails, so does the commit.
func (b *Batch) Decide(decide func(*ledger.Ledger) error) { b.decide = decide }

// commit returns the log on which the batch's durability depends, if any does.
func (b *Batch) commit() (*wal.Log, error) {
	defer b.Reset()
	db := b.db
	if len(b.runs) == 0 && len(b.metadata) == 0 && b.decide == nil {
		return nil, nil
	}
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	err := db.makeRoom()
	if err == nil {
		err = db.metadata.add(db.fs, b.metadata)
	}
	if err != nil {
		return nil, unavailable(err)
	}
	db.ledger.Begin(db.opts.Now())
	samples, err := b.log()
	if err != nil {
		db.ledger.Rollback()
		return nil, unavailable(err)
	}
	return db.active.log, applyRecord(db.active.head, samples, nil)
}

// log appends the batch's record to the log, and returns the part of it that is for the head.
func (b *Batch) log() (samples []byte, err error) {
	db := b.db
	if b.decide != nil {
		// A repeat is acknowledged for its original's sake, so that must be durable too.
		if _, frozen, _ := db.sources(); slices.ContainsFunc(frozen, func(l *layer) bool { return !l.durable }) {
			err = db.sealFrozenOrReport()
		}
		if err == nil {
			err = b.decide(&db.ledger)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(b.runs) > 0 && b.safe.Lo < db.closedThrough && b.oldest <= db.closedThrough {
		return nil, errors.New("raw samples as old as some of these expired while they were being read")
	}
	b.record = codec.AppendBytes(b.record[:0], db.ledger.Entries())
	start := len(b.record)
	if b.makeRecord(db.active.head); len(b.runs) > 0 || start > 1 {
		err = db.active.log.Append(b.record)
	}
	return b.record[start:], err
}

// makeRecord appends the samples to b.record.
func (b *Batch) makeRecord(h *head.Head) {
	b.names, b.ids = b.names[:0], b.ids[:0]
	var last int64
	for _, r := range b.runs {
		id := uint32(r.ref - 1)
		if r.ref&spelled != 0 || b.catalog != h.Catalog || !h.Has(id) {
			id = b.name(r.ref, h)
		}
		b.ids = binary.AppendUvarint(binary.AppendVarint(b.ids, int64(id)-last), uint64(r.count))
		last = int64(id)
	}
	b.record = append(codec.AppendBytes(codec.AppendBytes(b.record, b.names), b.ids), b.samples...)
	// A standby replica's spellings are worth knowing too, though none of its samples are kept.
	for i := 0; b.decide != nil && i < len(b.series); i++ {
		if s := &b.series[i]; s.idPlusOne == 0 && s.alias != (Alias{}) {
			h.Catalog.Add(b.sets[s.lo:s.hi], s.alias)
		}
	}
}

// name returns a series' ID in h, and names it in the record if h's log has not.
func (b *Batch) name(ref Ref, h *head.Head) uint32 {
	id, set := uint32(ref-1), b.setOf(ref)
	switch {
	case ref&spelled != 0:
		s := &b.series[ref&^spelled]
		if s.idPlusOne != 0 {
			return s.idPlusOne - 1
		}
		id = h.Catalog.Add(set, s.alias)
		s.idPlusOne = id + 1
	case b.catalog != h.Catalog:
		id = h.Catalog.Add(set, Alias{})
	}
	if !h.Has(id) {
		b.names = codec.AppendBytes(binary.AppendUvarint(b.names, uint64(id)), set)
	}
	return id
}

// makeRoom replaces the active layer if it is full or its log has failed. It runs under writeMu.
func (db *DB) makeRoom() error {
	if db.closed {
		return errClosed
	}
	stats := db.active.head.Stats()
	limit := min(max(db.opts.HeadBytes, headBytesPerSeries*stats.Series), maxHeadBytes)
	full := stats.Weight > limit || db.active.log.Size() > logBytesPerHeadByte*int64(limit)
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
	old := db.active
	catalog, series := old.head.Catalog, old.head.Stats().Series
	// Series that have stopped are forgotten by starting the catalog afresh.
	if names := catalog.View(); series < names.Len()*3/4 {
		catalog = new(head.Catalog)
	}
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
	select {
	case db.wakeSealer <- struct{}{}:
	default:
	}
	return nil
}
