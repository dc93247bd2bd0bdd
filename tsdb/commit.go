package tsdb

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
	"github.com/rollcall-tsdb/rollcall/tsdb/wal"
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

// sync makes what a log holds durable: by an fsync or, should that fail, by sealing it.
// An error would have the sender repeat events that are already visible.
func (db *DB) sync(log *wal.Log) error {
	failure := log.Sync()
	if failure == nil {
		return nil
	}
	db.writeMu.Lock()
	err := db.makeRoom()
	db.writeMu.Unlock()
	if err == nil {
		err = db.sealFrozenOrReport()
	}
	if err != nil {
		return unavailable(errors.Join(failure, err))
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
		err = b.checkRoom()
	}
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
	err = applyRecord(db.active.head, samples, nil)
	db.budget.clock.observe(db.active.head.Stats().Span, db.now(), db.budget.lastRun)
	return db.active.log, err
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
	if b.makeRecord(db.active); len(b.runs) > 0 || start > 1 {
		err = db.active.log.Append(b.record)
	}
	return b.record[start:], err
}
