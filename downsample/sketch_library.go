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
	libraryPrecisionAt      = 1
	librarySparseFlagAt     = 3
	libraryDenseHeaderSize  = 8
	librarySparseHeaderSize = 20

	// The library is dense once its keys, as varint gaps, take more bytes than
	// its registers. A new key never shortens them, so order plays no part.
	maxLibrarySparseBytes = registerCount
	maxSurelySparseKeys   = maxLibrarySparseBytes / binary.MaxVarintLen32
	maxSparseKeys         = maxLibrarySparseBytes
)

// AppendLibraryForm appends the sketch in the binary form of
// github.com/axiomhq/hyperloglog: the same bytes for the same set of hashes.
func (s *Sketch) AppendLibraryForm(dst []byte) []byte {
	dense := !s.dense && libraryWouldBeDense(s.keys)
	scratch := borrowSketchScratch()
	defer scratch.release()
	switch {
	case s.dense:
		return append(dst, scratch.libraryDenseForm(s.registers)...)
	case dense:
		scratch.registers.setTo(s.keys)
		return append(dst, scratch.libraryDenseForm(&scratch.registers)...)
	default:
		return append(dst, scratch.librarySparseForm(s.keys)...)
	}
}

// MergeLibraryForm adds all that a sketch in the library's binary form has
// counted. After an error s is unchanged.
func (s *Sketch) MergeLibraryForm(form []byte) error {
	form, err := plainLibraryForm(form)
	if err != nil {
		return err
	}
	if form[librarySparseFlagAt] == 0 {
		s.makeDense()
		s.registers.merge((*registers)(form[libraryDenseHeaderSize:]))
		return nil
	}
	var other Sketch
	var number sketchKey
	for gaps := form[librarySparseHeaderSize:]; len(gaps) > 0; {
		gap, size := binary.Uvarint(gaps)
		number, gaps = number+sketchKey(gap), gaps[size:]
		// The library lets these pass, but they have no place in the stored form.
		key := number.inOwnNumbering()
		if !key.valid() || key.inLibraryNumbering() != number {
			return fmt.Errorf("no hash has the sparse key %#x", uint32(number))
		}
		other.keys = append(other.keys, key)
	}
	s.Merge(&other)
	return nil
}

// plainLibraryForm has the library validate a form and spell it afresh: in the
// current version, and with all sparse keys in the sorted list.
func plainLibraryForm(form []byte) ([]byte, error) {
	var sketch hyperloglog.Sketch
	if err := sketch.UnmarshalBinary(form); err != nil {
		return nil, err
	}
	if precision := form[libraryPrecisionAt]; precision != sketchPrecision {
		return nil, fmt.Errorf("its precision is %d, not %d", precision, sketchPrecision)
	}
	if form[librarySparseFlagAt] != 0 {
		sketch.Estimate() // the only call that sorts the keys in
	}
	return sketch.MarshalBinary()
}

// isSurelySparse bounds the size of the keys' gaps without sorting them. A gap takes two
// bytes at most, but for those that lead to a rare key, and the few large ones that fit among the others.
func isSurelySparse(keys []sketchKey) bool {
	if len(keys) <= maxSurelySparseKeys {
		return true
	}
	const commonRange = 1 << 26
	size := 2*len(keys) + commonRange>>14 + commonRange>>21
	for i := 0; i < len(keys) && size <= maxLibrarySparseBytes; i++ {
		if keys[i] >= firstRareKey {
			size += binary.MaxVarintLen32 - 2
		}
	}
	return size <= maxLibrarySparseBytes
}

func libraryWouldBeDense(keys []sketchKey) bool {
	if isSurelySparse(keys) {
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

// inOwnNumbering undoes inLibraryNumbering.
func (k sketchKey) inOwnNumbering() sketchKey {
	if k&1 == 0 {
		return k >> 1
	}
	const rankMask = 1<<6 - 1
	rank := k>>1&rankMask + keyRankBits
	return firstRareKey + (rank-minRareRank)<<sketchPrecision + k>>(32-sketchPrecision)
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
