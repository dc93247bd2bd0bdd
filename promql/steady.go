package promql

import (
	"slices"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// In nearly every window a native histogram has had no reset and gained no bucket.
// Its rate is then one pass over the buckets of the first and the last sample.

// steadyScratch holds the histograms of one series' result.
type steadyScratch struct {
	// isReused is set if nothing keeps a result past the next series.
	isReused bool
	pointers []*histogram.FloatHistogram
	results  []histogram.FloatHistogram
}

// begin returns a place for each window's result.
func (s *steadyScratch) begin(windows int) []*histogram.FloatHistogram {
	if !s.isReused {
		s.pointers, s.results = nil, nil
	}
	s.pointers = codec.Resize(s.pointers, windows)
	clear(s.pointers)
	return s.pointers
}

// steadyRate returns the rate or increase in the kth window, whose samples are the run, or nil if that takes more.
func (s *scanner) steadyRate(k int, samples *raw.Samples, run downsample.Run) *histogram.FloatHistogram {
	l := &s.layout
	if !s.isCounterRate() || run.Hi-run.Lo < 2 || samples.T[run.Lo] != l.merged.FirstT[k] || samples.T[run.Hi-1] != l.merged.LastT[k] {
		return nil
	}
	for _, h := range samples.H[run.Lo+1 : run.Hi] {
		if h.Int == nil || h.Int.CounterResetHint != histogram.NotCounterReset {
			return nil
		}
	}
	first, last := samples.H[run.Lo].Int, samples.H[run.Hi-1].Int
	if first == nil || first.CounterResetHint == histogram.GaugeType || !raw.SameBuckets(first, last) {
		return nil
	}

	count := float64(last.Count) - float64(first.Count)
	factor := extrapolation{counter: true, perSecond: s.name == "rate"}.factor(l, k, float64(first.Count), count)
	s.steady.results = codec.Resize(s.steady.results, len(s.steady.pointers))
	h := &s.steady.results[k]
	h.CounterResetHint, h.Schema, h.ZeroThreshold, h.CustomValues = histogram.GaugeType, last.Schema, last.ZeroThreshold, last.CustomValues
	h.Count, h.Sum, h.ZeroCount = count*factor, (last.Sum-first.Sum)*factor, (float64(last.ZeroCount)-float64(first.ZeroCount))*factor
	// The engine marks a selector of which only counts and sums are wanted.
	if s.selector.SkipHistogramBuckets {
		return h
	}
	h.PositiveSpans, h.PositiveBuckets = last.PositiveSpans, rises(h.PositiveBuckets, first.PositiveBuckets, last.PositiveBuckets, factor)
	h.NegativeSpans, h.NegativeBuckets = last.NegativeSpans, rises(h.NegativeBuckets, first.NegativeBuckets, last.NegativeBuckets, factor)
	if !s.steady.isReused {
		h.PositiveSpans, h.NegativeSpans = slices.Clone(h.PositiveSpans), slices.Clone(h.NegativeSpans)
		h.Compact(0)
	}
	return h
}

// rises returns over dst how much each bucket has risen, times a factor. Buckets come as steps from the one before.
func rises(dst []float64, first, last []int64, factor float64) []float64 {
	dst, first = codec.Resize(dst, len(last)), first[:len(last)]
	var rise int64
	for i, step := range last {
		rise += step - first[i]
		dst[i] = float64(rise) * factor
	}
	return dst
}
