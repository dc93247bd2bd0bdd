package load

import (
	"context"
	"encoding/binary"
	"math"
)

// The tags of a native histogram in remote write 1.0.
const (
	tagHistogram      = 4<<3 | 2
	tagHistogramCount = 1 << 3
	tagHistogramSum   = 3<<3 | 1
	tagSchema         = 4 << 3
	tagZeroCount      = 6 << 3
	tagSpan           = 11<<3 | 2
	tagSpanOffset     = 1 << 3
	tagSpanLength     = 2 << 3
	tagDeltas         = 12<<3 | 2
	tagHistogramTime  = 15 << 3
)

// Histogram is a native histogram of positive observations.
type Histogram struct {
	Schema int
	Sum    float64
	// Counts are whole numbers, for the buckets from the index First on.
	First  int
	Counts []float64
}

// AddHistogram queues a sample. Empty buckets are left out, as clients do.
func (w *Writer) AddHistogram(ctx context.Context, labels Labels, millis int64, h Histogram) {
	fields, deltas := make([]byte, 0, 512), make([]byte, 0, 256)
	var total, previous int64
	for at, spanEnd := 0, -h.First; at < len(h.Counts); at++ {
		start := at
		for ; at < len(h.Counts) && h.Counts[at] > 0; at++ {
			count := int64(h.Counts[at])
			deltas, total, previous = binary.AppendVarint(deltas, count-previous), total+count, count
		}
		if at > start {
			span := binary.AppendVarint([]byte{tagSpanOffset}, int64(start-spanEnd))
			span = binary.AppendUvarint(append(span, tagSpanLength), uint64(at-start))
			fields, spanEnd = append(appendHeader(fields, tagSpan, len(span)), span...), at
		}
	}
	fields = append(appendHeader(fields, tagDeltas, len(deltas)), deltas...)
	fields = binary.AppendUvarint(append(fields, tagHistogramTime), uint64(millis))

	head := binary.AppendUvarint(append(make([]byte, 0, 32), tagHistogramCount), uint64(total))
	head = binary.LittleEndian.AppendUint64(append(head, tagHistogramSum), math.Float64bits(h.Sum))
	head = append(binary.AppendVarint(append(head, tagSchema), int64(h.Schema)), tagZeroCount, 0)

	size := len(head) + len(fields)
	w.message = append(appendHeader(w.message, tagSeries, len(labels)+fieldSize(size)), labels...)
	w.message = append(append(appendHeader(w.message, tagHistogram, size), head...), fields...)
	w.queued(ctx, 1)
}
