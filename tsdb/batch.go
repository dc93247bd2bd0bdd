package tsdb

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/prometheus/prometheus/model/metadata"
	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

// maxAhead is how far in the future a sample may lie.
const maxAhead = downsample.Day

// A Batch is samples that are committed together. It is for one goroutine, copies
// what it keeps, and can be used again after Commit or Reset.
//
// An error from adding a sample refuses that sample alone.
type Batch struct {
	db *DB

	// These are set at first use.
	catalog *head.Catalog
	now     int64
	// Samples within safe need no further look.
	safe downsample.Span
	// room is what the batch knows of the room for new series.
	room room

	sets   []byte
	series []spelledSeries
	// kindRefs are the series of events and exemplars, by their numbers in kindNumbers.
	kindRefs    []Ref
	kindNumbers index.Numbering
	runs        []run
	samples     sampleWriter
	oldest      int64
	decide      func(*ledger.Ledger) error
	metadata    []familyMetadata

	floor     floorCache
	kinds     map[*downsample.Fold]*kind
	lastFold  *downsample.Fold
	lastKind  *kind
	set, data []byte
	ids       []byte
	record    []byte
}

type run struct {
	ref   Ref
	count uint32
}

// NewBatch returns an empty batch.
func (db *DB) NewBatch() *Batch {
	return &Batch{db: db, kinds: map[*downsample.Fold]*kind{}}
}

// Reset empties the batch.
func (b *Batch) Reset() {
	b.kindNumbers.Reset()
	b.kindRefs, b.room = b.kindRefs[:0], room{}
	b.samples.reset()
	b.catalog, b.safe, b.floor, b.decide = nil, downsample.Span{}, floorCache{}, nil
	b.sets, b.series, b.runs, b.metadata = b.sets[:0], b.series[:0], b.runs[:0], b.metadata[:0]
}

func (b *Batch) begin() {
	if b.catalog != nil {
		return
	}
	b.db.mu.RLock()
	defer b.db.mu.RUnlock()
	b.catalog, b.now, b.oldest = b.db.active.head.Catalog, b.db.now(), downsample.Forever
	floors := b.db.retention.Load().latest(func(l Lifetime) block.Cutoffs { return l.floors(b.now) })
	b.safe = downsample.Span{Lo: max(-1, b.db.closedThrough, floors.FineAfter), Hi: b.now + maxAhead}
	for _, sealed := range b.db.blocks {
		b.safe.Lo = max(b.safe.Lo, sealed.RolledThrough)
	}
}

// Add adds a float sample.
func (b *Batch) Add(ref Ref, t int64, v float64) error {
	if !b.safe.Contains(t) || ref.IsRefused() {
		if err := b.CheckTime(ref, t); err != nil {
			return err
		}
	}
	b.put(ref, t, v, false)
	return nil
}

// AddMany adds float samples up to the first that needs the closer look of Add, and returns how many.
func (b *Batch) AddMany(ref Ref, times []int64, values []float64) (added int) {
	if ref.IsRefused() {
		return 0
	}
	for ; added < len(times) && b.safe.Contains(times[added]); added++ {
		b.oldest = min(b.oldest, times[added])
	}
	if added > 0 {
		b.count(ref, added)
		b.samples.add(times[:added], values, false)
	}
	return added
}

func (b *Batch) count(ref Ref, samples int) {
	if n := len(b.runs); n > 0 && b.runs[n-1].ref == ref {
		b.runs[n-1].count += uint32(samples)
	} else {
		b.runs = append(b.runs, run{ref, uint32(samples)})
	}
}

func (b *Batch) put(ref Ref, t int64, v float64, hasExtras bool) {
	b.count(ref, 1)
	b.oldest = min(b.oldest, t)
	b.samples.add([]int64{t}, []float64{v}, hasExtras)
}

// add adds a sample that was sent for the time sent, and is stored at t.
func (b *Batch) add(ref Ref, sent, t int64, v float64, e extras) error {
	if err := b.CheckTime(ref, sent); err != nil {
		return err
	}
	if b.put(ref, t, v, e.flags != 0); e.flags != 0 {
		b.samples.addExtras(e)
	}
	return nil
}

