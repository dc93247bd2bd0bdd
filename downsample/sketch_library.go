package downsample

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/axiomhq/hyperloglog"
)

// This file speaks the library's binary form, which is documented at
// [hyperloglog.Sketch.UnmarshalBinary].
const (
	libraryFormVersion      = 2
	librarySparseHeaderSize = 20

	// The library is dense once its keys, as varint gaps, take more bytes than
	// its registers. A new key never shortens them, so order plays no part.
	maxLibrarySparseBytes = registerCount
	maxSurelySparseKeys   = maxLibrarySparseBytes / binary.MaxVarintLen32
	maxSparseKeys         = maxLibrarySparseBytes
)

func libraryEstimate(form []byte) uint64 {
	var sketch hyperloglog.Sketch
	if err := sketch.UnmarshalBinary(form); err != nil {
		panic(fmt.Sprintf("sketch holds a state that no hashes lead to: %v", err))
	}
	return sketch.Estimate()
}

func libraryWouldBeDense(keys []sketchKey) bool {
	if len(keys) <= maxSurelySparseKeys {
		return false
	}
	scratch := borrowSketchScratch()
	defer scratch.release()
	return len(scratch.librarySparseForm(keys))-librarySparseHeaderSize > maxLibrarySparseBytes
}

// inLibraryNumbering returns the library's number for the same key.
func (k sketchKey) inLibraryNumbering() sketchKey {
	if k < firstRareKey {
		return k << 1
	}
	register, rank := k.registerAndRank()
	return sketchKey(register<<(32-sketchPrecision) | uint32(rank-keyRankBits)<<1 | 1)
}

// sketchScratch is working memory that would otherwise multiply the size of
// every sketch. What a method returns is valid until the next call.
type sketchScratch struct {
	keys, spare []sketchKey
	form        []byte
	registers   registers
}

var sketchScratchPool = sync.Pool{New: func() any { return new(sketchScratch) }}

func borrowSketchScratch() *sketchScratch { return sketchScratchPool.Get().(*sketchScratch) }

func (s *sketchScratch) release() { sketchScratchPool.Put(s) }

func (s *sketchScratch) libraryDenseForm(r *registers) []byte {
	s.form = append(s.form[:0], libraryFormVersion, sketchPrecision, 0, 0)
	s.form = binary.BigEndian.AppendUint32(s.form, registerCount)
	s.form = append(s.form, r[:]...)
	return s.form
}

func (s *sketchScratch) librarySparseForm(keys []sketchKey) []byte {
	s.keys = s.keys[:0]
	for _, key := range keys {
		s.keys = append(s.keys, key.inLibraryNumbering())
	}
	s.sortKeys()

	header := [librarySparseHeaderSize]byte{libraryFormVersion, sketchPrecision, 0, 1}
	form := s.form[:0]
	form = append(form, header[:]...)
	var last sketchKey
	for _, key := range s.keys {
		form = binary.AppendUvarint(form, uint64(key-last))
		last = key
	}
	binary.BigEndian.PutUint32(form[8:], uint32(len(keys)))
	binary.BigEndian.PutUint32(form[12:], uint32(last))
	binary.BigEndian.PutUint32(form[16:], uint32(len(form)-len(header)))
	s.form = form
	return form
}

func (s *sketchScratch) sorted(keys []sketchKey) []sketchKey {
	s.keys = append(s.keys[:0], keys...)
	s.sortKeys()
	return s.keys
}

// sortKeys uses a radix sort where that is several times quicker.
func (s *sketchScratch) sortKeys() {
	const digitBits, digits, minRadixKeys = 11, 1 << 11, 256
	if len(s.keys) < minRadixKeys {
		slices.Sort(s.keys)
		return
	}
	from, to := s.keys, slices.Grow(s.spare[:0], len(s.keys))[:len(s.keys)]
	for shift := 0; shift < 32; shift += digitBits {
		var next [digits]int32
		for _, key := range from {
			next[key>>shift%digits]++
		}
		var start int32
		for digit, count := range &next {
			next[digit], start = start, start+count
		}
		for _, key := range from {
			digit := key >> shift % digits
			to[next[digit]] = key
			next[digit]++
		}
		from, to = to, from
	}
	s.keys, s.spare = from, to
}
