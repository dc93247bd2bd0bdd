package view

import (
	"fmt"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// A Piece is a short stretch of one series, as an export carries it. It is one of:
//
//   - raw samples, whose notes are their versions;
//   - exemplars, whose notes are their label sets;
//   - rows;
//   - expired hours: rows, with the thinned histograms of those hours as samples.
type Piece struct {
	Labels labels.Labels
	raw.Kind
	Samples raw.Samples
	Rows    []Row
	// Expired is set for hours whose raw samples or fine rows are gone. It is the hour through which they are.
	Expired *int64
}

// A Row is a rollup, as in [raw.Row]. Only the expired hours of a plain series have a Course.
type Row struct {
	Start, End                        int64
	Count, Sum, Min, Max, First, Last float64
	Course                            *Course
	Sketches                          []downsample.PortableSketch
}

// A Course is the columns of a summary that tell how a plain series moved.
type Course struct {
	FirstT, LastT, Ended         int64
	M2, Resets, Dropped, Changes float64
}

func courseOf(hourly *downsample.Rollup, i int) *Course {
	v := &hourly.Values
	return &Course{
		FirstT: hourly.FirstT[i], LastT: hourly.LastT[i], Ended: int64(v[downsample.Ended][i]),
		M2: v[downsample.M2][i], Resets: v[downsample.Resets][i], Dropped: v[downsample.Dropped][i], Changes: v[downsample.Changes][i],
	}
}

// These keep a piece near a quarter of a megabyte as text, unless one row is larger.
const (
	maxPieceFloats      = 5000
	maxPieceObjects     = 200 // histograms, exemplars or rows
	maxPieceSketchBytes = 128 << 10
)

// splitSamples passes p with each stretch of the samples in turn.
func (p Piece) splitSamples(s *raw.Samples, do func(*Piece) error) error {
	most := maxPieceFloats
	if len(s.H) > 0 || p.Exemplars {
		most = maxPieceObjects
	}
	for lo := 0; lo < s.Len(); lo += most {
		p.Samples = s.Slice(downsample.Run{Lo: int32(lo), Hi: int32(min(lo+most, s.Len()))})
		if err := do(&p); err != nil {
			return err
		}
	}
	return nil
}

// splitRows passes p with each stretch of n rows in turn, and the thinned histograms within it.
func (p Piece) splitRows(n int, at func(int) (raw.Row, *Course), thinned *raw.Samples, do func(*Piece) error) error {
	bytes := 0
	for i := range n {
		r, course := at(i)
		row := Row{r.Start, r.End, r.Count, r.Sum, r.Min, r.Max, r.First, r.Last, course, nil}
		for _, stored := range r.Sketches {
			sketch, err := downsample.Portable(stored, p.Fold.Exact)
			if err != nil {
				return fmt.Errorf("%w: a sketch of %s: %w", codec.ErrCorrupt, p.Labels, err)
			}
			row.Sketches, bytes = append(row.Sketches, sketch), bytes+len(sketch.HLL)+len(sketch.Hashes)
		}
		p.Rows = append(p.Rows, row)
		p.Samples = thinned.Slice(downsample.Span{Lo: p.Rows[0].Start, Hi: row.End}.Run(thinned.T))
		if i < n-1 && len(p.Rows)+p.Samples.Len() < maxPieceObjects && bytes < maxPieceSketchBytes {
			continue
		}
		if err := do(&p); err != nil {
			return err
		}
		p.Rows, bytes = p.Rows[:0], 0
	}
	return nil
}
