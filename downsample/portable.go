package downsample

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// A PortableSketch is a row's sketch in the form in which it leaves and enters a store.
type PortableSketch struct {
	// HLL is the binary form of github.com/axiomhq/hyperloglog.
	HLL []byte `json:"hll"`
	// Hashes are those of an exact rule: big endian, ascending.
	Hashes []byte `json:"hashes,omitempty"`
	// Estimate is for people. Stored ignores it.
	Estimate uint64 `json:"estimate"`
}

const portableHashSize = 8

// Portable returns the portable form of a stored sketch.
func Portable(stored []byte, exact bool) (PortableSketch, error) {
	var set Set
	if err := set.MergeStored(stored, exact); err != nil {
		return PortableSketch{}, err
	}
	s := PortableSketch{Estimate: set.Count()}
	if exact {
		for _, hash := range set.Hashes() {
			s.Hashes = binary.BigEndian.AppendUint64(s.Hashes, hash)
		}
	}
	s.HLL = set.Sketch().AppendLibraryForm(nil)
	return s, nil
}

// Stored is the inverse of Portable.
func (s PortableSketch) Stored(exact bool) ([]byte, error) {
	var hll Sketch
	if !exact || s.HLL != nil {
		if err := hll.MergeLibraryForm(s.HLL); err != nil {
			return nil, fmt.Errorf("hll is malformed: %w", err)
		}
	}
	switch {
	case !exact:
		return hll.AppendStored(nil), nil
	case len(s.Hashes) == 0 && hll.Estimate() > 0:
		return nil, errors.New("the fold is exact, but hashes is missing")
	case len(s.Hashes)%portableHashSize != 0:
		return nil, fmt.Errorf("hashes has %d bytes, which is not a multiple of %d", len(s.Hashes), portableHashSize)
	}
	var set Set
	for bytes := range slices.Chunk(s.Hashes, portableHashSize) {
		hash := binary.BigEndian.Uint64(bytes)
		if hash == 0 {
			return nil, errors.New("hashes has 0, which no value hashes to")
		}
		set.Add(hash)
	}
	return set.AppendStored(nil, true), nil
}
