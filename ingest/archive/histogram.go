package archive

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

const (
	integerCounts = "integer"
	floatCounts   = "float"
)

var resetHints = []string{
	histogram.UnknownCounterReset: "unknown", histogram.CounterReset: "yes", histogram.NotCounterReset: "no", histogram.GaugeType: "gauge",
}

// A spelledHistogram has each bucket's own count, and spans as an offset and a length.
type spelledHistogram[Count uint64 | float] struct {
	Type           string     `json:"type"`
	Count          Count      `json:"count"`
	Sum            float      `json:"sum"`
	Schema         int32      `json:"schema"`
	ZeroThreshold  float      `json:"zeroThreshold"`
	ZeroCount      Count      `json:"zeroCount"`
	PositiveSpans  [][2]int32 `json:"positiveSpans,omitempty"`
	PositiveCounts []Count    `json:"positiveCounts,omitempty"`
	NegativeSpans  [][2]int32 `json:"negativeSpans,omitempty"`
	NegativeCounts []Count    `json:"negativeCounts,omitempty"`
	CustomValues   []float    `json:"customValues,omitempty"`
	ResetHint      string     `json:"resetHint"`
}

func convert[From, To any](list []From, to func(From) To) []To {
	if len(list) == 0 {
		return nil
	}
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = to(item)
	}
	return converted
}

func floats[To, From ~float64](list []From) []To {
	return convert(list, func(v From) To { return To(v) })
}

func spellSpans(spans []histogram.Span) [][2]int32 {
	return convert(spans, func(s histogram.Span) [2]int32 { return [2]int32{s.Offset, int32(s.Length)} })
}

func readSpans(spans [][2]int32) []histogram.Span {
	return convert(spans, func(s [2]int32) histogram.Span { return histogram.Span{Offset: s[0], Length: uint32(s[1])} })
}

func runningTotals(deltas []int64) []uint64 {
	var total uint64
	return convert(deltas, func(delta int64) uint64 {
		total += uint64(delta)
		return total
	})
}

func deltas(counts []uint64) []int64 {
	var previous uint64
	return convert(counts, func(count uint64) (delta int64) {
		delta, previous = int64(count-previous), count
		return delta
	})
}

// AppendHistogram appends a native histogram as a JSON object.
func AppendHistogram(dst []byte, either raw.Histogram) []byte {
	if h := either.Int; h != nil {
		return appendJSON(dst, spelledHistogram[uint64]{
			integerCounts, h.Count, float(h.Sum), h.Schema, float(h.ZeroThreshold), h.ZeroCount,
			spellSpans(h.PositiveSpans), runningTotals(h.PositiveBuckets), spellSpans(h.NegativeSpans), runningTotals(h.NegativeBuckets),
			floats[float](h.CustomValues), resetHints[h.CounterResetHint],
		})
	}
	h := either.Float
	return appendJSON(dst, spelledHistogram[float]{
		floatCounts, float(h.Count), float(h.Sum), h.Schema, float(h.ZeroThreshold), float(h.ZeroCount),
		spellSpans(h.PositiveSpans), floats[float](h.PositiveBuckets), spellSpans(h.NegativeSpans), floats[float](h.NegativeBuckets),
		floats[float](h.CustomValues), resetHints[h.CounterResetHint],
	})
}

func parseHistogram(text []byte) (raw.Histogram, error) {
	var head struct{ Type, ResetHint string }
	if err := json.Unmarshal(text, &head); err != nil {
		return raw.Histogram{}, err
	}
	hint := slices.Index(resetHints, head.ResetHint)
	switch {
	case hint < 0:
		return raw.Histogram{}, errors.New(`a histogram's resetHint is "unknown", "yes", "no" or "gauge"`)
	case head.Type == integerCounts:
		var h spelledHistogram[uint64]
		err := decodeJSON(text, &h)
		return raw.Histogram{Int: &histogram.Histogram{
			Count: h.Count, Sum: float64(h.Sum), Schema: h.Schema, ZeroThreshold: float64(h.ZeroThreshold), ZeroCount: h.ZeroCount,
			PositiveSpans: readSpans(h.PositiveSpans), PositiveBuckets: deltas(h.PositiveCounts),
			NegativeSpans: readSpans(h.NegativeSpans), NegativeBuckets: deltas(h.NegativeCounts),
			CustomValues: floats[float64](h.CustomValues), CounterResetHint: histogram.CounterResetHint(hint),
		}}, err
	case head.Type == floatCounts:
		var h spelledHistogram[float]
		err := decodeJSON(text, &h)
		return raw.Histogram{Float: &histogram.FloatHistogram{
			Count: float64(h.Count), Sum: float64(h.Sum), Schema: h.Schema, ZeroThreshold: float64(h.ZeroThreshold), ZeroCount: float64(h.ZeroCount),
			PositiveSpans: readSpans(h.PositiveSpans), PositiveBuckets: floats[float64](h.PositiveCounts),
			NegativeSpans: readSpans(h.NegativeSpans), NegativeBuckets: floats[float64](h.NegativeCounts),
			CustomValues: floats[float64](h.CustomValues), CounterResetHint: histogram.CounterResetHint(hint),
		}}, err
	}
	return raw.Histogram{}, errors.New(`a histogram's type is "integer" or "float"`)
}
