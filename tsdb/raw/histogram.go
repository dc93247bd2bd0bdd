package raw

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// A Histogram is a native histogram with either integer or float counts.
type Histogram struct {
	Int   *histogram.Histogram
	Float *histogram.FloatHistogram
}

// IsZero reports whether there is no histogram.
func (h Histogram) IsZero() bool { return h.Int == nil && h.Float == nil }

// ToFloat returns a copy with float counts, made in dst if that is not nil.
func (h Histogram) ToFloat(dst *histogram.FloatHistogram) *histogram.FloatHistogram {
	switch {
	case h.Int != nil:
		return h.Int.ToFloat(dst)
	case dst == nil:
		return h.Float.Copy()
	}
	h.Float.CopyTo(dst)
	return dst
}

// Value returns the float that stands for h: its count, or a stale marker.
func (h Histogram) Value() float64 {
	var count, sum float64
	if h.Int != nil {
		count, sum = float64(h.Int.Count), h.Int.Sum
	} else {
		count, sum = h.Float.Count, h.Float.Sum
	}
	if value.IsStaleNaN(sum) {
		return sum
	}
	return count
}

// Validate reports what is wrong with h.
func (h Histogram) Validate() error {
	if h.Int != nil {
		return h.Int.Validate()
	}
	return h.Float.Validate()
}

// Marshal returns the form in which the log and the head keep h.
func (h Histogram) Marshal() ([]byte, error) {
	var message prompb.Histogram
	if h.Int != nil {
		message = prompb.FromIntHistogram(0, h.Int)
	} else {
		message = prompb.FromFloatHistogram(0, h.Float)
	}
	// The message leaves out a sum of -0, so the sum's bits follow it.
	data, err := message.Marshal()
	return binary.LittleEndian.AppendUint64(data, math.Float64bits(message.Sum)), err
}

// UnmarshalHistogram undoes Marshal.
func UnmarshalHistogram(data []byte) (Histogram, error) {
	var message prompb.Histogram
	end := len(data) - 8
	if end < 0 || message.Unmarshal(data[:end]) != nil {
		return Histogram{}, fmt.Errorf("histogram: %w", codec.ErrCorrupt)
	}
	message.Sum = math.Float64frombits(binary.LittleEndian.Uint64(data[end:]))
	if message.IsFloatHistogram() {
		return Histogram{Float: message.ToFloatHistogram()}, nil
	}
	return Histogram{Int: message.ToIntHistogram()}, nil
}

// RenewHints gives the histograms of a run the counter-reset hints that Prometheus would read
// back. A hint speaks of the sample before, so it goes out of date when samples move.
func (s *Samples) RenewHints(run downsample.Run) {
	var judge breakJudge
	for i := int(run.Lo); i < min(int(run.Hi), len(s.H)); i++ {
		h := s.H[i]
		if h.IsZero() || *h.hint() == histogram.GaugeType {
			continue
		}
		if *h.hint() == histogram.NotCounterReset {
			*h.hint() = histogram.UnknownCounterReset
		}
		if i == 0 || judge.isBreak(s.H[i-1], h) {
			*h.hint() = histogram.UnknownCounterReset
		} else {
			*h.hint() = histogram.NotCounterReset
		}
	}
}

func (h Histogram) hint() *histogram.CounterResetHint {
	if h.Int != nil {
		return &h.Int.CounterResetHint
	}
	return &h.Float.CounterResetHint
}

// AppendThinned appends the samples of src that decide each hour's increase: its
// first and last, and those on both sides of a reset or a change of type.
func (s *Samples) AppendThinned(src *Samples) {
	var judge breakJudge
	kept, last := -1, -1
	keep := func(i int) {
		if i > kept {
			s.Append(src, downsample.Run{Lo: int32(i), Hi: int32(i + 1)})
			kept = i
		}
	}
	for i, t := range src.T {
		if value.IsStaleNaN(src.V[i]) {
			continue
		}
		if last < 0 || downsample.Ceil(t, downsample.Hour) != downsample.Ceil(src.T[last], downsample.Hour) || len(src.H) > 0 && judge.isBreak(src.H[last], src.H[i]) {
			keep(last)
			keep(i)
		}
		last = i
	}
	keep(last)
}

// A breakJudge holds the space in which histograms are compared.
type breakJudge struct{ a, b *histogram.FloatHistogram }

// isBreak reports whether b is a reset after a, or of another type.
func (j *breakJudge) isBreak(a, b Histogram) bool {
	switch {
	case a.IsZero() || b.IsZero():
		return a.IsZero() != b.IsZero()
	case (*a.hint() == histogram.GaugeType) != (*b.hint() == histogram.GaugeType):
		return true
	case a.Int != nil && b.Int != nil && b.Int.CounterResetHint != histogram.CounterReset && onlyRises(a.Int, b.Int):
		return false
	}
	j.a, j.b = a.ToFloat(j.a), b.ToFloat(j.b)
	// Prometheus's rate takes a gauge's fall for a reset too.
	return j.a.Schema != j.b.Schema || j.b.DetectReset(j.a)
}

// SameBuckets reports whether two histograms have buckets with the same bounds.
func SameBuckets(a, b *histogram.Histogram) bool {
	return a.Schema == b.Schema && a.ZeroThreshold == b.ZeroThreshold && downsample.Identical(a.CustomValues, b.CustomValues) &&
		slices.Equal(a.PositiveSpans, b.PositiveSpans) && slices.Equal(a.NegativeSpans, b.NegativeSpans)
}

// onlyRises reports whether b has the buckets of a, and no less in any.
func onlyRises(a, b *histogram.Histogram) bool {
	noneFalls := func(a, b []int64) bool {
		var rise, signs int64
		for i, step := range b {
			rise += step - a[i]
			signs |= rise
		}
		return signs >= 0
	}
	return SameBuckets(a, b) && b.Count >= a.Count && b.ZeroCount >= a.ZeroCount &&
		noneFalls(a.PositiveBuckets, b.PositiveBuckets) && noneFalls(a.NegativeBuckets, b.NegativeBuckets)
}
