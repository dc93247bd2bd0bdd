// Package pieces turns the pieces of an export into messages, and back. No bit is lost either way.
package pieces

import (
	"errors"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// Encode returns a message that outlasts the piece.
func Encode(p *view.Piece) *rollcallv1.ExportPiece {
	s := &p.Samples
	m := &rollcallv1.ExportPiece{Exemplars: p.Exemplars, Timestamps: slices.Clone(s.T), Values: slices.Clone(s.V), StartTimestamps: slices.Clone(s.Start)}
	p.Labels.Range(func(l labels.Label) { m.Labels = append(m.Labels, &rollcallv1.Label{Name: l.Name, Value: l.Value}) })
	if p.Fold != nil {
		m.Fold = p.Fold.String()
	}
	if p.Expired != nil {
		m.ExpiredThrough = new(*p.Expired)
	}
	for _, h := range s.H {
		m.Histograms = append(m.Histograms, EncodeHistogram(h))
	}
	for _, note := range s.Notes {
		m.Notes = append(m.Notes, slices.Clone(note))
	}
	for i := range p.Rows {
		m.Rows = append(m.Rows, encodeRow(&p.Rows[i]))
	}
	return m
}

func encodeRow(r *view.Row) *rollcallv1.ExportRow {
	m := &rollcallv1.ExportRow{Start: r.Start, End: r.End, Count: r.Count, Sum: r.Sum, Min: r.Min, Max: r.Max, First: r.First, Last: r.Last}
	if c := r.Course; c != nil {
		m.Course = &rollcallv1.ExportCourse{
			FirstTime: c.FirstT, LastTime: c.LastT, StaleTime: c.Ended, M2: c.M2, Resets: c.Resets, Dropped: c.Dropped, Changes: c.Changes,
		}
	}
	for _, s := range r.Sketches {
		m.Sketches = append(m.Sketches, &rollcallv1.Sketch{Hll: s.HLL, Hashes: s.Hashes, Estimate: s.Estimate})
	}
	return m
}

var errUneven = errors.New("the lists of a piece differ in length")

// Decode returns a piece that shares the message's memory.
func Decode(m *rollcallv1.ExportPiece, kinds *raw.Kinds) (*view.Piece, error) {
	kind, err := kinds.Parse(m.Fold)
	if err != nil {
		return nil, err
	}
	kind.Exemplars = m.Exemplars
	b := labels.NewScratchBuilder(len(m.Labels))
	for _, l := range m.Labels {
		b.Add(l.Name, l.Value)
	}
	p := &view.Piece{
		Labels: b.Labels(), Kind: kind, Expired: m.ExpiredThrough,
		Samples: raw.Samples{T: m.Timestamps, V: m.Values, Start: m.StartTimestamps, Notes: m.Notes, MayBeStale: true},
	}
	n := len(m.Timestamps)
	if len(m.Values) != n || slices.ContainsFunc([]int{len(m.StartTimestamps), len(m.Histograms), len(m.Notes)}, func(l int) bool { return l != 0 && l != n }) {
		return nil, errUneven
	}
	for _, h := range m.Histograms {
		p.Samples.H = append(p.Samples.H, decodeHistogram(h))
	}
	for _, r := range m.Rows {
		if kind.Fold != nil && len(r.Sketches) != len(kind.Fold.Unique) {
			return nil, errUneven
		}
		p.Rows = append(p.Rows, decodeRow(r))
	}
	return p, nil
}

func decodeRow(m *rollcallv1.ExportRow) view.Row {
	r := view.Row{Start: m.Start, End: m.End, Count: m.Count, Sum: m.Sum, Min: m.Min, Max: m.Max, First: m.First, Last: m.Last}
	if c := m.Course; c != nil {
		r.Course = &view.Course{FirstT: c.FirstTime, LastT: c.LastTime, Ended: c.StaleTime, M2: c.M2, Resets: c.Resets, Dropped: c.Dropped, Changes: c.Changes}
	}
	for _, s := range m.Sketches {
		r.Sketches = append(r.Sketches, downsample.PortableSketch{HLL: s.Hll, Hashes: s.Hashes, Estimate: s.Estimate})
	}
	return r
}
