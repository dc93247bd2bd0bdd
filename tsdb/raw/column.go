package raw

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// A column of histograms is a list of chunks. A chunk holds neighbours of one type and schema,
// with a column of integers for each bucket that any of them has: a counter like any other.
// So histograms come back with the empty buckets of their neighbours, as they do from Prometheus.

const maxChunkLen = 240

// The flags of a chunk.
const (
	isFloat = 1 << iota
	isGauge
)

// The columns of integers before those of the buckets.
const (
	columnCount = iota
	columnZero
	firstBucketColumn
)

// A shape is all of a histogram but its counts and its sum.
type shape struct {
	flags         byte
	schema        int32
	zeroThreshold float64
	customValues  []float64
	// spans are the negative ones, and then the positive.
	spans [2][]histogram.Span
}

func (h Histogram) shape() (s shape) {
	if i, f := h.Int, h.Float; i != nil {
		s = shape{0, i.Schema, i.ZeroThreshold, i.CustomValues, [2][]histogram.Span{i.NegativeSpans, i.PositiveSpans}}
	} else {
		s = shape{isFloat, f.Schema, f.ZeroThreshold, f.CustomValues, [2][]histogram.Span{f.NegativeSpans, f.PositiveSpans}}
	}
	if *h.hint() == histogram.GaugeType {
		s.flags |= isGauge
	}
	return s
}

func (s *shape) hasBoundsOf(o *shape) bool {
	return s.flags == o.flags && s.schema == o.schema && math.Float64bits(s.zeroThreshold) == math.Float64bits(o.zeroThreshold) &&
		downsample.Identical(s.customValues, o.customValues)
}

func (s *shape) hasSpansOf(o *shape) bool {
	return slices.Equal(s.spans[0], o.spans[0]) && slices.Equal(s.spans[1], o.spans[1])
}

// appendIndexes appends the index of each bucket in spans.
func appendIndexes(dst []int64, spans []histogram.Span) []int64 {
	var index int64
	for _, span := range spans {
		index += int64(span.Offset)
		for range span.Length {
			dst, index = append(dst, index), index+1
		}
	}
	return dst
}

// A ColumnEncoder holds the scratch space of encoding. The zero value is ready.
type ColumnEncoder struct {
	// indexes are those of a chunk's buckets, negative and positive.
	indexes, wider [2][]int64
	own, cells     []int64
	columns        []int
	sums           []float64
	chunk, part    []byte
}

// Append appends a column of hs, which must be valid where they are not zero.
func (c *ColumnEncoder) Append(dst []byte, hs []Histogram, e *codec.Encoder) []byte {
	for at, end := 0, 0; at < len(hs); {
		if hs[at].IsZero() {
			at++
			continue
		}
		n := c.gather(hs[at:])
		c.chunk = c.appendChunk(c.chunk[:0], hs[at:at+n], e)
		dst = codec.AppendBytes(binary.AppendUvarint(binary.AppendUvarint(dst, uint64(at-end)), uint64(n)), c.chunk)
		at, end = at+n, at+n
	}
	return dst
}

// gather sets the indexes of the chunk that hs begins with, and returns its length.
// A chunk ends early if its buckets keep moving, since each histogram is stored with all of them.
func (c *ColumnEncoder) gather(hs []Histogram) int {
	last := hs[0].shape()
	for sign, spans := range last.spans {
		c.indexes[sign] = appendIndexes(c.indexes[sign][:0], spans)
	}
	fewest, n := len(c.indexes[0])+len(c.indexes[1]), 1
	for ; n < min(len(hs), maxChunkLen) && !hs[n].IsZero(); n++ {
		s := hs[n].shape()
		if !s.hasBoundsOf(&last) {
			break
		}
		if s.hasSpansOf(&last) {
			continue
		}
		own := 0
		for sign, spans := range s.spans {
			both := appendIndexes(append(c.wider[sign][:0], c.indexes[sign]...), spans)
			own += len(both) - len(c.indexes[sign])
			slices.Sort(both)
			c.wider[sign] = slices.Compact(both)
		}
		if fewest = min(fewest, own); len(c.wider[0])+len(c.wider[1]) > 2*fewest+32 {
			break
		}
		c.indexes, c.wider, last = c.wider, c.indexes, s
	}
	return n
}

func (c *ColumnEncoder) appendChunk(dst []byte, hs []Histogram, e *codec.Encoder) []byte {
	s := hs[0].shape()
	dst = binary.AppendVarint(append(dst, s.flags), int64(s.schema))
	dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(s.zeroThreshold))
	dst = binary.AppendUvarint(dst, uint64(len(s.customValues)))
	for _, bound := range s.customValues {
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(bound))
	}
	for _, indexes := range c.indexes {
		dst = e.AppendInts(binary.AppendUvarint(dst, uint64(len(indexes))), indexes)
	}
	c.transpose(hs)
	c.part = e.AppendFloats(c.part[:0], c.sums)
	dst = codec.AppendBytes(dst, c.part)
	for column := range slices.Chunk(c.cells, len(hs)) {
		dst = e.AppendInts(dst, column)
	}
	return dst
}

