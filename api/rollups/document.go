// Package rollups writes stored rows as a JSON document, and merges such a
// document into another store.
//
// A document names the key under which its sketches were made, and lists series:
// their labels, what their rule folded, and their rows.
//
//	{"keyId": "…", "series": [{"labels": {…}, "fold": {…}, "rows": [{…}]}], "truncated": false}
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

	"github.com/rollcall-tsdb/rollcall/api/pbjson"
	"github.com/rollcall-tsdb/rollcall/downsample"
)

type fold struct {
	Kind        downsample.Kind `json:"kind"`
	Granularity pbjson.Duration `json:"granularity"`
	Unique      []string        `json:"unique,omitempty"`
	Drop        []string        `json:"drop,omitempty"`
	Keep        []string        `json:"keep,omitzero"` // an empty list is not the same as none
	Exact       bool            `json:"exact,omitempty"`
}

type row struct {
	Start    time.Time         `json:"start"`
	End      time.Time         `json:"end"`
	Count    pbjson.Double     `json:"count"`
	Sum      pbjson.Double     `json:"sum"`
	Min      pbjson.Double     `json:"min"`
	Max      pbjson.Double     `json:"max"`
	First    *pbjson.Double    `json:"first,omitempty"` // of plain series only
	Last     *pbjson.Double    `json:"last,omitempty"`
	Sketches map[string]sketch `json:"sketches,omitempty"` // by label
}

type sketch struct {
	HLL      []byte `json:"hll"`
	Hashes   []byte `json:"hashes,omitempty"` // of an exact rule: big endian, ascending
	Estimate uint64 `json:"estimate,string"`  // for people; merging ignores it
}

const hashSize = 8

func describeFold(f *downsample.Fold) *fold {
	if f == nil {
		return nil
	}
	return &fold{f.Kind, pbjson.Duration(time.Duration(f.Granularity) * time.Millisecond), f.Unique, f.Drop, f.Keep, f.Exact}
}

// forRows returns the fold under which rows of the given width are stored.
func (f *fold) forRows(width time.Duration) (*downsample.Fold, error) {
	if f.Kind != downsample.KindEvent && f.Kind != downsample.KindCounter {
		return nil, fmt.Errorf("the fold's kind is %.40q, not %q or %q", f.Kind, downsample.KindEvent, downsample.KindCounter)
	}
	rule := downsample.Rule{Match: anySeries, Kind: f.Kind, Granularity: width, Unique: f.Unique, Drop: f.Drop, Keep: f.Keep, Exact: f.Exact}
	if err := rule.Validate(); err != nil {
		return nil, fmt.Errorf("fold: %w", err)
	}
	return rule.Fold(), nil
}

func describeSketch(stored []byte, exact bool) (sketch, error) {
	var set downsample.Set
	if err := set.MergeStored(stored, exact); err != nil {
		return sketch{}, err
	}
	s := sketch{Estimate: set.Count()}
	if exact {
		for _, hash := range set.Hashes() {
			s.Hashes = binary.BigEndian.AppendUint64(s.Hashes, hash)
		}
	}
	s.HLL = set.Sketch().AppendLibraryForm(nil)
	return s, nil
}

// stored is the inverse of describeSketch.
func (s sketch) stored(exact bool) ([]byte, error) {
	var hll downsample.Sketch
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
