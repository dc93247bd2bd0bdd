package tsdb

import (
	"encoding/binary"
	"fmt"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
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

// commit returns the log that holds the batch, if it has samples.
func (b *Batch) commit() (*wal.Log, error) {
	defer b.Reset()
	db := b.db
	if err := db.metadata.add(db.fs, b.metadata); err != nil {
		return nil, unavailable(err)
	}
	if len(b.runs) == 0 {
		return nil, nil
	}
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	if err := db.makeRoom(); err != nil {
		return nil, unavailable(err)
	}
	record := b.makeRecord(db.active.head)
	if err := db.active.log.Append(record); err != nil {
		return nil, unavailable(err)
	}
	if err := applyRecord(db.active.head, record, nil); err != nil {
		return nil, err
	}
	return db.active.log, nil
}

func (b *Batch) makeRecord(h *head.Head) []byte {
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
	b.record = append(codec.AppendBytes(codec.AppendBytes(b.record[:0], b.names), b.ids), b.samples...)
	return b.record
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
	full := stats.Bytes > limit || db.active.log.Size() > logBytesPerHeadByte*int64(limit)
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
	if err := old.log.Sync(); err != nil {
		db.opts.Logger.Error("the log has failed, and is being replaced", "err", err)
	}
	next, err := db.newLayer(catalog)
	if err != nil {
		return err
	}
	_ = old.log.Close()

	db.mu.Lock()
	db.active = next
	if series > 0 {
		db.frozen = append(db.frozen[:len(db.frozen):len(db.frozen)], &layer{id: old.id, head: old.head})
	}
	db.mu.Unlock()
	if series == 0 {
		db.remove(logFile(old.id))
	}
	select {
	case db.wakeSealer <- struct{}{}:
	default:
	}
	return nil
}