// transpose lays the counts of hs out as columns, with those of float histograms as their bits.
func (c *ColumnEncoder) transpose(hs []Histogram) {
	n, negatives := len(hs), len(c.indexes[0])
	c.cells, c.sums = codec.Resize(c.cells, n*(firstBucketColumn+negatives+len(c.indexes[1]))), codec.Resize(c.sums, n)
	clear(c.cells)
	var last shape
	for i, h := range hs {
		if s := h.shape(); i == 0 || !s.hasSpansOf(&last) {
			last, c.columns = s, c.columns[:0]
			for sign, spans := range s.spans {
				c.own = appendIndexes(c.own[:0], spans)
				for _, index := range c.own {
					column, _ := slices.BinarySearch(c.indexes[sign], index)
					c.columns = append(c.columns, firstBucketColumn+sign*negatives+column)
				}
			}
		}
		cells, columns := c.cells[i:], c.columns
		if f := h.Float; f != nil {
			c.sums[i], cells[columnCount*n], cells[columnZero*n] = f.Sum, int64(math.Float64bits(f.Count)), int64(math.Float64bits(f.ZeroCount))
			for _, counts := range [...][]float64{f.NegativeBuckets, f.PositiveBuckets} {
				for j, count := range counts {
					cells[columns[j]*n] = int64(math.Float64bits(count))
				}
				columns = columns[len(counts):]
			}
			continue
		}
		c.sums[i], cells[columnCount*n], cells[columnZero*n] = h.Int.Sum, int64(h.Int.Count), int64(h.Int.ZeroCount)
		for _, steps := range [...][]int64{h.Int.NegativeBuckets, h.Int.PositiveBuckets} {
			var count int64
			for j, step := range steps {
				count += step
				cells[columns[j]*n] = count
			}
			columns = columns[len(steps):]
		}
	}
}

// DecodeHistograms fills s.H[run] from a column of s.Len() histograms. Those of a chunk share their spans.
func (s *Samples) DecodeHistograms(column []byte, run downsample.Run, d *codec.Decoder) error {
	s.H = codec.Resize(s.H, s.Len())
	clear(s.H)
	r := codec.NewReader(column)
	for end := 0; r.More() && end < int(run.Hi); {
		skipped, n, chunk := r.Uvarint(), r.Uvarint(), r.Bytes()
		if n > maxChunkLen || skipped > uint64(s.Len()) || end+int(skipped+n) > s.Len() {
			return codec.ErrCorrupt
		}
		start := end + int(skipped)
		end = start + int(n)
		// A histogram's hint depends on the one before.
		if lo, hi := max(start, int(run.Lo)-1), min(end, int(run.Hi)); lo < hi {
			if err := decodeChunk(s.H[lo:hi], lo-start, int(n), chunk, d); err != nil {
				return err
			}
		}
	}
	s.RenewHints(run)
	return r.Err()
}

// readShape also returns how many buckets there are of each sign.
func readShape(r *codec.Reader) (s shape, buckets [2]int) {
	// Whatever is counted takes a byte at least, further on.
	count := func() int { return int(min(r.Uvarint(), uint64(len(r.Rest())))) }
	s = shape{flags: r.Byte(), schema: int32(r.Varint()), zeroThreshold: math.Float64frombits(r.Uint64())}
	for range count() {
		s.customValues = append(s.customValues, math.Float64frombits(r.Uint64()))
	}
	for sign := range s.spans {
		indexes := make([]int64, count())
		r.Ints(indexes)
		var next int64
		for i, index := range indexes {
			if i == 0 || index != next {
				s.spans[sign] = append(s.spans[sign], histogram.Span{Offset: int32(index - next)})
			}
			s.spans[sign][len(s.spans[sign])-1].Length++
			next = index + 1
		}
		buckets[sign] = len(indexes)
	}
	return s, buckets
}

// decodeChunk fills dst with the histograms from the given one on, of the n in a chunk.
func decodeChunk(dst []Histogram, from, n int, chunk []byte, d *codec.Decoder) error {
	r := codec.NewReader(chunk)
	s, buckets := readShape(&r)
	var sums [maxChunkLen]float64
	if err := d.Floats(sums[:n], r.Bytes()); err != nil {
		return err
	}
	width := firstBucketColumn + buckets[0] + buckets[1]
	rows := make([]int64, len(dst)*width)
	var column [maxChunkLen]int64
	for j := range width {
		r.Ints(column[:n])
		for i, cell := range column[from:][:len(dst)] {
			rows[i*width+j] = cell
		}
	}
	hint, positives := histogram.UnknownCounterReset, firstBucketColumn+buckets[0]
	if s.flags&isGauge != 0 {
		hint = histogram.GaugeType
	}

	if s.flags&isFloat != 0 {
		for i := range dst {
			row := make([]float64, width)
			for j := range row {
				row[j] = math.Float64frombits(uint64(rows[i*width+j]))
			}
			dst[i].Float = &histogram.FloatHistogram{
				CounterResetHint: hint, Schema: s.schema, ZeroThreshold: s.zeroThreshold, CustomValues: s.customValues,
				Sum: sums[from+i], Count: row[columnCount], ZeroCount: row[columnZero],
				NegativeSpans: s.spans[0], NegativeBuckets: row[firstBucketColumn:positives:positives], PositiveSpans: s.spans[1], PositiveBuckets: row[positives:],
			}
		}
		return r.Err()
	}
	all := make([]histogram.Histogram, len(dst))
	for i := range all {
		h, row := &all[i], rows[i*width:][:width:width]
		h.CounterResetHint, h.Schema, h.ZeroThreshold, h.CustomValues = hint, s.schema, s.zeroThreshold, s.customValues
		h.Sum, h.Count, h.ZeroCount = sums[from+i], uint64(row[columnCount]), uint64(row[columnZero])
		h.NegativeSpans, h.NegativeBuckets = s.spans[0], toSteps(row[firstBucketColumn:positives:positives])
		h.PositiveSpans, h.PositiveBuckets = s.spans[1], toSteps(row[positives:])
		dst[i].Int = h
	}
	return r.Err()
}

// toSteps turns each count into its step from the one before.
func toSteps(counts []int64) []int64 {
	var last int64
	for i, count := range counts {
		counts[i], last = count-last, count
	}
	return counts
}
