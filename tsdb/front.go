package tsdb

import (
	"bytes"
	"fmt"
	"iter"
	"math"

	"github.com/prometheus/prometheus/model/metadata"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// This file is for batches that are gathered in one store and committed in others.

// OpenFront returns a store with no folder, in front of those that have the data. Its batches
// check samples as any would, and are then taken apart. It needs a SketchKey.
func OpenFront(opts Options) (*DB, error) {
	opts.Manual, opts.isFront = true, true
	return Open(vfs.Scratch(nil, func(string) bool { return false }), opts)
}

// A Spelling is a series, as one batch names it to another.
type Spelling struct {
	Set []byte
	// Hashes is how many each of its events has.
	Hashes int
}

// Spelling returns that of a series in a front's batch. It is valid until the batch is reset.
func (b *Batch) Spelling(ref Ref) Spelling {
	return Spelling{b.setOf(ref), b.series[ref&^refused].hashes}
}

// SpellingOf returns that of a plain series, whose labels must be sorted.
func SpellingOf(ls []Label) Spelling { return Spelling{Set: appendSet(nil, ls)} }

var kindLabel = []byte(KindLabel)

// IsPlain reports whether the series holds neither events nor exemplars.
func (s Spelling) IsPlain() bool {
	return !bytes.Contains(s.Set, kindLabel) || index.Value(s.Set, KindLabel) == ""
}

// IsExemplars reports whether the series holds another's exemplars.
func (s Spelling) IsExemplars() bool { return index.Value(s.Set, KindLabel) == index.ExemplarKind }

// Bucket returns the series' hash bucket, which is the same for all with its labels.
func (s Spelling) Bucket() int {
	if s.IsPlain() {
		return int(index.Bucket(s.Set))
	}
	return int(index.Bucket(index.WithoutKind(make([]byte, 0, 256), s.Set)))
}

// Spelled is Series for a series of any kind. One with hashes can have no alias.
func (b *Batch) Spelled(alias Alias, s Spelling) Ref {
	lo := len(b.sets)
	b.sets = append(b.sets, s.Set...)
	ref := b.spell(lo, alias)
	b.series[ref&^refused].hashes = s.Hashes
	return ref
}

// A Sample is one that has been added to a batch.
type Sample struct {
	Ref Ref
	T   int64
	// Payload is its value, and whatever it has besides.
	Payload []byte
}

// IsHistogram reports whether the sample is a native histogram.
func (s Sample) IsHistogram() bool { return len(s.Payload) > 8 && s.Payload[8]&extraHistogram != 0 }

// Position returns that of the next sample. Positions rise.
func (b *Batch) Position() int { return len(b.samples.bytes) }

// Samples gives the batch's samples in the order of adding, with their positions.
func (b *Batch) Samples() iter.Seq2[int, Sample] {
	return func(yield func(int, Sample) bool) {
		r := sampleReader{Reader: codec.NewReader(b.samples.bytes)}
		payload := make([]byte, 8) // The value before the first is zero.
		for _, run := range b.runs {
			for range run.count {
				position, header := b.Position()-len(r.Rest()), r.next()
				if header&sampleHasSameValue == 0 {
					start := b.Position() - len(r.Rest()) - 8
					if header&sampleHasExtras != 0 {
						readExtras(&r.Reader)
					}
					payload = b.samples.bytes[start : b.Position()-len(r.Rest())]
				} else {
					payload = payload[:8]
				}
				if !yield(position, Sample{run.ref, r.t, payload}) {
					return
				}
			}
		}
	}
}

// AddSample adds a sample of another batch, under a Ref of this one.
func (b *Batch) AddSample(s Sample) error {
	r := codec.NewReader(s.Payload)
	v, e := math.Float64frombits(r.Uint64()), extras{}
	if r.More() {
		e = readExtras(&r)
	}
	if r.Err() != nil || r.More() {
		return fmt.Errorf("malformed sample: %w", ErrCorrupt)
	}
	return b.add(s.Ref, s.T, s.T, v, e)
}

// Metadata gives the descriptions in the batch, which are new to its store.
func (b *Batch) Metadata() iter.Seq2[string, metadata.Metadata] {
	return func(yield func(string, metadata.Metadata) bool) {
		for _, m := range b.metadata {
			if !yield(m.family, m.Metadata) {
				return
			}
		}
	}
}

// CommitMetadata commits the batch without its samples, so that a front passes each description on only once.
func (b *Batch) CommitMetadata() error {
	b.runs, b.room = b.runs[:0], room{}
	b.samples.reset()
	return b.CommitUnsynced()
}
