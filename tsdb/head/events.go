package head

import (
	"encoding/binary"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// Events returns the fine rows of a stream of events within a span, with or
// without their sketches. They are valid until the next call.
func (r *Reader) Events(stream Stream, within downsample.Span, fold *downsample.Fold, sketches bool) (*downsample.Rollup, error) {
	s, err := r.Read(stream, within, raw.KeepAll)
	if err != nil {
		return nil, err
	}
	sketched := fold
	if !sketches {
		sketched = nil
	}
	r.events.ResetFor(sketched)
	if !slices.ContainsFunc(s.Notes, raw.IsRowNote) {
		r.roll(s, fold)
		return &r.events, nil
	}

	// Some are whole rows, from another store.
	var events raw.Samples
	for i, note := range s.Notes {
		if !raw.IsRowNote(note) {
			events.Append(s, downsample.Run{Lo: int32(i), Hi: int32(i + 1)})
		} else if err := raw.AppendNotedRow(&r.events, s.T[i], s.V[i], note); err != nil {
			return nil, err
		}
	}
	r.roll(&events, fold)
	r.merged.ResetFor(sketched)
	return &r.merged, r.roller.Coarsen(&r.merged, &r.events, fold.Granularity, true)
}

func (r *Reader) roll(s *raw.Samples, fold *downsample.Fold) {
	r.roller.Events(&r.events, s.T, s.V, fold.Granularity, func(event int32, label int) uint64 {
		return binary.LittleEndian.Uint64(s.Notes[event][8*label:])
	})
}
