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
	sum := s.steps[step]
	switch {
	case h.CounterResetHint != histogram.GaugeType:
		s.unusual = true
	case sum == nil:
		s.steps[step] = h.Copy()
		return h.Size()
	case sum.ZeroThreshold != h.ZeroThreshold || !downsample.Identical(sum.CustomValues, h.CustomValues):
		s.unusual = true
	case sum.Schema == h.Schema && addWithin(sum, h):
	default:
		before := sum.Size()
		_, _, _, err := sum.Add(h)
		s.unusual = s.unusual || err != nil
		return max(0, sum.Size()-before)
	}
	return 0
}

// addWithin adds h if its buckets are all positive and lie in one span of the sum's, as they soon do.
func addWithin(sum, h *histogram.FloatHistogram) bool {
	if len(h.NegativeBuckets) > 0 || len(sum.PositiveSpans) != 1 || len(h.PositiveSpans) == 0 {
		return false
	}
	at := -int(sum.PositiveSpans[0].Offset)
	end := at
	for _, span := range h.PositiveSpans {
		end += int(span.Offset) + int(span.Length)
	}
	if at+int(h.PositiveSpans[0].Offset) < 0 || end > len(sum.PositiveBuckets) {
		return false
	}
	counts := h.PositiveBuckets
	for _, span := range h.PositiveSpans {
		at += int(span.Offset)
		into := sum.PositiveBuckets[at:][:span.Length]
		for i, count := range counts[:len(into)] {
			into[i] += count
		}
		at, counts = at+len(into), counts[len(into):]
	}
	sum.Count, sum.Sum, sum.ZeroCount = sum.Count+h.Count, sum.Sum+h.Sum, sum.ZeroCount+h.ZeroCount
	return true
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
