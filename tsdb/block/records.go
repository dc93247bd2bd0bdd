package block

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// Flags of a record of samples.
const (
	hasStale = 1 << iota
	hasStarts
	hasHistograms
	hasNotes
	hasBase
)

// No column is longer than a day of milliseconds.
const maxColumnLen = downsample.Day

// An encoder makes records.
type encoder struct {
	codec.Encoder
	ints       []int64
	predicted  []float64
	part       []byte
	histograms raw.ColumnEncoder
}

func (e *encoder) appendTimes(dst []byte, times []int64) []byte {
	return e.AppendInts(binary.AppendUvarint(dst, uint64(len(times))), times)
}

func readTimes(dst []int64, r *codec.Reader) []int64 {
	dst = codec.Resize(dst, int(min(r.Uvarint(), maxColumnLen)))
	r.Ints(dst)
	return dst
}

// appendSamples appends a record of samples up to its column of values. Its base lies so many IDs back, or with 0 there is none.
func (e *encoder) appendSamples(dst []byte, s *raw.Samples, timesID uint64, baseBack uint32) []byte {
	flags := len(dst)
	dst = binary.AppendUvarint(append(dst, 0), timesID)
	if baseBack != 0 {
		dst[flags] |= hasBase
		dst = binary.AppendUvarint(dst, uint64(baseBack))
	}
	if s.MayBeStale && slices.ContainsFunc(s.V, value.IsStaleNaN) {
		dst[flags] |= hasStale
	}
	if len(s.Start) > 0 {
		dst[flags] |= hasStarts
		e.part = e.AppendInts(e.part[:0], s.Start)
		dst = codec.AppendBytes(dst, e.part)
	}
	if len(s.H) > 0 {
		e.part = e.histograms.Append(e.part[:0], s.H, &e.Encoder)
		dst[flags] |= hasHistograms
		dst = codec.AppendBytes(dst, e.part)
	}
	if len(s.Notes) > 0 {
		dst[flags] |= hasNotes
		e.part = e.part[:0]
		for _, note := range s.Notes {
			e.part = codec.AppendBytes(e.part, note)
		}
		dst = codec.AppendBytes(dst, e.part)
	}
	return dst
}

// A samplesRecord is a record of samples, taken apart but not decoded.
type samplesRecord struct {
	flags                             byte
	timesID, baseBack                 uint32
	starts, histograms, notes, values []byte
	// baseValues are set by the cursor, which finds the base.
	baseValues []byte
}

func (s *samplesRecord) parse(record []byte) error {
	r := codec.NewReader(record)
	s.flags, s.timesID = r.Byte(), uint32(r.Uvarint())
	if s.flags&hasBase != 0 {
		s.baseBack = uint32(r.Uvarint())
	}
	if s.flags&hasStarts != 0 {
		s.starts = r.Bytes()
	}
	if s.flags&hasHistograms != 0 {
		s.histograms = r.Bytes()
	}
	if s.flags&hasNotes != 0 {
		s.notes = r.Bytes()
	}
	s.values = r.Rest()
	return r.Err()
}

// decode fills in dst[run], whose times are there.
func (s *samplesRecord) decode(dst *raw.Samples, run downsample.Run, d *decoder) error {
	n := dst.Len()
	if s.flags&hasStarts != 0 {
		dst.Start = codec.Resize(dst.Start, n)
		r := codec.NewReader(s.starts)
		if r.Ints(dst.Start); r.Err() != nil {
			return r.Err()
		}
	}
	if s.flags&hasHistograms != 0 {
		if err := dst.DecodeHistograms(s.histograms, run, &d.Decoder); err != nil {
			return err
		}
	}
	if s.flags&hasNotes != 0 {
		r := codec.NewReader(slices.Clone(s.notes))
		for range n {
			dst.Notes = append(dst.Notes, r.Bytes())
		}
		if r.Err() != nil {
			return r.Err()
		}
	}
	dst.V, dst.MayBeStale = codec.Resize(dst.V, n), s.flags&hasStale != 0
	return s.decodeValues(dst.V, d, run)
}

// A decoder holds the scratch space of reading records.
type decoder struct {
	codec.Decoder
	base []float64
}

// decodeValues fills in the given runs of dst, which are disjoint and ascend.
func (s *samplesRecord) decodeValues(dst []float64, d *decoder, runs ...downsample.Run) error {
	if err := d.runs(dst, s.values, runs); err != nil || s.flags&hasBase == 0 {
		return err
	}
	d.base = codec.Resize(d.base, len(dst))
	err := d.runs(d.base, s.baseValues, runs)
	for _, run := range runs {
		differences := dst[run.Lo:run.Hi]
		for i, v := range d.base[run.Lo:run.Hi] {
			differences[i] += v
		}
	}
	return err
}

func (d *decoder) runs(dst []float64, column []byte, runs []downsample.Run) error {
	return d.SomeFloats(dst, column, func(lo, hi int) bool {
		for len(runs) > 0 && int(runs[0].Hi) <= lo {
			runs = runs[1:]
		}
		return len(runs) > 0 && int(runs[0].Lo) < hi
	})
}

// appendShape appends what rows have in common across the series of a target.
func (e *encoder) appendShape(dst []byte, rows *downsample.Rows) []byte {
	dst = e.appendTimes(dst, rows.LastT)
	e.ints = codec.Resize(e.ints, rows.Len())
	for i := range e.ints {
		e.ints[i] = rows.LastT[i] - rows.FirstT[i]
	}
	dst = e.AppendInts(dst, e.ints)
	for i, count := range rows.Values[downsample.Count] {
		e.ints[i] = int64(count)
	}
	return e.AppendInts(dst, e.ints)
}

