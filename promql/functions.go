package promql

import (
	"math"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// A function is a range function, or the look-back of a selector, that rows can answer.
type function struct {
	downsample.Demand
	// finish sets out[k] to the value, or absent, of the kth window of s.layout.
	finish func(s *scanner, out []float64)
	// histogram gives the value of a window that holds native histograms. If it
	// is nil, such series are left to the engine, unless their type does not matter.
	histogram   histogramFunc
	ignoresType bool
	// forEvents is the function's meaning for rows of events, if it has one.
	forEvents *function

	keepsName bool
	// scales is set if the value grows with the window.
	scales bool
	// needsTwo is set if one sample gives no value.
	needsTwo bool
	// lastHourOnly is set if only the window's end matters.
	lastHourOnly bool
	// isInstant is set if it gives a sample rather than a summary.
	isInstant bool
	// readsStarts is set if start times can change the value.
	readsStarts bool
}

func needing(columns ...downsample.Column) downsample.Demand {
	return downsample.Demand{Need: downsample.Needing(columns...)}
}

// column returns a function whose value is a column of the window's summary.
func column(c downsample.Column) function {
	return function{Demand: needing(c), finish: func(s *scanner, out []float64) { copy(out, s.merge().Values[c]) }}
}

func (f function) with(change func(*function)) *function {
	change(&f)
	return &f
}

func alsoForEvents(f *function) { f.forEvents = f }

func scaling(f *function) { f.scales = true }

var (
	present = function{
		ignoresType: true,
		finish: func(_ *scanner, out []float64) {
			for k := range out {
				out[k] = 1
			}
		},
	}.with(alsoForEvents)

	sum = function{Demand: needing(downsample.Sum), finish: finishSum, scales: true}.with(alsoForEvents)

	selector = &function{
		Demand: downsample.Demand{Need: downsample.Needing(downsample.Last, downsample.Ended), FineOnly: true, KeepStale: true},
		finish: finishSelector, histogram: lastHistogram, keepsName: true, isInstant: true, lastHourOnly: true,
		forEvents: &function{
			Demand: downsample.Demand{Need: downsample.Needing(downsample.Sum), FineOnly: true, SplitLast: true},
			finish: finishNewestRow, lastHourOnly: true,
		},
	}

	timestamp = function{Demand: selector.Demand, finish: finishTimestamp, ignoresType: true, isInstant: true, lastHourOnly: true}.with(alsoForEvents)

	functions = map[string]*function{
		"present_over_time": present,
		"sum_over_time":     sum,
		"count_over_time": function{
			Demand: needing(downsample.Count), ignoresType: true, scales: true,
			finish: func(s *scanner, out []float64) { copy(out, s.layout.merged.Values[downsample.Count]) },
		}.with(alsoForEvents),
		"avg_over_time":    function{Demand: needing(downsample.Sum, downsample.Count), finish: finishAverage}.with(alsoForEvents),
		"min_over_time":    column(downsample.Min).with(alsoForEvents),
		"max_over_time":    column(downsample.Max).with(alsoForEvents),
		"first_over_time":  column(downsample.First).with(func(f *function) { f.keepsName, f.histogram = true, firstHistogram }),
		"last_over_time":   column(downsample.Last).with(func(f *function) { f.keepsName, f.histogram = true, lastHistogram }),
		"changes":          column(downsample.Changes).with(scaling),
		"resets":           column(downsample.Resets).with(func(f *function) { f.scales, f.readsStarts = true, true }),
		"stdvar_over_time": {Demand: needing(downsample.M2), finish: finishVariance},
		"stddev_over_time": {Demand: needing(downsample.M2), finish: finishDeviation},

		"rate": extrapolation{counter: true, perSecond: true}.function().with(func(f *function) {
			f.forEvents = &function{Demand: sum.Demand, finish: finishEventRate}
		}),
		"increase": extrapolation{counter: true}.function().with(func(f *function) { f.forEvents = sum }),
		"delta":    extrapolation{}.function(),
		"irate":    instant{counter: true}.function(),
		"idelta":   instant{}.function(),
	}
)

func finishSum(s *scanner, out []float64) {
	merged := s.merge()
	for k := range out {
		out[k] = downsample.Total(merged.Values[downsample.Sum][k], merged.Values[downsample.SumError][k])
	}
}

func isInf(v float64) bool { return math.IsInf(v, 0) }

func finishAverage(s *scanner, out []float64) {
	merged := s.merge()
	for k, count := range s.layout.merged.Values[downsample.Count] {
		out[k] = downsample.Total(merged.Values[downsample.Sum][k]/count, merged.Values[downsample.SumError][k]/count)
	}
	// A sum may overflow where the mean does not.
	s.doubtful = s.doubtful || slices.ContainsFunc(out, isInf)
}

func finishVariance(s *scanner, out []float64) {
	merged := s.merge()
	for k, count := range s.layout.merged.Values[downsample.Count] {
		out[k] = merged.Values[downsample.M2][k] / count
	}
	s.doubtful = s.doubtful || slices.ContainsFunc(out, isInf)
}

func finishDeviation(s *scanner, out []float64) {
	finishVariance(s, out)
	for k, variance := range out {
		out[k] = math.Sqrt(variance)
	}
}

// finishSelector takes the last value. A stale marker among raw samples is absent
// as it stands; in an hour of which only the rollup is left, it is a time.
func finishSelector(s *scanner, out []float64) {
	l := &s.layout
	lasts, ended := s.rows.Column(downsample.Last), s.rows.Column(downsample.Ended)
	for k, run := range l.runs {
		out[k] = lasts[run.Hi-1]
	}
	if ended == nil {
		return
	}
	for k := range l.hourlyWindows() {
		now, last := l.windows.asked[l.steps[k]].Hi, int(l.runs[k].Hi)-1
		for last+1 < s.rows.Len() && s.rows.FirstT[last+1] <= now {
			last++
		}
		if ended[last] != 0 && int64(ended[last]) <= now {
			out[k] = absent
		}
	}
}

func finishTimestamp(s *scanner, out []float64) {
	finishSelector(s, out)
	for k, v := range out {
		if !isAbsent(v) {
			out[k] = seconds(min(s.layout.merged.LastT[k], s.layout.windows.asked[s.layout.steps[k]].Hi))
		}
	}
}

// finishNewestRow adds up the newest row of events, which each source has its own part of.
func finishNewestRow(s *scanner, out []float64) {
	sums, errors := s.rows.Column(downsample.Sum), s.rows.Column(downsample.SumError)
	for k, run := range s.layout.runs {
		out[k] = 0
		for row := run.Hi - 1; row >= run.Lo && s.rows.LastT[row] == s.rows.LastT[run.Hi-1]; row-- {
			out[k] += downsample.Total(sums[row], errors[row])
		}
	}
}

func finishEventRate(s *scanner, out []float64) {
	finishSum(s, out)
	for k, span := range s.layout.spans {
		out[k] /= seconds(span.Hi - span.Lo)
	}
}

func seconds(ms int64) float64 { return float64(ms) / 1000 }
