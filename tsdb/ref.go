package tsdb

import (
	"math/rand/v2"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// This file is how a batch names its series.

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

type spelledSeries struct {
	lo, hi    int // its label set
	alias     Alias
	idPlusOne uint32
	hashes    int // in each of its events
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
