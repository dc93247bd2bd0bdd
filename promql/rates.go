package promql

import (
	"math"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// An extrapolation is rate, increase or delta: the change between a window's
// first and last sample, stretched towards the window's edges.
type extrapolation struct{ counter, perSecond bool }

func (e extrapolation) function() *function {
	demand := needing(downsample.Count, downsample.First, downsample.Last)
	if e.counter {
		demand.Need |= downsample.Needing(downsample.Dropped)
	}
	return &function{Demand: demand, finish: e.finish, histogram: e.histogram, scales: !e.perSecond, needsTwo: true, readsStarts: e.counter}
}

// A stretch is all of an extrapolation that depends on times alone, in seconds.
type stretch struct {
	// factor is what a change is multiplied by, or 0 for a single sample.
	factor float64
	// A counter that starts below about this share of its change would be stretched to below zero.
	// It is NaN for a single sample.
	nearZero float64

	sampled, before, after, per float64
}

// A fit is how a window's samples lie in it, in milliseconds.
type fit struct {
	before, sampled, after int64
	count                  float64
}

func (e extrapolation) stretches(l *layout) []stretch {
	if len(l.stretches) > 0 {
		return l.stretches
	}
	l.stretches = codec.Resize(l.stretches, len(l.spans))
	firsts, lasts, counts := l.merged.FirstT, l.merged.LastT, l.merged.Values[downsample.Count]
	// Steady scrapes give one window after another the same fit.
	var known fit
	var s stretch
	for k, span := range l.spans {
		if f := (fit{firsts[k] - span.Lo, lasts[k] - firsts[k], span.Hi - lasts[k], counts[k]}); f != known {
			known, s = f, e.stretch(f)
		}
		l.stretches[k] = s
	}
	return l.stretches
}

func (e extrapolation) stretch(f fit) stretch {
	if f.count < 2 {
		return stretch{nearZero: math.NaN()}
	}
	s := stretch{sampled: seconds(f.sampled), before: seconds(f.before), after: seconds(f.after), per: 1}
	// A series that seems to start or end inside the window is stretched by only half an interval.
	interval := s.sampled / (f.count - 1)
	if s.before >= interval*1.1 {
		s.before = interval / 2
	}
	if s.after >= interval*1.1 {
		s.after = interval / 2
	}
	if e.perSecond {
		s.per = (time.Duration(f.before+f.sampled+f.after) * time.Millisecond).Seconds()
	}
	s.factor, s.nearZero = s.factorFrom(s.before), s.before/s.sampled*(1+1e-9)
	return s
}

func (s *stretch) factorFrom(before float64) float64 {
	return (s.sampled + before + s.after) / s.sampled / s.per
}

// counterFactor is factor for a counter, which is never stretched to below zero.
func (s *stretch) counterFactor(first, change float64) float64 {
	if change > 0 && first >= 0 {
		if toZero := s.sampled * (first / change); toZero < s.before {
			return s.factorFrom(toZero)
		}
	}
	return s.factor
}

// finish takes each window's first and last value straight from its rows, which is all that merging them would do.
func (e extrapolation) finish(s *scanner, out []float64) {
	runs, stretches := s.layout.runs[:len(out)], e.stretches(&s.layout)
	firsts, lasts := s.rows.Column(downsample.First), s.rows.Column(downsample.Last)
	var dropped []float64
	if e.counter && s.rows.MayDrop(downsample.Run{Lo: runs[0].Lo, Hi: runs[len(runs)-1].Hi}) {
		s.merged.Reset()
		s.mergeInto(&s.merged, 1<<downsample.Dropped)
		dropped = s.merged.Values[downsample.Dropped]
	}
	for k := 0; k < len(out); k++ {
		if dropped == nil {
			if k += stretchUsual(out[k:], firsts, lasts, runs[k:], stretches[k:]); k == len(out) {
				return
			}
		}
		stretch, first := &stretches[k], firsts[runs[k].Lo]
		change := lasts[runs[k].Hi-1] - first
		if dropped != nil && dropped[k] != 0 {
			change += dropped[k]
		}
		switch {
		case stretch.factor == 0:
			out[k] = absent
		case e.counter && first < change*stretch.nearZero:
			out[k] = change * stretch.counterFactor(first, change)
		default:
			out[k] = change * stretch.factor
		}
	}
}

// stretchUsual does the windows up to the first that needs a closer look, and returns
// how many that is. It is apart so that its few variables stay in registers.
//
//go:noinline
func stretchUsual(out, firsts, lasts []float64, runs []downsample.Run, stretches []stretch) int {
	out, stretches = out[:len(runs)], stretches[:len(runs)]
	for k, run := range runs {
		stretch, first := &stretches[k], firsts[run.Lo]
		change := lasts[run.Hi-1] - first
		if !(first >= change*stretch.nearZero) {
			return k
		}
		out[k] = change * stretch.factor
	}
	return len(runs)
}

// An instant is irate or idelta: the change between a window's last two samples.
// Where only an hour's rollup is left, it is the mean over that hour.
type instant struct{ counter bool }

func (i instant) function() *function {
	demand := needing(downsample.Count, downsample.Dropped)
	demand.FineOnly, demand.SplitLast = true, true
	return &function{Demand: demand, finish: i.finish, histogram: i.histogram, needsTwo: true, lastHourOnly: true, readsStarts: i.counter}
}

func (i instant) finish(s *scanner, out []float64) {
	starts, ends := s.rows.Starts(), s.rows.LastT
	firsts, lasts := s.rows.Column(downsample.First), s.rows.Column(downsample.Last)
	for k, run := range s.layout.runs {
		row := run.Hi - 1
		switch isRollup := starts[row] < ends[row]; {
		case isRollup && i.counter:
			out[k] = (lasts[row] - firsts[row] + s.rows.Values[downsample.Dropped][row]) / seconds(ends[row]-starts[row])
		case isRollup:
			out[k] = (lasts[row] - firsts[row]) / (s.rows.Values[downsample.Count][row] - 1)
		case row == run.Lo:
			out[k] = absent
		case !i.counter:
			out[k] = lasts[row] - lasts[row-1]
		case lasts[row] < lasts[row-1]:
			out[k] = lasts[row] / seconds(ends[row]-ends[row-1])
		default:
			out[k] = (lasts[row] - lasts[row-1]) / seconds(ends[row]-ends[row-1])
		}
	}
}
