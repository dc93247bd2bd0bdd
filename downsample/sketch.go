package downsample

import (
	"math/bits"
	"slices"
)

// A Sketch counts distinct hashes: it is a HyperLogLog of precision 14, built
// to merge many stored sketches quickly. Its estimate is the one that
// github.com/axiomhq/hyperloglog gives for the same hashes, whatever the order
// of adds and merges.
//
// Like that library it begins sparse, as a set of keys of about 25 bits, which
// counts almost exactly, and turns into dense registers at about 7,650 values.
//
// The zero value is empty. Estimate, AppendStored, Size and being the argument
// of Merge only read a sketch, so they may run at the same time.
type Sketch struct {
	keys      []sketchKey // distinct, in order of arrival; empty when dense
	slots     []sketchKey // the same keys as a hash table; empty while they are few
	registers *registers  // kept for reuse while not dense
	dense     bool
}

const (
	// Up to this many keys, searching the list beats keeping a table.
	maxKeysWithoutTable = 8
	// Asking whether the library would be dense costs a sort, so it is asked
	// once in this many new keys. Uniform hashes get a yes the first time.
	denseCheckInterval = 8000
	// Keys are added in batches small enough that the first check comes before
	// the table doubles at 8,192.
	keyBatchSize = 128
)

// Add counts a hash, which must be uniformly distributed, as [Key.Hash]'s are.
func (s *Sketch) Add(hash uint64) {
	s.addKeys([]sketchKey{keyOfHash(hash)})
}

// Merge adds all that other has counted.
func (s *Sketch) Merge(other *Sketch) {
	if other.dense {
		s.makeDense()
		s.registers.merge(other.registers)
		return
	}
	s.expect(len(other.keys))
	for batch := range slices.Chunk(other.keys, keyBatchSize) {
		s.addKeys(batch)
	}
}

// Estimate returns the number of distinct hashes counted.
func (s *Sketch) Estimate() uint64 {
	switch {
	case s.dense:
		return s.registers.estimate()
	case !libraryWouldBeDense(s.keys):
		return estimateSparse(len(s.keys))
	}
	scratch := borrowSketchScratch()
	defer scratch.release()
	scratch.registers.setTo(s.keys)
	return scratch.registers.estimate()
}

// IsEmpty reports whether nothing has been counted.
func (s *Sketch) IsEmpty() bool { return !s.dense && len(s.keys) == 0 }

// Reset empties the sketch in constant time and keeps its memory.
func (s *Sketch) Reset() {
	s.keys, s.slots, s.dense = s.keys[:0], s.slots[:0], false
}

// Size returns the bytes that the sketch holds beyond its own struct.
func (s *Sketch) Size() int {
	size := 4 * (cap(s.keys) + cap(s.slots))
	if s.registers != nil {
		size += registerCount
	}
	return size
}

func (s *Sketch) addKeys(batch []sketchKey) {
	before := len(s.keys)
	switch {
	case s.dense:
		s.registers.addKeys(batch)
	case len(s.slots) == 0 && before+len(batch) <= maxKeysWithoutTable:
		for _, key := range batch {
			if !slices.Contains(s.keys, key) {
				s.keys = append(s.keys, key)
			}
		}
	default:
		s.reserve(before + len(batch))
		keys, slots := s.keys, s.slots
		for _, key := range batch {
			if slot := findSlot(slots, key); *slot == 0 {
				*slot = key
				keys = append(keys, key)
			}
		}
		s.keys = keys
		if len(keys)/denseCheckInterval > before/denseCheckInterval && libraryWouldBeDense(keys) {
			s.makeDense()
		}
	}
}

// expect sizes the table once for a merge, instead of at every doubling.
func (s *Sketch) expect(keys int) {
	if !s.dense && keys > keyBatchSize {
		s.reserve(min(len(s.keys)+keys, denseCheckInterval))
	}
}

// reserve makes the table large enough for that many keys to fill half at most.
func (s *Sketch) reserve(keys int) {
	if 2*keys > len(s.slots) {
		s.rebuildTable(1 << bits.Len(uint(2*keys-1)))
	}
}

func (s *Sketch) rebuildTable(size int) {
	if size > cap(s.slots) {
		s.slots = make([]sketchKey, size)
	} else {
		// Memory at hand buys fewer collisions and fewer rebuilds.
		s.slots = s.slots[:min(4*size, cap(s.slots))]
		clear(s.slots)
	}
	for _, key := range s.keys {
		*findSlot(s.slots, key) = key
	}
}

// findSlot returns the slot that holds key, or the empty one where it belongs.
// The number of slots is a power of two.
func findSlot(slots []sketchKey, key sketchKey) *sketchKey {
	const goldenRatio = 0x9e3779b97f4a7c15
	for i := int(uint64(key) * goldenRatio >> 40); ; i++ {
		if slot := &slots[i&(len(slots)-1)]; *slot == key || *slot == 0 {
			return slot
		}
	}
}

func (s *Sketch) makeDense() {
	if s.dense {
		return
	}
	if s.registers == nil {
		s.registers = new(registers)
	}
	s.registers.setTo(s.keys)
	s.Reset()
	s.dense = true
}
