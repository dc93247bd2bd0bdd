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
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
)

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
	s, err := downsample.Portable(stored, exact)
	return &rollcallv1.Sketch{Hll: s.HLL, Hashes: s.Hashes, Estimate: s.Estimate}, err
}

// storedSketch is the inverse of describeSketch.
func storedSketch(s *rollcallv1.Sketch, exact bool) ([]byte, error) {
	return downsample.PortableSketch{HLL: s.GetHll(), Hashes: s.GetHashes()}.Stored(exact)
}
