package index

import (
	"math/rand/v2"

	"github.com/zeebo/xxh3"
)

// A Fingerprint stands for some labels, and is the same in every index of this
// process. It is the sum of 128-bit hashes of the pairs, so that labels are
// joined and grouped without being built.
type Fingerprint = xxh3.Uint128

func randomSeed() uint64 { return rand.Uint64() }

// A Fingerprinter takes the fingerprints of many series, and remembers the pairs that recur.
type Fingerprinter struct {
	reader *Reader
	keep   func(name string) bool
	pair   []byte
	recent [512]struct {
		pairPlusOne int
		hash        Fingerprint
	}
}

// Reset turns to an index, and to the labels that keep accepts; nil accepts all, the kind too.
func (f *Fingerprinter) Reset(r *Reader, keep func(name string) bool) {
	*f = Fingerprinter{reader: r, keep: keep, pair: f.pair}
}

// Of returns a series' fingerprint.
func (f *Fingerprinter) Of(id uint32) Fingerprint {
	var sum Fingerprint
	for pair := range gaps(f.reader.series.at(int(id))).all {
		known := &f.recent[uint(pair)%uint(len(f.recent))]
		if known.pairPlusOne != pair+1 {
			known.pairPlusOne, known.hash = pair+1, f.hash(pair)
		}
		sum.Hi += known.hash.Hi
		sum.Lo += known.hash.Lo
	}
	return sum
}

func (f *Fingerprinter) hash(pair int) Fingerprint {
	name := f.reader.names[f.reader.nameOf(pair, 0)]
	if f.keep != nil && (name == KindLabel || !f.keep(name)) {
		return Fingerprint{}
	}
	f.pair = AppendPair(f.pair[:0], name, f.reader.value(pair))
	return xxh3.Hash128Seed(f.pair, seed)
}

// A Numbering numbers distinct fingerprints from 0. The zero value is empty.
type Numbering struct {
	keys  []Fingerprint
	slots []int32 // numbers plus one
}

// Len returns how many fingerprints have a number.
func (n *Numbering) Len() int { return len(n.keys) }

// Reset forgets all fingerprints and keeps their space.
func (n *Numbering) Reset() {
	if len(n.keys) > 0 {
		n.keys = n.keys[:0]
		clear(n.slots)
	}
}

// Reserve makes room for count fingerprints in all.
func (n *Numbering) Reserve(count int) {
	size := max(16, len(n.slots))
	for size < 2*count {
		size *= 2
	}
	if size == len(n.slots) {
		return
	}
	keys := n.keys
	n.keys, n.slots = make([]Fingerprint, 0, size/2), make([]int32, size)
	for _, key := range keys {
		n.Number(key)
	}
}

// Number returns the number of a fingerprint, which is Len if it is new.
func (n *Numbering) Number(key Fingerprint) int32 {
	if 2*len(n.keys) >= len(n.slots) {
		n.Reserve(len(n.keys) + 1)
	}
	mask := uint64(len(n.slots) - 1)
	at := key.Lo & mask
	for ; n.slots[at] != 0; at = (at + 1) & mask {
		if n.keys[n.slots[at]-1] == key {
			return n.slots[at] - 1
		}
	}
	n.keys = append(n.keys, key)
	n.slots[at] = int32(len(n.keys))
	return n.slots[at] - 1
}
