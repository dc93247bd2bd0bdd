package archive

import (
	"errors"
	"fmt"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

type fold struct {
	Kind        downsample.Kind `json:"kind"`
	Granularity int64           `json:"granularity"`
	Unique      []string        `json:"unique,omitempty"`
	Drop        []string        `json:"drop,omitempty"`
	Keep        []string        `json:"keep,omitzero"` // an empty list is not the same as none
	Exact       bool            `json:"exact,omitempty"`
	Idle        bool            `json:"idle,omitempty"`
}

// AppendFold appends what a series remembers of its rule, as a JSON object.
func AppendFold(dst []byte, f *downsample.Fold) []byte { return appendJSON(dst, fold(*f)) }

func parseFold(text []byte) (*downsample.Fold, error) {
	var f fold
	if err := decodeJSON(text, &f); err != nil {
		return nil, err
	}
	if f.Granularity <= 0 {
		return nil, errors.New("granularity must be a positive number of milliseconds")
	}
	return downsample.ParseFold((*downsample.Fold)(&f).String())
}

type row struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	Count float `json:"count"`
	Sum   float `json:"sum"`
	Min   float `json:"min"`
	Max   float `json:"max"`
	// These are of plain series.
	First  *float  `json:"first,omitempty"`
	Last   *float  `json:"last,omitempty"`
	Course *course `json:"course,omitempty"`
	// These are by label.
	Sketches map[string]downsample.PortableSketch `json:"sketches,omitempty"`
}

type course struct {
	FirstTime int64 `json:"firstTime"`
	LastTime  int64 `json:"lastTime"`
	StaleTime int64 `json:"staleTime,omitempty"`
	M2        float `json:"m2"`
	Resets    float `json:"resets"`
	Dropped   float `json:"dropped"`
	Changes   float `json:"changes"`
}

func spellRow(r *view.Row, f *downsample.Fold) row {
	spelled := row{Start: r.Start, End: r.End, Count: float(r.Count), Sum: float(r.Sum), Min: float(r.Min), Max: float(r.Max)}
	if c := r.Course; c != nil {
		spelled.Course = &course{c.FirstT, c.LastT, c.Ended, float(c.M2), float(c.Resets), float(c.Dropped), float(c.Changes)}
	}
	if f == nil {
		spelled.First, spelled.Last = new(float(r.First)), new(float(r.Last))
		return spelled
	}
	spelled.Sketches = make(map[string]downsample.PortableSketch, len(f.Unique))
	for i, label := range f.Unique {
		spelled.Sketches[label] = r.Sketches[i]
	}
	return spelled
}

// appendTo appends a row of the given width as the store keeps it. What it
// leaves unchecked, the store checks.
func (r *row) appendTo(dst *downsample.Rollup, f *downsample.Fold, width int64) error {
	first, last, c := r.Min, r.Max, course{FirstTime: r.End, LastTime: r.End} // as for all events
	switch plain := f == nil; {
	case r.End < 0 || r.End > downsample.Forever || r.End%width != 0 || r.Start != r.End-width:
		return fmt.Errorf("it must span %d ms, and end on a multiple of that from 1970 on", width)
	case r.Min > r.Max:
		return errors.New("min is greater than max")
	case (r.Course != nil) != plain || (r.First != nil) != plain || (r.Last != nil) != plain:
		return errors.New("first, last and course must be given for a plain series, and for no other")
	case len(r.Sketches) != len(dst.Sketches):
		return fmt.Errorf("it has %d sketches, and its series %d unique labels", len(r.Sketches), len(dst.Sketches))
	case plain && (r.Course.LastTime <= r.Start || r.Course.LastTime > r.End):
		return errors.New("lastTime must lie within the row")
	case plain:
		first, last, c = *r.First, *r.Last, *r.Course
	}
	dst.FirstT, dst.LastT = append(dst.FirstT, c.FirstTime), append(dst.LastT, c.LastTime)
	for column, v := range [downsample.NumColumns]float{
		downsample.Count: r.Count, downsample.First: first, downsample.Last: last, downsample.Min: r.Min, downsample.Max: r.Max, downsample.Sum: r.Sum,
		downsample.M2: c.M2, downsample.Resets: c.Resets, downsample.Dropped: c.Dropped, downsample.Changes: c.Changes, downsample.Ended: float(c.StaleTime),
	} {
		dst.Values[column] = append(dst.Values[column], float64(v))
	}
	for i := range dst.Sketches {
		sketch, ok := r.Sketches[f.Unique[i]]
		if !ok {
			return fmt.Errorf("it has no sketch of %q", f.Unique[i])
		}
		stored, err := sketch.Stored(f.Exact)
		if err != nil {
			return fmt.Errorf("sketch of %q: %w", f.Unique[i], err)
		}
		dst.Sketches[i].Add(append(dst.Sketches[i].Data, stored...))
	}
	return nil
}
