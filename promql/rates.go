package promql

import (
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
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
	nearZero float64

	sampled, before, after, per float64
}

func (e extrapolation) stretches(l *layout) []stretch {
	for k := len(l.stretches); k < len(l.runs); k++ {
		first, last, count := l.merged.FirstT[k], l.merged.LastT[k], l.merged.Values[downsample.Count][k]
		s := stretch{sampled: seconds(last - first), before: seconds(first - l.spans[k].Lo), after: seconds(l.spans[k].Hi - last), per: 1}
		if count > 1 {
			// A series that seems to start or end inside the window is stretched by only half an interval.
			interval := s.sampled / (count - 1)
			if s.before >= interval*1.1 {
				s.before = interval / 2
			}
			if s.after >= interval*1.1 {
				s.after = interval / 2
			}
			if e.perSecond {
				s.per = (time.Duration(l.spans[k].Hi-l.spans[k].Lo) * time.Millisecond).Seconds()
			}
			s.factor, s.nearZero = s.factorFrom(s.before), s.before/s.sampled*(1+1e-9)
		}
		l.stretches = append(l.stretches, s)
	}
	return l.stretches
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

func (e extrapolation) finish(s *scanner, out []float64) {
	merged := s.merge()
	stretches := e.stretches(&s.layout)[:len(out)]
	firsts, lasts := merged.Values[downsample.First][:len(out)], merged.Values[downsample.Last][:len(out)]
	dropped := merged.Values[downsample.Dropped]
	for k := range out {
		stretch := &stretches[k]
		change, factor := lasts[k]-firsts[k], stretch.factor
		if factor == 0 {
			out[k] = absent
			continue
		}
		if e.counter {
			if dropped[k] != 0 {
				change += dropped[k]
			}
			if firsts[k] <= change*stretch.nearZero {
				factor = stretch.counterFactor(firsts[k], change)
			}
		}
		out[k] = change * factor
	}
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
