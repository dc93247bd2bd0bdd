// Package ledger is what ingest remembers in order to count things once: marks,
// such as an event's ID, and small values, such as a counter's last reading.
//
// Keys are hashes, and every entry expires. Changes are made in a transaction,
// whose entries go into the same log record as the samples that they stand for, so
// after a crash there are both or neither. When a log is sealed, the entries that it
// changed are written as a checkpoint; now and then a checkpoint holds them all.
//
// A Ledger is not safe for concurrent use. docs/file-format.md has the layout of an entry.
package ledger

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// A Value is what is remembered under a key.
type Value [2]uint64

// ErrFull means that a new entry would pass the caller's limit.
var ErrFull = errors.New("the limit has been reached")

const (
	entryMark = iota
	entryValue

	markSize  = 17
	valueSize = markSize + 16
)

// A Ledger holds marks and values. The zero value is empty.
type Ledger struct {
	marks  table[struct{}]
	values table[Value]
	// stored is the size of the checkpoints since the last whole one.
	stored  int
	overlay overlay

	// These belong to the transaction.
	now        uint32
	entries    []byte
	newMarks   []Key
	prevValues []slot[Value]
}

// Len returns the numbers of marks and values. Some of them may have expired.
func (l *Ledger) Len() (marks, values int) { return l.marks.used, l.values.used }

func seconds(t time.Time) uint32 { return uint32(min(max(t.Unix(), 0), math.MaxUint32)) }

// Begin starts a transaction. Its changes show at once, and stay unless it is rolled back.
func (l *Ledger) Begin(now time.Time) {
	l.now, l.entries, l.newMarks, l.prevValues = seconds(now), l.entries[:0], l.newMarks[:0], l.prevValues[:0]
}

// Entries returns the transaction's changes, for the log.
func (l *Ledger) Entries() []byte { return l.entries }

// Rollback undoes the transaction.
func (l *Ledger) Rollback() {
	for _, key := range l.newMarks {
		l.marks.remove(key)
	}
	for _, previous := range slices.Backward(l.prevValues) {
		*l.values.find(Key{previous.hi, previous.lo}) = previous
	}
	l.entries, l.newMarks, l.prevValues = l.entries[:0], l.newMarks[:0], l.prevValues[:0]
}

func (l *Ledger) expiry(ttl time.Duration) uint32 {
	return uint32(min(int64(l.now)+int64(ttl/time.Second)+3, math.MaxUint32)) &^ changed
}

// Mark marks a key for ttl, and reports whether it was unmarked.
func (l *Ledger) Mark(key Key, ttl time.Duration, limit int) (isNew bool, err error) {
	if s := l.marks.find(key); s != nil && s.isLive(l.now) {
		return false, nil
	} else if marked, others := l.overlay.mark(key, l.now); marked {
		return false, nil
	} else if s == nil && !l.marks.hasRoom(limit-others, l.now) {
		return false, ErrFull
	}
	l.mark(key, l.expiry(ttl))
	return true, nil
}

// IsMarked reports whether a key is.
func (l *Ledger) IsMarked(key Key) bool {
	marked, _ := l.overlay.mark(key, l.now)
	return marked || l.marks.live(key, l.now) != nil
}

func (l *Ledger) mark(key Key, expiry uint32) {
	s := l.marks.insert(key, l.now)
	s.stamp = expiry | changed
	l.entries, l.newMarks = appendMark(l.entries, s), append(l.newMarks, key)
}

// Get returns the value of a key.
func (l *Ledger) Get(key Key) (Value, bool) {
	if s := l.values.live(key, l.now); s != nil {
		return s.value, true
	}
	return l.overlay.get(key, l.now)
}

// Set sets the value of a key for ttl. Setting the same value again costs nothing,
// and renews it only once a twenty-fifth of ttl has passed.
func (l *Ledger) Set(key Key, v Value, ttl time.Duration, limit int) error {
	s := l.values.find(key)
	if s == nil {
		l.overlay.get(key, l.now) // so that Adopt knows what it replaces
	}
	switch {
	case s == nil && !l.values.hasRoom(limit, l.now):
		return ErrFull
	case s != nil && s.value == v && s.stamp >= l.expiry(ttl-ttl/25):
		return nil
	}
	l.set(key, v, l.expiry(ttl))
	return nil
}

func (l *Ledger) set(key Key, v Value, expiry uint32) {
	s := l.values.insert(key, l.now)
	l.prevValues = append(l.prevValues, *s)
	s.value, s.stamp = v, expiry|changed
	l.entries = appendValue(l.entries, s)
}

func appendEntry[V any](dst []byte, kind byte, s *slot[V]) []byte {
	dst = binary.LittleEndian.AppendUint64(append(dst, kind), s.hi)
	return binary.LittleEndian.AppendUint64(dst, uint64(s.lo)|uint64(s.stamp&^changed)<<32)
}

func appendMark(dst []byte, s *slot[struct{}]) []byte { return appendEntry(dst, entryMark, s) }

func appendValue(dst []byte, s *slot[Value]) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(appendEntry(dst, entryValue, s), s.value[0]), s.value[1])
}

// Replay applies entries from a log.
func (l *Ledger) Replay(entries []byte, now time.Time) error {
	return l.apply(entries, seconds(now), changed)
}

// Load applies a checkpoint. They must come in order.
func (l *Ledger) Load(checkpoint []byte, now time.Time) error {
	l.stored += len(checkpoint)
	return l.apply(checkpoint, seconds(now), 0)
}

func (l *Ledger) apply(entries []byte, now, flag uint32) error {
	r := codec.NewReader(entries)
	for r.More() {
		kind, hi, rest := r.Byte(), r.Uint64(), r.Uint64()
		key, stamp := NewKey(hi, rest), uint32(rest>>32)
		var v Value
		if kind == entryValue {
			v = Value{r.Uint64(), r.Uint64()}
		}
		switch {
		case kind > entryValue:
			return codec.ErrCorrupt
		case stamp <= now:
		case kind == entryMark:
			l.marks.insert(key, now).stamp = stamp | flag
		default:
			s := l.values.insert(key, now)
			s.value, s.stamp = v, stamp|flag
		}
	}
	return r.Err()
}

// Checkpoint returns the entries that have changed since the last one. When the
// checkpoints so far are mostly out of date, it is whole, and takes their place.
func (l *Ledger) Checkpoint(at time.Time) (entries []byte, whole bool) {
	now := seconds(at)
	l.marks.sweep(now, 4)
	l.values.sweep(now, 4)
	if whole = l.stored > 3*(markSize*l.marks.used+valueSize*l.values.used); whole {
		l.stored = 0
	}
	l.marks.takeChanged(now, whole, func(s *slot[struct{}]) { entries = appendMark(entries, s) })
	l.values.takeChanged(now, whole, func(s *slot[Value]) { entries = appendValue(entries, s) })
	l.stored += len(entries)
	return entries, whole
}
