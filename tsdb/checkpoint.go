package tsdb

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// A checkpoint is what a frozen layer changed in the ledger, or the whole ledger as
// the layer left it. Its file is the entries and their CRC-32C (uint32, little-endian).
type checkpoint struct {
	entries []byte
	whole   bool
}

func ledgerFile(id uint64) string { return fmt.Sprintf("%08d.ledger", id) }

// freeze returns a layer that is no longer written. It runs under writeMu.
func (db *DB) freeze(l *layer, durable bool) *layer {
	frozen := &layer{id: l.id, head: l.head, durable: durable}
	frozen.checkpoint.entries, frozen.checkpoint.whole = db.ledger.Checkpoint(db.opts.Now())
	return frozen
}

func (db *DB) writeCheckpoint(id uint64, entries []byte) error {
	if len(entries) == 0 {
		return nil
	}
	return vfs.WriteFile(db.fs, ledgerFile(id), binary.LittleEndian.AppendUint32(entries, crc32.Checksum(entries, castagnoli)))
}

func (db *DB) loadCheckpoint(id uint64) error {
	data, err := vfs.ReadFile(db.fs, ledgerFile(id))
	if err != nil {
		return err
	}
	end := len(data) - 4
	if end < 0 || binary.LittleEndian.Uint32(data[end:]) != crc32.Checksum(data[:end], castagnoli) {
		return fmt.Errorf("%s: checksum mismatch: %w", ledgerFile(id), ErrCorrupt)
	}
	return db.ledger.Load(data[:end], db.opts.Now())
}

// Recall returns a value from the ledger.
func (db *DB) Recall(key ledger.Key) (ledger.Value, bool) {
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	db.ledger.Begin(db.opts.Now())
	return db.ledger.Get(key)
}

// Remembered returns the numbers of marks and values in the ledger.
func (db *DB) Remembered() (marks, values int) {
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	return db.ledger.Len()
}
