package raw

import (
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// A Row is one rollup, as it leaves or enters the store.
type Row struct {
	// The row holds the samples after Start, through End. Since an event at t is
	// kept at t+1, that is the events from Start until before End.
	Start, End           int64
	Count, Sum, Min, Max float64
	// First and Last are for plain series.
	First, Last float64
	// Sketches are the stored sets of each unique label of the series' rule.
	Sketches [][]byte
}

// RowOf returns one of a rollup's rows, which have the given width.
func RowOf(r *downsample.Rollup, i int, width int64, events bool) Row {
	value := func(c downsample.Column) float64 { return r.Values[c][i] }
	end := downsample.Ceil(r.LastT[i], width)
	row := Row{Start: end - width, End: end, Count: value(downsample.Count), Sum: value(downsample.Sum), Min: value(downsample.Min), Max: value(downsample.Max)}
	if !events {
		row.First, row.Last = value(downsample.First), value(downsample.Last)
	}
	for label := range r.Sketches {
		row.Sketches = append(row.Sketches, r.Sketches[label].At(int32(i)))
	}
	return row
}

// AppendNote appends the note under which a row of events waits in the head, as a
// sample of its sum: count, min and max (float64), and each sketch led by its size. An
// event's note is 8 bytes a hash, so a row's is padded where it would be mistaken for one.
func (row *Row) AppendNote(dst []byte) []byte {
	start := len(dst)
	dst = codec.AppendFloat64(dst, row.Count, row.Min, row.Max)
	for _, sketch := range row.Sketches {
		dst = codec.AppendBytes(dst, sketch)
	}
	if !IsRowNote(dst[start:]) {
		dst = append(dst, 0)
	}
	return dst
}

// IsRowNote tells the note of a row from that of an event.
func IsRowNote(note []byte) bool { return len(note)%8 != 0 }

// AppendNotedRow appends the row that a sample and its note stand for.
func AppendNotedRow(dst *downsample.Rollup, t int64, sum float64, note []byte) error {
	r := codec.NewReader(note)
	var values [downsample.NumColumns]float64
	for _, c := range [...]downsample.Column{downsample.Count, downsample.Min, downsample.Max} {
		values[c] = r.Float64()
	}
	values[downsample.Sum] = sum
	dst.FirstT, dst.LastT = append(dst.FirstT, t), append(dst.LastT, t)
	for c, v := range values {
		dst.Values[c] = append(dst.Values[c], v)
	}
	for label := range dst.Sketches {
		column := &dst.Sketches[label]
		column.Add(append(column.Data, r.Bytes()...))
	}
	return r.Err()
}
