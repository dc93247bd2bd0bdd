package view

import (
	"cmp"
	"context"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// An Entry is what the index knows of a series.
type Entry struct {
	// Set is its label set, kind included. It is valid only during the call that passes it.
	Set    []byte
	Folded bool
	Life   downsample.Span
	// RolledThrough is the hour up to which only rollups are left, or downsample.Never.
	RolledThrough int64
}

// Inventory passes every series, in no particular order. It reads no samples.
func (s *Snapshot) Inventory(ctx context.Context, do func(Entry) error) error {
	all, err := s.Select(downsample.Always)
	if err != nil {
		return err
	}
	var set []byte
	for i, series := range all.Series {
		// An idle series is bookkeeping beside one that is passed.
		if series.Fold != nil && series.Fold.Idle {
			continue
		}
		set = all.AppendSet(set[:0], i)
		if err := cmp.Or(ctx.Err(), do(Entry{set, series.Fold != nil, all.Span(i), series.RolledThrough})); err != nil {
			return err
		}
	}
	return nil
}
