package export

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

// appendFloat spells each of the 2^64 floats in JSON, and no two alike.
func appendFloat(dst []byte, v float64) []byte {
	switch bits := math.Float64bits(v); {
	case bits == 1<<63:
		return append(dst, "-0.0"...) // many readers take -0 for an integer, and lose its sign
	case bits == value.StaleNaN:
		return append(dst, `"stale"`...)
	case bits == value.NormalNaN:
		return append(dst, `"NaN"`...)
	case math.IsNaN(v):
		return fmt.Appendf(dst, `"NaN:%016x"`, bits)
	case math.IsInf(v, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(v, -1):
		return append(dst, `"-Infinity"`...)
	}
	return safetext.AppendNumber(dst, v)
}

func appendInt(dst []byte, n int64) []byte   { return strconv.AppendInt(dst, n, 10) }
func appendUint(dst []byte, n uint64) []byte { return strconv.AppendUint(dst, n, 10) }
func appendText(dst, text []byte) []byte     { return append(dst, text...) }

func appendSpan(dst []byte, s histogram.Span) []byte {
	dst = appendInt(append(dst, '['), int64(s.Offset))
	return append(appendInt(append(dst, ','), int64(s.Length)), ']')
}

// appendList appends a further field to an object, unless the list is empty.
func appendList[T any](dst []byte, name string, items []T, appendItem func([]byte, T) []byte) []byte {
	if len(items) == 0 {
		return dst
	}
	dst = append(append(append(dst, `,"`...), name...), `":[`...)
	for _, item := range items {
		dst = append(appendItem(dst, item), ',')
	}
	dst[len(dst)-1] = ']'
	return dst
}

func appendLabels(dst []byte, ls labels.Labels) []byte {
	text, _ := json.Marshal(ls.Map()) // strings always can be
	return append(dst, safetext.Lines(string(text))...)
}

var resetHints = [...]string{
	histogram.UnknownCounterReset: "unknown", histogram.CounterReset: "yes", histogram.NotCounterReset: "no", histogram.GaugeType: "gauge",
}

// spelledHistogram is what histograms of integers and of floats have in common.
type spelledHistogram[Count uint64 | float64] struct {
	countType                    string
	hint                         histogram.CounterResetHint
	schema                       int32
	count, zeroCount             Count
	sum, zeroThreshold           float64
	positiveSpans, negativeSpans []histogram.Span
	positive, negative           []Count
	customValues                 []float64
}

func intHistogramJSON(h *histogram.Histogram) []byte {
	return spelledHistogram[uint64]{
		"integer", h.CounterResetHint, h.Schema, h.Count, h.ZeroCount, h.Sum, h.ZeroThreshold,
		h.PositiveSpans, h.NegativeSpans, runningTotals(h.PositiveBuckets), runningTotals(h.NegativeBuckets), h.CustomValues,
	}.json(appendUint)
}

func floatHistogramJSON(h *histogram.FloatHistogram) []byte {
	return spelledHistogram[float64]{
		"float", h.CounterResetHint, h.Schema, h.Count, h.ZeroCount, h.Sum, h.ZeroThreshold,
		h.PositiveSpans, h.NegativeSpans, h.PositiveBuckets, h.NegativeBuckets, h.CustomValues,
	}.json(appendFloat)
}

func runningTotals(deltas []int64) []uint64 {
	counts := make([]uint64, len(deltas))
	var total int64
	for i, delta := range deltas {
		total += delta
		counts[i] = uint64(total)
	}
	return counts
}

func (h spelledHistogram[Count]) json(appendCount func([]byte, Count) []byte) []byte {
	dst := make([]byte, 0, 256+8*(len(h.positive)+len(h.negative)+len(h.customValues)))
	dst = append(append(dst, `{"type":"`...), h.countType...)
	dst = appendCount(append(dst, `","count":`...), h.count)
	dst = appendFloat(append(dst, `,"sum":`...), h.sum)
	dst = appendInt(append(dst, `,"schema":`...), int64(h.schema))
	dst = appendFloat(append(dst, `,"zeroThreshold":`...), h.zeroThreshold)
	dst = appendCount(append(dst, `,"zeroCount":`...), h.zeroCount)
	dst = appendList(dst, "positiveSpans", h.positiveSpans, appendSpan)
	dst = appendList(dst, "positiveCounts", h.positive, appendCount)
	dst = appendList(dst, "negativeSpans", h.negativeSpans, appendSpan)
	dst = appendList(dst, "negativeCounts", h.negative, appendCount)
	dst = appendList(dst, "customValues", h.customValues, appendFloat)
	return append(append(append(dst, `,"resetHint":"`...), resetHints[h.hint]...), `"}`...)
}
