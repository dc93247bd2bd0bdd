package compact

import (
	"context"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// Rolled is hours of one series whose fine rows have expired.
type Rolled struct {
	Fold   *downsample.Fold // nil for a plain series
	Hourly downsample.Rollup
	// Thinned are the histograms that decide each hour's increase.
	Thinned raw.Samples
	// Through is the hour up to which the series has no fine rows.
	Through int64
}

// RolledShare gathers rolled hours of one partition, which no head can hold. The zero value is empty.
type RolledShare struct {
	table index.Table
	parts [][]*Rolled // by ID in the table
}

// Add keeps r, for the series with a label set.
func (s *RolledShare) Add(set []byte, r *Rolled) {
	id := s.table.Add(set)
	if int(id) == len(s.parts) {
		s.parts = append(s.parts, nil)
	}
	s.parts[id] = append(s.parts[id], r)
}

// Seal writes the share as a young block.
func (s *RolledShare) Seal(ctx context.Context, fs vfs.FS, id uint64) (block.Meta, error) {
	names, ids := s.table.View(), make([]uint32, len(s.parts))
	for i := range ids {
		ids[i] = uint32(i)
	}
	return write(ctx, fs, id, false, &names, ids, func(w *block.Writer, id uint32) error {
		w.Begin(block.Series{ID: id, Kind: raw.Kind{Fold: s.parts[id][0].Fold}, Cutoffs: block.KeepAll})
		for _, r := range s.parts[id] {
			w.AddRolled(&r.Hourly, &r.Thinned, r.Through)
		}
		return w.End()
	})
}