// CheckTime reports why a series would refuse a sample at t.
func (b *Batch) CheckTime(ref Ref, t int64) error {
	b.begin()
	switch {
	case ref.IsRefused():
		return b.room.refusal
	case b.safe.Contains(t):
		return nil
	case t < 0:
		return fmt.Errorf("the time %d ms is before 1970", t)
	case t > b.safe.Hi:
		return fmt.Errorf("the time %d ms is more than a day ahead of the server's %s", t, formatTime(b.now))
	}
	floor, err := b.floor.of(b, ref, t)
	if err == nil && t <= floor {
		return fmt.Errorf("the time %s is older than raw retention, which begins after %s", formatTime(t), formatTime(floor))
	}
	return err
}

func formatTime(t int64) string { return time.UnixMilli(t).UTC().Format(time.RFC3339Nano) }

func startingAt(start, t int64) extras {
	// Like 0, a time that no clock gives says nothing.
	if start == 0 || max(start, -start)>>50 != 0 {
		return extras{}
	}
	return extras{flags: extraStart, startAge: t - start}
}

// AddWithStart adds a float sample with the time at which its counter started.
func (b *Batch) AddWithStart(ref Ref, start, t int64, v float64) error {
	return b.add(ref, t, t, v, startingAt(start, t))
}

// AddHistogram adds a native histogram, with its start time or 0.
func (b *Batch) AddHistogram(ref Ref, start, t int64, h Histogram) error {
	e, v := startingAt(start, t), h.Value()
	if !value.IsStaleNaN(v) {
		err := h.Validate()
		if err == nil {
			e.data, err = h.Marshal()
		}
		if err != nil {
			return fmt.Errorf("invalid histogram: %w", err)
		}
		e.flags |= extraHistogram
	}
	return b.add(ref, t, t, v, e)
}

// AddExemplar adds an exemplar of a plain series.
func (b *Batch) AddExemplar(ref Ref, t int64, v float64, ls []Label) error {
	b.data = appendSet(b.data[:0], ls)
	if ref.IsRefused() {
		return b.room.refusal
	}
	return b.add(b.spellKind(b.setOf(ref), exemplarKind).Beside(ref), t, t, v, extras{flags: extraNote, data: b.data})
}

// AddEvent adds an event, with its hash for each unique label of its rule, or 0 where it has none.
func (b *Batch) AddEvent(ref Ref, t int64, v float64, hashes []uint64) error {
	want := 0 // A series that is known by an alias folds nothing.
	if ref&spelled != 0 {
		want = b.series[ref&^refused].hashes
	}
	if len(hashes) != want {
		return fmt.Errorf("an event has %d hashes, and its rule %d unique labels", len(hashes), want)
	}
	var e extras
	if len(hashes) > 0 {
		b.data = b.data[:0]
		for _, hash := range hashes {
			b.data = binary.LittleEndian.AppendUint64(b.data, hash)
		}
		e = extras{flags: extraNote, data: b.data}
	}
	// Windows exclude their start, and the calendar's hours include theirs.
	return b.add(ref, t, t+1, v, e)
}

// AddVersioned adds a float sample that gives way only to one at the same time whose
// version, compared as bytes, is as great. The version must not be empty.
func (b *Batch) AddVersioned(ref Ref, t int64, v float64, version []byte) error {
	return b.add(ref, t, t, v, extras{flags: extraNote, data: version})
}

// AddRow adds a whole row of events, as wide as its series' granularity.
func (b *Batch) AddRow(ref Ref, row *Row) error {
	b.data = row.AppendNote(b.data[:0])
	return b.add(ref, row.End-1, row.End, row.Sum, extras{flags: extraNote, data: b.data})
}

// SetMetadata describes a metric family. Blank metadata is ignored.
func (b *Batch) SetMetadata(family string, m metadata.Metadata) {
	b.metadata = b.db.metadata.appendIfNew(b.metadata, family, m)
}
