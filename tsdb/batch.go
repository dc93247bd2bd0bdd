package tsdb

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/metadata"
	"github.com/prometheus/prometheus/model/value"
	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

// A Ref stands for a series in one batch, until Commit or Reset.
type Ref uint32

const (
	// NoRef is no series.
	NoRef Ref = 0
	// spelled marks the position of a series that the batch names by its labels.
	// Any other Ref is one more than an ID in the batch's catalog.
	spelled Ref = 1 << 31
	// refused marks in its place a new series for which there is no room.
	refused = spelled | 1<<30
)

// IsRefused reports whether the series is new and found no room.
func (r Ref) IsRefused() bool { return r >= refused }

// Beside returns r for use beside a twin, such as the series of its exemplars. Twins stand
// for one series of the sender's, so r is refused only if both are.
func (r Ref) Beside(twin Ref) Ref {
	if r.IsRefused() && !twin.IsRefused() {
		return r&^refused | spelled
	}
	return r
}

// A Label is a name and a value.
type Label struct{ Name, Value []byte }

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

type spelledSeries struct {
	lo, hi    int // its label set
	alias     Alias
	idPlusOne uint32
	hashes    int // in each of its events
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

// Lookup sets refs[i] to the series that aliases[i] stands for, or to NoRef.
func (b *Batch) Lookup(aliases []Alias, refs []Ref) {
	b.begin()
	head.Lookup(b.catalog, aliases, refs)
}

// Series returns a plain series, whose labels must be valid and sorted by name,
// with no repeats or empty values. Commit remembers its alias, unless that is zero.
// If it is new and there is no room for it, its samples are refused with ErrTooManySeries.
func (b *Batch) Series(alias Alias, ls []Label) Ref {
	lo := len(b.sets)
	b.sets = appendSet(b.sets, ls)
	return b.spell(lo, alias)
}

// EventSeries returns the series of events that a rule folds into the labels ls.
func (b *Batch) EventSeries(ls []Label, fold *downsample.Fold) Ref {
	if fold != b.lastFold {
		kind, ok := b.kinds[fold]
		if !ok {
			// Rules come and go, and a batch may last as long as the process.
			if len(b.kinds) >= 256 {
				clear(b.kinds)
			}
			kind = newKind(fold.String(), len(fold.Unique))
			b.kinds[fold] = kind
		}
		b.lastFold, b.lastKind = fold, kind
	}
	b.set = appendSet(b.set[:0], ls)
	return b.spellKind(b.set, b.lastKind)
}

// SetAlias has Commit remember an alias for a ref from EventSeries, whose rule must fold nothing.
func (b *Batch) SetAlias(ref Ref, alias Alias) {
	if !ref.IsRefused() {
		b.series[ref&^refused].alias = alias
	}
}

// A kind is a value of KindLabel, with a seed under which its series are told from others.
type kind struct {
	text   string
	seed   uint64
	hashes int // in each event
}

func newKind(text string, hashes int) *kind { return &kind{text, rand.Uint64(), hashes} }

var exemplarKind = newKind(index.ExemplarKind, 0)

func appendSet(dst []byte, ls []Label) []byte {
	for _, l := range ls {
		dst = index.AppendPair(dst, l.Name, l.Value)
	}
	return dst
}

// spellKind is called for each of a series' samples, and gives it room only once.
func (b *Batch) spellKind(set []byte, k *kind) Ref {
	hash := xxh3.Hash128Seed(set, k.seed)
	if number := b.kindNumbers.Number(hash); int(number) < len(b.kindRefs) {
		return b.kindRefs[number]
	}
	lo := len(b.sets)
	b.sets = index.WithKind(b.sets, set, k.text)
	ref := b.spell(lo, Alias{})
	b.series[ref&^refused].hashes, b.kindRefs = k.hashes, append(b.kindRefs, ref)
	return ref
}

func (b *Batch) spell(lo int, alias Alias) Ref {
	mark := spelled
	if !b.admit(b.sets[lo:]) {
		mark, alias = refused, Alias{}
	}
	b.series = append(b.series, spelledSeries{lo: lo, hi: len(b.sets), alias: alias})
	return mark | Ref(len(b.series)-1)
}

// setOf returns a series' label set, which is valid until the next call.
func (b *Batch) setOf(ref Ref) []byte {
	if ref&spelled != 0 {
		s := &b.series[ref&^refused]
		return b.sets[s.lo:s.hi]
	}
	names := b.catalog.View()
	b.set = names.AppendSet(b.set[:0], uint32(ref-1))
	return b.set
}

// Labels returns a series' labels.
func (b *Batch) Labels(ref Ref) labels.Labels {
	return index.Labels(b.setOf(ref), new(labels.ScratchBuilder))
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
