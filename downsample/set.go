package downsample

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

// A Set holds distinct hashes. It is exact until it takes in a sketch, and is a
// sketch from then on. The zero value is empty and exact.
type Set struct {
	// hashes are sorted and distinct up to tidy.
	hashes    []uint64
	tidy      int
	sketch    Sketch
	estimated bool
}

// Reset empties the set, and keeps its memory.
func (s *Set) Reset() {
	s.hashes, s.tidy, s.estimated = s.hashes[:0], 0, false
	s.sketch.Reset()
}

// Add adds a hash.
func (s *Set) Add(hash uint64) {
	if s.estimated {
		s.sketch.Add(hash)
		return
	}
	if s.hashes = append(s.hashes, hash); len(s.hashes) > 2*s.tidy+1024 {
		s.Hashes()
	}
}

// Hashes returns in order the hashes of an exact set.
func (s *Set) Hashes() []uint64 {
	if s.tidy < len(s.hashes) {
		slices.Sort(s.hashes)
		s.hashes = slices.Compact(s.hashes)
		s.tidy = len(s.hashes)
	}
	return s.hashes
}

// Sketch makes the set a sketch, and returns it.
func (s *Set) Sketch() *Sketch {
	for _, hash := range s.hashes {
		s.sketch.Add(hash)
	}
	s.hashes, s.tidy, s.estimated = s.hashes[:0], 0, true
	return &s.sketch
}

// Merge adds all of another set.
func (s *Set) Merge(o *Set) {
	if o.estimated {
		s.Sketch().Merge(&o.sketch)
	}
	for _, hash := range o.hashes {
		s.Add(hash)
	}
}

// MergeStored adds a stored set: a sketch, or if exact, hashes as little-endian uint64.
func (s *Set) MergeStored(stored []byte, exact bool) error {
	switch {
	case len(stored) == 0:
	case !exact:
		return s.Sketch().MergeStored(stored)
	case len(stored)%8 != 0:
		return errors.New("a list of hashes is cut short")
	}
	for ; len(stored) > 0; stored = stored[8:] {
		s.Add(binary.LittleEndian.Uint64(stored))
	}
	return nil
}

// AppendStored appends the set's stored form. Unless exact, the set becomes a sketch.
func (s *Set) AppendStored(dst []byte, exact bool) []byte {
	if !exact {
		return s.Sketch().AppendStored(dst)
	}
	for _, hash := range s.Hashes() {
		dst = binary.LittleEndian.AppendUint64(dst, hash)
	}
	return dst
}

// Count returns the number of hashes, or its estimate.
func (s *Set) Count() uint64 {
	if s.estimated {
		return s.sketch.Estimate()
	}
	return uint64(len(s.Hashes()))
}

// An Overlap is the sizes of two sets and of what they have in common.
type Overlap struct {
	A, B, Both float64
	// Error is about the standard error of Both, and of A less Both.
	Error float64
}

// denseError is the relative standard error of a dense sketch: 1.04 / sqrt(registers).
const denseError = 1.04 / 128

// Overlap compares two sets, which become sketches if either is one. It uses scratch.
func (s *Set) Overlap(o, scratch *Set) Overlap {
	if !s.estimated && !o.estimated {
		a, b := s.Hashes(), o.Hashes()
		return Overlap{A: float64(len(a)), B: float64(len(b)), Both: float64(countCommon(a, b))}
	}
	a, b := s.Sketch(), o.Sketch()
	result := Overlap{A: float64(a.Estimate()), B: float64(b.Estimate())}
	switch {
	case result.A == 0 || result.B == 0:
		return result
	case isSparse(a) && isSparse(b):
		// Their keys can be compared one by one, and agree by chance once in 2^25 pairs.
		result.Both = float64(countCommon(slices.Sorted(slices.Values(a.keys)), slices.Sorted(slices.Values(b.keys))))
		if chance := (result.A - result.Both) * (result.B - result.Both) / (1 << 25); chance >= 0.5 {
			result.Error = chance
		}
	default:
		scratch.Reset()
		scratch.Merge(s)
		scratch.Merge(o)
		either := float64(scratch.Count())
		result.Both, result.Error = result.A+result.B-either, denseError*math.Hypot(either, math.Hypot(result.A, result.B))
	}
	result.Both = min(max(result.Both, 0), result.A, result.B)
	return result
}

// isSparse depends on the set of hashes alone, not on how the sketch came by them.
func isSparse(s *Sketch) bool { return !s.dense && !libraryWouldBeDense(s.keys) }

func countCommon[T sketchKey | uint64](a, b []T) int {
	common := 0
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0] < b[0]:
			a = a[1:]
		case a[0] > b[0]:
			b = b[1:]
		default:
			a, b, common = a[1:], b[1:], common+1
		}
	}
	return common
}
