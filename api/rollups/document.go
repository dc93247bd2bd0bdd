// Package rollups describes stored rows as a document, rollcall.v1.Rollups, and
// merges such a document into another store.
//
// A document names the key under which its sketches were made, and lists series:
// their labels, what their rule folded, and their rows.
//
// Rows of events add up and their sketches unite, so two stores with one key can
// be merged. Rows of plain series can only be read, since a later write to such a
// series must be able to replace a sample.
package rollups

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
)

const hashSize = 8

func describeFold(f *downsample.Fold) *rollcallv1.Fold {
	if f == nil {
		return nil
	}
	return &rollcallv1.Fold{
		Kind: string(f.Kind), Granularity: durationpb.New(time.Duration(f.Granularity) * time.Millisecond),
		Unique: f.Unique, Drop: f.Drop, Keep: rollcallv1.NameList(f.Keep), Exact: f.Exact,
	}
}

// storedFold returns the fold under which rows of the given width are stored.
func storedFold(f *rollcallv1.Fold, width time.Duration) (*downsample.Fold, error) {
	kind := downsample.Kind(f.GetKind())
	if kind != downsample.KindEvent && kind != downsample.KindCounter {
		return nil, fmt.Errorf("the fold's kind is %.40q, not %q or %q", kind, downsample.KindEvent, downsample.KindCounter)
	}
	keep, err := rollcallv1.Names(f.GetKeep())
	if err != nil {
		return nil, fmt.Errorf("fold: %w", err)
	}
	rule := downsample.Rule{Match: anySeries, Kind: kind, Granularity: width, Unique: f.GetUnique(), Drop: f.GetDrop(), Keep: keep, Exact: f.GetExact()}
	if err := rule.Validate(); err != nil {
		return nil, fmt.Errorf("fold: %w", err)
	}
	return rule.Fold(), nil
}

func describeSketch(stored []byte, exact bool) (*rollcallv1.Sketch, error) {
	var set downsample.Set
	if err := set.MergeStored(stored, exact); err != nil {
		return nil, err
	}
	s := &rollcallv1.Sketch{Estimate: set.Count()}
	if exact {
		for _, hash := range set.Hashes() {
			s.Hashes = binary.BigEndian.AppendUint64(s.Hashes, hash)
		}
	}
	s.Hll = set.Sketch().AppendLibraryForm(nil)
	return s, nil
}

// storedSketch is the inverse of describeSketch.
func storedSketch(s *rollcallv1.Sketch, exact bool) ([]byte, error) {
	var hll downsample.Sketch
	if !exact || s.Hll != nil {
		if err := hll.MergeLibraryForm(s.Hll); err != nil {
			return nil, fmt.Errorf("hll is malformed: %w", err)
		}
	}
	switch {
	case !exact:
		return hll.AppendStored(nil), nil
	case len(s.Hashes) == 0 && hll.Estimate() > 0:
		return nil, errors.New("the fold is exact, but hashes is missing")
	case len(s.Hashes)%hashSize != 0:
		return nil, fmt.Errorf("hashes has %d bytes, which is not a multiple of %d", len(s.Hashes), hashSize)
	}
	var set downsample.Set
	for bytes := range slices.Chunk(s.Hashes, hashSize) {
		hash := binary.BigEndian.Uint64(bytes)
		if hash == 0 {
			return nil, errors.New("hashes has 0, which no value hashes to")
		}
		set.Add(hash)
	}
	return set.AppendStored(nil, true), nil
}
