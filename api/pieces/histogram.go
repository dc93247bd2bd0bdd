package pieces

import (
	"slices"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// EncodeHistogram returns the message of a histogram, without its time.
func EncodeHistogram(either raw.Histogram) *rollcallv1.Histogram {
	if h := either.Int; h != nil {
		return &rollcallv1.Histogram{
			Count: &rollcallv1.Histogram_CountInt{CountInt: h.Count}, ZeroCount: &rollcallv1.Histogram_ZeroCountInt{ZeroCountInt: h.ZeroCount},
			Sum: h.Sum, Schema: h.Schema, ZeroThreshold: h.ZeroThreshold, ResetHint: rollcallv1.ResetHint(h.CounterResetHint),
			PositiveSpans: encodeSpans(h.PositiveSpans), PositiveDeltas: slices.Clone(h.PositiveBuckets),
			NegativeSpans: encodeSpans(h.NegativeSpans), NegativeDeltas: slices.Clone(h.NegativeBuckets), CustomValues: slices.Clone(h.CustomValues),
		}
	}
	if h := either.Float; h != nil {
		return &rollcallv1.Histogram{
			Count: &rollcallv1.Histogram_CountFloat{CountFloat: h.Count}, ZeroCount: &rollcallv1.Histogram_ZeroCountFloat{ZeroCountFloat: h.ZeroCount},
			Sum: h.Sum, Schema: h.Schema, ZeroThreshold: h.ZeroThreshold, ResetHint: rollcallv1.ResetHint(h.CounterResetHint),
			PositiveSpans: encodeSpans(h.PositiveSpans), PositiveCounts: slices.Clone(h.PositiveBuckets),
			NegativeSpans: encodeSpans(h.NegativeSpans), NegativeCounts: slices.Clone(h.NegativeBuckets), CustomValues: slices.Clone(h.CustomValues),
		}
	}
	return &rollcallv1.Histogram{}
}

func decodeHistogram(m *rollcallv1.Histogram) raw.Histogram {
	hint := histogram.CounterResetHint(m.ResetHint)
	switch count := m.Count.(type) {
	case *rollcallv1.Histogram_CountInt:
		return raw.Histogram{Int: &histogram.Histogram{
			Count: count.CountInt, ZeroCount: m.GetZeroCountInt(), Sum: m.Sum, Schema: m.Schema, ZeroThreshold: m.ZeroThreshold, CounterResetHint: hint,
			PositiveSpans: decodeSpans(m.PositiveSpans), PositiveBuckets: m.PositiveDeltas,
			NegativeSpans: decodeSpans(m.NegativeSpans), NegativeBuckets: m.NegativeDeltas, CustomValues: m.CustomValues,
		}}
	case *rollcallv1.Histogram_CountFloat:
		return raw.Histogram{Float: &histogram.FloatHistogram{
			Count: count.CountFloat, ZeroCount: m.GetZeroCountFloat(), Sum: m.Sum, Schema: m.Schema, ZeroThreshold: m.ZeroThreshold, CounterResetHint: hint,
			PositiveSpans: decodeSpans(m.PositiveSpans), PositiveBuckets: m.PositiveCounts,
			NegativeSpans: decodeSpans(m.NegativeSpans), NegativeBuckets: m.NegativeCounts, CustomValues: m.CustomValues,
		}}
	}
	return raw.Histogram{}
}

func encodeSpans(spans []histogram.Span) (encoded []*rollcallv1.BucketSpan) {
	for _, s := range spans {
		encoded = append(encoded, &rollcallv1.BucketSpan{Offset: s.Offset, Length: s.Length})
	}
	return encoded
}

func decodeSpans(encoded []*rollcallv1.BucketSpan) (spans []histogram.Span) {
	for _, s := range encoded {
		spans = append(spans, histogram.Span{Offset: s.Offset, Length: s.Length})
	}
	return spans
}
