package wal

import (
	"errors"
	"fmt"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// Tail is the part of a log that [Replay] left unread.
type Tail struct {
	// Offset is where it begins. Bytes is its length, zero for a whole log.
	Offset, Bytes int64
	// Damaged is set when a good record follows the bad frame, so that synced
	// records may be lost. Otherwise it looks like a write cut short by a crash.
	Damaged bool
}

// Replay calls apply with each record in order, up to the first bad frame or
// the first error from apply. A record is valid only during the call.
func Replay(fs vfs.FS, name string, apply func(record []byte) error) (tail Tail, err error) {
	mapping, err := fs.Map(name)
	if err != nil {
		return Tail{}, fmt.Errorf("replay log: %w", err)
	}
	defer func() { err = errors.Join(err, mapping.Close()) }()

	file := mapping.Bytes()
	for tail.Bytes = int64(len(file)); tail.Bytes > 0; {
		record, next, ok := readFrame(file, tail.Offset)
		if !ok {
			tail.Damaged = hasRecord(file, next)
			break
		}
		if err := apply(record); err != nil {
			return tail, fmt.Errorf("replay %s at offset %d: %w", name, tail.Offset, err)
		}
		tail.Offset, tail.Bytes = next, int64(len(file))-next
	}
	return tail, nil
}

// hasRecord reports whether an intact frame lies at or after offset.
func hasRecord(file []byte, offset int64) bool {
	found := false
	for !found && offset < int64(len(file)) {
		_, offset, found = readFrame(file, offset)
	}
	return found
}
