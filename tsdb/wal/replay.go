package wal

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// The pages that have been replayed are given back every so many bytes.
const evictStep = 4 << 20

// Flaws are the parts of a log that [Replay] could not read.
type Flaws struct {
	// Damaged are the offsets of bad frames that had been durable. They are passed over.
	Damaged []int64
	// The tail, from a bad frame that had not, is a write that a crash cut short.
	// Zeros alone are no tail, since a log may be filled with them in advance.
	TailOffset, TailBytes int64
}

// Replay calls apply with each intact record in order, up to the tail or the
// first error from apply. A record is valid only during the call.
func Replay(fs vfs.FS, name string, apply func(record []byte) error) (flaws Flaws, err error) {
	mapping, err := fs.Map(name)
	if err != nil {
		return Flaws{}, fmt.Errorf("replay log: %w", err)
	}
	defer func() { err = errors.Join(err, mapping.Close()) }()

	file := mapping.Bytes()
	// No frame begins among the last zeros, though one may end there.
	end := int64(len(bytes.TrimRight(file, "\x00")))
	durable, wasIntact := int64(-1), true
	for offset := int64(0); offset < end; {
		record, next, intact := readFrame(file, offset)
		if !intact && durable < 0 {
			durable = vouchedFor(file, next, end)
		}
		switch {
		case intact && len(record) > 0:
			if err := apply(record); err != nil {
				return flaws, fmt.Errorf("replay %s at offset %d: %w", name, offset, err)
			}
		case intact:
		case offset >= durable:
			flaws.TailOffset, flaws.TailBytes = offset, end-offset
			return flaws, nil
		case wasIntact:
			flaws.Damaged = append(flaws.Damaged, offset)
		}
		if next/evictStep > offset/evictStep {
			mapping.Evict()
		}
		offset, wasIntact = next, intact
	}
	return flaws, nil
}

// vouchedFor returns how much of a file the intact frames from offset to end say is durable.
func vouchedFor(file []byte, offset, end int64) (durable int64) {
	for offset < end {
		_, next, intact := readFrame(file, offset)
		if intact {
			durable = max(durable, durableBefore(file, offset))
		}
		offset = next
	}
	return durable
}
