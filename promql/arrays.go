package promql

import (
	"slices"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// An arrayFunc is a range function that no summary can answer. It gets the raw
// samples of a window, one at least, and must not change them.
type arrayFunc func(times []int64, values []float64, scratch *arrayScratch) float64

type arrayScratch struct{ values []float64 }

// arrayFunction returns nil for any other call.
func arrayFunction(e *parser.Call) arrayFunc {
	switch e.Func.Name {
	case "deriv":
		return slope
	case "quantile_over_time":
		if q, ok := validQuantile(e.Args[0]); ok {
			return func(_ []int64, values []float64, scratch *arrayScratch) float64 {
				scratch.values = append(scratch.values[:0], values...)
				return quantile(q, scratch.values)
			}
		}
	}
	return nil
}

// validQuantile accepts a constant that the engine would not warn about.
func validQuantile(expr parser.Expr) (float64, bool) {
	q, ok := constant(expr)
	return q, ok && 0 <= q && q <= 1
}

// eachWindow passes the raw samples, one at least, of each of a series' windows.
// It reads a few windows at a time, so that memory follows their length and not the query's.
func (s *scanner) eachWindow(series int, do func(step int, times []int64, values []float64)) error {
	if s.selection.Series[series].RolledThrough > s.extent().Lo {
		s.annotations.Add(view.ErrRawExpired)
	}
	life := s.selection.Span(series)
	for step := 0; step < s.grid.n; {
		first := s.at(step)
		if !first.Overlaps(life) {
			step++
			continue
		}
		batch := downsample.Span{Lo: first.Lo, Hi: min(downsample.Ceil(first.Hi+s.length, downsample.Day), s.extent().Hi)}
		samples, err := s.reader.Samples(series, batch)
		if err != nil {
			return err
		}
		if int64(samples.Len())*bytesPerPoint > s.engine.opts.MaxMemory {
			return outOfMemory(s.engine.opts.MaxMemory)
		}
		times, values := samples.T, samples.V
		if samples.MayBeStale {
			times, values = downsample.DropStale(times, values)
		}
		for lo, hi := 0, 0; step < s.grid.n && s.at(step).Hi <= batch.Hi; step++ {
			if lo, hi = downsample.Seek(times, lo, s.at(step).Lo), downsample.Seek(times, hi, s.at(step).Hi); lo < hi {
				do(step, times[lo:hi], values[lo:hi])
			}
			if hi-lo > 1000 && s.ctx.Err() != nil {
				return s.ctx.Err()
			}
		}
	}
	return nil
}

func (s *scanner) seriesOnArrays(series int) (points, error) {
	if s.selection.Series[series].Fold != nil {
		return points{}, nil
	}
	s.laid = codec.Resize(s.laid, s.grid.n)
	codec.Fill(s.laid, absent)
	err := s.eachWindow(series, func(step int, times []int64, values []float64) {
		s.laid[step] = s.onArrays(times, values, &s.arrays)
	})
	return points{values: s.laid}.trimmed(), err
}

// slope returns the slope, per second, of the least-squares line through samples.
func slope(times []int64, values []float64, _ *arrayScratch) float64 {
	if len(values) < 2 {
		return absent
	}
	if !slices.ContainsFunc(values[1:], func(v float64) bool { return v != values[0] }) && !isInf(values[0]) {
		return 0
	}
	var x, y, xy, xx exactSum
	for i, v := range values {
		t := seconds(times[i] - times[0])
		x.add(t)
		y.add(v)
		xy.add(float64(t * v))
		xx.add(float64(t * t))
	}
	n := float64(len(values))
	return (xy.total() - x.total()*y.total()/n) / (xx.total() - x.total()*x.total()/n)
}

// An exactSum is a sum with what rounding took from it.
type exactSum struct{ sum, lost float64 }

func (s *exactSum) add(v float64) {
	var lost float64
	s.sum, lost = downsample.AddExactly(s.sum, v)
	s.lost += lost
}

func (s *exactSum) total() float64 { return downsample.Total(s.sum, s.lost) }
