package promql

import (
	"slices"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// An arrayFunc is a range function that no summary can answer. It gets the raw
// samples of the window of the step at now, one at least, and must not change them.
type arrayFunc func(now int64, times []int64, values []float64, scratch *arrayScratch) float64

type arrayScratch struct{ values []float64 }

// arrayFunction returns nil for any other call.
func arrayFunction(e *parser.Call) arrayFunc {
	switch e.Func.Name {
	case "deriv":
		return func(_ int64, times []int64, values []float64, _ *arrayScratch) float64 {
			slope, _ := regression(times[0], times, values)
			return slope
		}
	case "predict_linear":
		if ahead, ok := constant(e.Args[1]); ok {
			return func(now int64, times []int64, values []float64, _ *arrayScratch) float64 {
				slope, level := regression(now, times, values)
				if isAbsent(slope) {
					return absent
				}
				return float64(slope*ahead) + level
			}
		}
	case "quantile_over_time":
		if q, ok := validQuantile(e.Args[0]); ok {
			return func(_ int64, _ []int64, values []float64, scratch *arrayScratch) float64 {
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

// A windowFunc takes the samples of a step's window.
type windowFunc func(step int, times []int64, values []float64)

// eachWindow passes the raw samples, one at least, of each of a series' windows.
// It reads a few windows at a time, so that memory follows their length and not the query's.
func (s *scanner) eachWindow(series int, do windowFunc) error {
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
		if step, err = s.eachWindowUntil(step, batch.Hi, times, values, do); err != nil {
			return err
		}
	}
	return nil
}

// eachWindowUntil passes the windows from a step on that end by a time, and returns the next step.
func (s *scanner) eachWindowUntil(step int, until int64, times []int64, values []float64, do windowFunc) (int, error) {
	for lo, hi := 0, 0; step < s.grid.n && s.at(step).Hi <= until; step++ {
		if lo, hi = downsample.Seek(times, lo, s.at(step).Lo), downsample.Seek(times, hi, s.at(step).Hi); lo < hi {
			do(step, times[lo:hi], values[lo:hi])
		}
		if hi-lo > 1000 && s.ctx.Err() != nil {
			return step, s.ctx.Err()
		}
	}
	return step, nil
}

func (s *scanner) seriesOnArrays(series int) (points, error) {
	if s.selection.Series[series].Fold != nil {
		return points{}, nil
	}
	err := s.eachWindow(series, s.layArrays())
	return points{values: s.laid}.trimmed(), err
}

// layArrays empties s.laid, and returns what fills it with the values of the scan's arrayFunc.
func (s *scanner) layArrays() windowFunc {
	s.laid = codec.Resize(s.laid, s.grid.n)
	codec.Fill(s.laid, absent)
	return func(step int, times []int64, values []float64) {
		s.laid[step] = s.onArrays(s.grid.at(step), times, values, &s.arrays)
	}
}

// regression returns the least-squares line through samples: its slope per second, and its level at a time.
func regression(at int64, times []int64, values []float64) (slope, level float64) {
	if len(values) < 2 {
		return absent, absent
	}
	if !slices.ContainsFunc(values[1:], func(v float64) bool { return v != values[0] }) && !isInf(values[0]) {
		return 0, values[0]
	}
	var x, y, xy, xx exactSum
	for i, v := range values {
		t := seconds(times[i] - at)
		x.add(t)
		y.add(v)
		xy.add(float64(t * v))
		xx.add(float64(t * t))
	}
	n := float64(len(values))
	slope = (xy.total() - x.total()*y.total()/n) / (xx.total() - x.total()*x.total()/n)
	return slope, y.total()/n - slope*x.total()/n
}

// An exactSum is a sum with what rounding took from it.
type exactSum struct{ sum, lost float64 }

func (s *exactSum) add(v float64) {
	var lost float64
	s.sum, lost = downsample.AddExactly(s.sum, v)
	s.lost += lost
}

func (s *exactSum) total() float64 { return downsample.Total(s.sum, s.lost) }
