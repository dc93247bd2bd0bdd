package promql

import (
	"slices"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// A histogramSum adds up rates of native histograms, at each step of a grid.
// Whatever the engine would remark on makes it unusual, and is left to the engine.
type histogramSum struct {
	steps              []*histogram.FloatHistogram
	hasFloats, unusual bool
}

// add returns how many bytes the sum has grown by.
func (s *histogramSum) add(series points, steps int) (grown int) {
	if s.hasFloats = s.hasFloats || series.hasFloats(); series.histograms == nil {
		return 0
	}
	if s.steps == nil {
		s.steps, grown = make([]*histogram.FloatHistogram, steps), 8*steps
	}
	for j, h := range series.histograms {
		if h != nil && !isAbsent(series.values[j]) {
			grown += s.addAt(series.from+j, h)
		}
	}
	return grown
}

func (s *histogramSum) addAt(step int, h *histogram.FloatHistogram) (grown int) {
	sum, before := s.steps[step], 0
	if sum == nil {
		sum = &histogram.FloatHistogram{CounterResetHint: histogram.GaugeType, Schema: h.Schema, ZeroThreshold: h.ZeroThreshold, CustomValues: h.CustomValues}
		s.steps[step] = sum
	} else {
		before = sum.Size()
	}
	switch {
	case h.CounterResetHint != histogram.GaugeType || sum.ZeroThreshold != h.ZeroThreshold || !downsample.Identical(sum.CustomValues, h.CustomValues):
		s.unusual = true
	case sum.Schema == h.Schema && len(h.NegativeBuckets) == 0 && stretchOver(sum, h.PositiveSpans):
		addWithin(sum, h)
	default:
		_, _, _, err := sum.Add(h)
		s.unusual = s.unusual || err != nil
	}
	return max(0, sum.Size()-before)
}

// maxStretch bounds the buckets of a sum that keeps the empty ones too.
const maxStretch = 512

// stretchOver gives a sum one span of positive buckets that covers spans, if it can.
func stretchOver(sum *histogram.FloatHistogram, spans []histogram.Span) bool {
	if len(sum.PositiveSpans) > 1 || len(spans) == 0 {
		return false
	}
	lo, hi := int(spans[0].Offset), 0
	for _, span := range spans {
		hi += int(span.Offset) + int(span.Length)
	}
	first := lo
	if len(sum.PositiveSpans) == 1 {
		first = int(sum.PositiveSpans[0].Offset)
	}
	lo, hi = min(lo, first), max(hi, first+len(sum.PositiveBuckets))
	if hi == lo || hi-lo > maxStretch {
		return false
	}
	if hi-lo > len(sum.PositiveBuckets) {
		wider := make([]float64, hi-lo)
		copy(wider[first-lo:], sum.PositiveBuckets)
		sum.PositiveSpans, sum.PositiveBuckets = []histogram.Span{{Offset: int32(lo), Length: uint32(hi - lo)}}, wider
	}
	return true
}

// addWithin adds h, whose buckets all lie in the sum's one span.
func addWithin(sum, h *histogram.FloatHistogram) {
	at, counts := -int(sum.PositiveSpans[0].Offset), h.PositiveBuckets
	for _, span := range h.PositiveSpans {
		at += int(span.Offset)
		into := sum.PositiveBuckets[at:][:span.Length]
		for i, count := range counts[:len(into)] {
			into[i] += count
		}
		at, counts = at+len(into), counts[len(into):]
	}
	sum.Count, sum.Sum, sum.ZeroCount = sum.Count+h.Count, sum.Sum+h.Sum, sum.ZeroCount+h.ZeroCount
}

func (s *histogramSum) merge(o *histogramSum) {
	s.hasFloats, s.unusual = s.hasFloats || o.hasFloats, s.unusual || o.unusual
	if s.steps == nil {
		s.steps = o.steps
		return
	}
	for step, h := range o.steps {
		if h != nil {
			s.addAt(step, h)
		}
	}
}

// finish gives the histograms to the points that the sum of their counts has.
func (s *histogramSum) finish(counts points) (points, error) {
	if s.steps == nil {
		return counts, nil
	}
	counts.histograms = s.steps[counts.from:counts.to()]
	overflows := func(h *histogram.FloatHistogram) bool { return h != nil && isInf(h.Sum) }
	if s.unusual || s.hasFloats || slices.ContainsFunc(counts.histograms, overflows) {
		return points{}, errDeclined
	}
	for _, h := range counts.histograms {
		if h != nil {
			h.Compact(0)
		}
	}
	return counts, nil
}
