package promql

import (
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// The rows of a series of native histograms summarise their counts, which gives
// each window's times. The histograms themselves come thinned: in whole hours, only
// those that decide the increase. Prometheus's functions do the arithmetic on them.

// bytesPerHistogram is about the least memory of a histogram in both its forms.
const bytesPerHistogram = 512

// maxRawHistograms is the longest time over which all of a series' histograms are held at once.
// The engine reads a day at a time.
const maxRawHistograms = 8 * downsample.Day

// A histogramFunc gives the value of the kth window of s.layout, which holds the
// given samples. If it returns nil, the window keeps the float that it sets.
type histogramFunc func(s *scanner, k int, samples upstream.Series, float *float64) *histogram.FloatHistogram

// finishHistograms replaces the values of the windows that hold histograms.
func (s *scanner) finishHistograms(series int, f *function, out []float64) ([]*histogram.FloatHistogram, error) {
	l := &s.layout
	thinned, err := s.reader.Thinned(series, l.windows.plan)
	if err != nil {
		return nil, err
	}
	if int64(len(thinned.H))*bytesPerHistogram > s.engine.opts.MaxMemory {
		return nil, outOfMemory(s.engine.opts.MaxMemory)
	}
	histograms := s.steady.begin(len(out))
	var all *enginePoints
	var run downsample.Run
	size := 0
	for k := range out {
		if k%64 == 0 && s.ctx.Err() != nil {
			return nil, s.ctx.Err()
		}
		run.Lo = int32(downsample.Seek(thinned.T, int(run.Lo), l.merged.FirstT[k]-1))
		run.Hi = int32(downsample.Seek(thinned.T, int(run.Lo), l.merged.LastT[k]))
		if isAbsent(out[k]) || len(thinned.H) == 0 {
			continue
		}
		if histograms[k] = s.steadyRate(k, thinned, run); histograms[k] == nil {
			if all == nil {
				all = newEnginePoints(thinned, s.selection.Labels(series, nil, &s.builder))
			}
			if samples := all.within(run); len(samples.Histograms) > 0 {
				histograms[k] = f.histogram(s, k, samples, &out[k])
			}
			if err := s.ctx.Err(); err != nil {
				return nil, err
			}
		}
		if histograms[k] != nil && !s.steady.isReused {
			size += histograms[k].Size()
		}
	}
	return histograms, s.reserve(size)
}

// enginePoints are a series' samples as Prometheus's functions take them.
type enginePoints struct {
	upstream.Series
	// stored has the histograms, which are converted when first needed.
	stored []raw.Histogram
	// histogramsBefore[i] and floatsBefore[i] count the points made of the first i samples.
	histogramsBefore, floatsBefore []int
}

func newEnginePoints(samples *raw.Samples, ls labels.Labels) *enginePoints {
	p := &enginePoints{Series: upstream.Series{Metric: ls}, histogramsBefore: make([]int, samples.Len()+1), floatsBefore: make([]int, samples.Len()+1)}
	for i, t := range samples.T {
		switch {
		case !samples.H[i].IsZero():
			p.Histograms, p.stored = append(p.Histograms, upstream.HPoint{T: t}), append(p.stored, samples.H[i])
		case !isAbsent(samples.V[i]):
			p.Floats = append(p.Floats, upstream.FPoint{T: t, F: samples.V[i]})
		}
		p.histogramsBefore[i+1], p.floatsBefore[i+1] = len(p.Histograms), len(p.Floats)
	}
	return p
}

func (p *enginePoints) within(run downsample.Run) upstream.Series {
	lo, hi := p.histogramsBefore[run.Lo], p.histogramsBefore[run.Hi]
	for i := lo; i < hi; i++ {
		if p.Histograms[i].H == nil {
			p.Histograms[i].H = p.stored[i].ToFloat(nil)
		}
	}
	return upstream.Series{Metric: p.Metric, Floats: p.Floats[p.floatsBefore[run.Lo]:p.floatsBefore[run.Hi]], Histograms: p.Histograms[lo:hi]}
}

func firstHistogram(s *scanner, k int, samples upstream.Series, _ *float64) *histogram.FloatHistogram {
	return histogramAt(samples.Histograms[0], s.layout.merged.FirstT[k])
}

func lastHistogram(s *scanner, k int, samples upstream.Series, _ *float64) *histogram.FloatHistogram {
	return histogramAt(samples.Histograms[len(samples.Histograms)-1], s.layout.merged.LastT[k])
}

func histogramAt(point upstream.HPoint, t int64) *histogram.FloatHistogram {
	if point.T != t {
		return nil
	}
	return point.H.Copy()
}

// callOver calls one of Prometheus's functions with a window that is exactly the given span.
func (s *scanner) callOver(name string, samples upstream.Series, span downsample.Span, float *float64) *histogram.FloatHistogram {
	args := parser.Expressions{&parser.MatrixSelector{
		VectorSelector: &parser.VectorSelector{PosRange: s.position},
		Range:          time.Duration(span.Hi-span.Lo) * time.Millisecond,
		EndPos:         s.position.End,
	}}
	result, annotations := upstream.FunctionCalls[name](nil, upstream.Matrix{samples}, args, &upstream.EvalNodeHelper{Ts: span.Hi})
	s.annotations.Merge(annotations)
	if len(result) == 0 {
		*float = absent
		return nil
	}
	*float = result[0].F
	return result[0].H
}

// rawHistograms leaves a window to Prometheus's function, if its samples are all there.
func rawHistograms(s *scanner, k int, samples upstream.Series, float *float64) *histogram.FloatHistogram {
	if int(s.layout.steps[k]) < s.layout.windows.hourly {
		s.annotations.Add(view.ErrRawExpired)
		*float = absent
		return nil
	}
	return s.callOver(s.name, samples, s.layout.spans[k], float)
}

// change returns the change between a span's first and last sample, with no extrapolation.
func (s *scanner) change(counter bool, samples upstream.Series, span downsample.Span, float *float64) *histogram.FloatHistogram {
	if first, last := samples.Histograms[0], samples.Histograms[len(samples.Histograms)-1]; first.T != span.Lo || last.T != span.Hi {
		// The floats at its edge may have left nothing but a rollup.
		samples.Floats = []upstream.FPoint{{T: span.Lo}}
	}
	if counter {
		return s.callOver("increase", samples, span, float)
	}
	return s.callOver("delta", samples, span, float)
}

func (e extrapolation) histogram(s *scanner, k int, samples upstream.Series, float *float64) *histogram.FloatHistogram {
	l := &s.layout
	change := s.change(e.counter, samples, downsample.Span{Lo: l.merged.FirstT[k], Hi: l.merged.LastT[k]}, float)
	if change == nil {
		return nil
	}
	return change.Mul(e.factor(l, k, samples.Histograms[0].H.Count, change.Count))
}

// factor is what the change of a histogram in window k is multiplied by, given its first count and the change of that.
func (e extrapolation) factor(l *layout, k int, first, change float64) float64 {
	factor := l.stretches[k].factor
	if e.counter {
		factor = l.stretches[k].counterFactor(first, change)
	}
	if !e.perSecond {
		factor *= l.scale(k)
	}
	return factor
}

func (i instant) histogram(s *scanner, k int, samples upstream.Series, float *float64) *histogram.FloatHistogram {
	row := s.layout.runs[k].Hi - 1
	last := downsample.Span{Lo: s.rows.Starts()[row], Hi: s.rows.LastT[row]}
	if last.Empty() {
		return s.callOver(s.name, samples, s.layout.spans[k], float)
	}
	for len(samples.Histograms) > 1 && samples.Histograms[0].T < last.Lo {
		samples.Histograms = samples.Histograms[1:]
	}
	change := s.change(i.counter, samples, last, float)
	switch {
	case change == nil:
		return nil
	case i.counter:
		return change.Div(seconds(last.Hi - last.Lo))
	}
	return change.Div(s.rows.Values[downsample.Count][row] - 1)
}