func decodeShape(dst *downsample.Rows, record []byte) error {
	r := codec.NewReader(record)
	dst.LastT = readTimes(dst.LastT, &r)
	dst.FirstT = codec.Resize(dst.FirstT, dst.Len())
	r.Ints(dst.FirstT)
	for i, last := range dst.LastT {
		dst.FirstT[i] = last - dst.FirstT[i]
	}
	return decodeCounts(dst, &r)
}

func decodeCounts(dst *downsample.Rows, r *codec.Reader) error {
	var small [64]int64
	counts := codec.Resize(small[:], dst.Len())
	r.Ints(counts)
	dst.Values[downsample.Count] = codec.Resize(dst.Values[downsample.Count], dst.Len())
	codec.FromDecimals(dst.Values[downsample.Count], counts, 0)
	return r.Err()
}

// storedColumns are the columns that have records of their own.
const storedColumns = downsample.AllColumns &^ (1 << downsample.Count)

// basis returns the column from which c is predicted, if any.
func basis(c downsample.Column) (downsample.Column, bool) {
	switch c {
	case downsample.Last, downsample.Min, downsample.Sum:
		return downsample.First, true
	case downsample.Max:
		return downsample.Last, true
	default:
		return 0, false
	}
}

// predict sets dst to what column c would be for a constant, which for most
// columns is what it would be for a counter too.
func predict(dst []float64, rows *downsample.Rows, c downsample.Column) {
	from, ok := basis(c)
	switch {
	case !ok:
		clear(dst)
	case c == downsample.Sum:
		for i, count := range rows.Values[downsample.Count] {
			dst[i] = count * rows.Values[from][i]
		}
	default:
		copy(dst, rows.Values[from])
	}
}

func (e *encoder) appendColumn(dst []byte, rows *downsample.Rows, c downsample.Column) []byte {
	e.predicted = codec.Resize(e.predicted, rows.Len())
	predict(e.predicted, rows, c)
	same := func(a, b float64) bool {
		// Which NaN comes of arithmetic depends on the processor, and means nothing.
		return math.Float64bits(a) == math.Float64bits(b) || c == downsample.Sum && math.IsNaN(a) && math.IsNaN(b)
	}
	if slices.EqualFunc(e.predicted, rows.Values[c], same) {
		return dst
	}
	return e.AppendFloats(dst, rows.Values[c])
}

// A columnSource returns the record of one column.
type columnSource func(downsample.Column) ([]byte, error)

// decodeColumns fills the needed columns of rows, whose shape is there.
func decodeColumns(rows *downsample.Rows, need downsample.Columns, source columnSource, d *decoder) error {
	var records [downsample.NumColumns][]byte
	// A column's basis comes before it, so one pass backwards finds all that is needed.
	for c := downsample.NumColumns - 1; c > downsample.Count; c-- {
		if !need.Has(c) {
			continue
		}
		var err error
		if records[c], err = source(c); err != nil {
			return err
		}
		if from, ok := basis(c); ok && len(records[c]) == 0 {
			need |= 1 << from
		}
	}
	for c := range (need & storedColumns).All {
		rows.Values[c] = codec.Resize(rows.Values[c], rows.Len())
		if len(records[c]) == 0 {
			predict(rows.Values[c], rows, c)
		} else if err := d.Floats(rows.Values[c], records[c]); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) appendSketches(dst []byte, columns []downsample.SketchColumn) []byte {
	for _, column := range columns {
		e.part = e.AppendInts(e.part[:0], column.Ends)
		dst = binary.AppendUvarint(dst, uint64(len(e.part)+len(column.Data)))
		dst = append(append(dst, e.part...), column.Data...)
	}
	return dst
}

// decodeSketches leaves r's sketches pointing into the record.
func decodeSketches(r *downsample.Rollup, record []byte) error {
	r.Sketches = r.Sketches[:0]
	for in := codec.NewReader(record); in.More(); {
		r.Sketches = slices.Grow(r.Sketches, 1)[:len(r.Sketches)+1]
		column, one := &r.Sketches[len(r.Sketches)-1], codec.NewReader(in.Bytes())
		column.Ends = codec.Resize(column.Ends, r.Len())
		one.Ints(column.Ends)
		column.Data = slices.Clip(one.Rest())
		if one.Err() != nil || column.Ends[r.Len()-1] != int64(len(column.Data)) {
			return codec.ErrCorrupt
		}
	}
	return nil
}

func (e *encoder) appendEvents(dst []byte, r *downsample.Rollup) []byte {
	e.part = e.appendShape(e.part[:0], &r.Rows)
	dst = codec.AppendBytes(dst, e.part)
	for c := range storedColumns.All {
		e.part = e.appendColumn(e.part[:0], &r.Rows, c)
		dst = codec.AppendBytes(dst, e.part)
	}
	return e.appendSketches(dst, r.Sketches)
}

func decodeEvents(dst *downsample.Rollup, record []byte, need downsample.Columns, sketches bool, d *decoder) error {
	r := codec.NewReader(record)
	if err := decodeShape(&dst.Rows, r.Bytes()); err != nil {
		return err
	}
	var columns [downsample.NumColumns][]byte
	for c := range storedColumns.All {
		columns[c] = r.Bytes()
	}
	source := func(c downsample.Column) ([]byte, error) { return columns[c], r.Err() }
	if err := decodeColumns(&dst.Rows, need, source, d); err != nil || !sketches {
		return err
	}
	return decodeSketches(dst, r.Rest())
}
