package tsdb_test

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

var (
	stale    = math.Float64frombits(value.StaleNaN)
	oddities = []float64{stale, stale, math.NaN(), math.Float64frombits(0xfff8_dead_beef_0001), math.Copysign(0, -1), math.Inf(1), math.Inf(-1), 5e-324, 1e100, 1 << 53}
	visits   = (&downsample.Rule{Kind: downsample.KindEvent, Unique: []string{"user"}}).Fold()
)

// A write is one call on a batch. Its series' name says which.
type write struct {
	series   labels.Labels
	t, start int64
	v        float64
	h        tsdb.Histogram
	trace    labels.Labels // of an exemplar
	user     uint64        // of an event
}

func (w write) is(name string) bool { return w.series.Get("__name__") == name }

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomWrite(r *rand.Rand, series labels.Labels, t int64) write {
	w := write{series: series, t: t, v: float64(t / 1000 % 50_000)}
	switch {
	case w.is("event"):
		w.v, w.user = float64(r.IntN(9)-3), uint64(r.IntN(40))*0x9e3779b97f4a7c15
	case w.is("traced"):
		w.v, w.trace = float64(r.IntN(2)), pick(r, labels.EmptyLabels(), labels.FromStrings("trace", "a"), labels.FromStrings("span", "c", "trace", "b"))
	case w.is("constant"):
		w.v = pick(r, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, stale)
	case w.is("gauge"):
		w.v = pick(r, r.NormFloat64(), float64(r.IntN(2000)-1000)/100, 0)
	case w.is("odd"):
		w.v = pick(r, pick(r, oddities...), 1, 2.5)
	case w.is("histogram"), w.is("mixed") && r.IntN(2) == 0:
		w.h, w.start = randomHistogram(r, t), pick(r, 0, t-hour)
		w.v = w.h.Value()
	case w.is("mixed"):
		w.start = pick(r, 0, t, t+5, epoch-day)
	}
	return w
}

// randomHistogram mostly grows with t, and changes its form now and then.
func randomHistogram(r *rand.Rand, t int64) tsdb.Histogram {
	n := t/minute%500 + 1
	h := &histogram.Histogram{Count: uint64(2 * n), Sum: float64(n) / 3, PositiveSpans: []histogram.Span{{Length: 2}}, PositiveBuckets: []int64{n, 0}}
	switch r.IntN(16) {
	case 0:
		h.Schema, h.CustomValues = histogram.CustomBucketsSchema, []float64{0.5, pick(r, 1.0, 2)}
	case 1:
		h.Schema, h.ZeroThreshold, h.ZeroCount, h.Count = 3, 0.001, 2, h.Count+2
	case 2, 3:
		h.NegativeSpans, h.NegativeBuckets, h.Count = []histogram.Span{{Offset: r.Int32N(5), Length: 1}}, []int64{1}, h.Count+1
	case 4:
		h.CounterResetHint = pick(r, histogram.GaugeType, histogram.CounterReset)
	case 5:
		h.Sum = pick(r, stale, math.NaN(), math.Inf(1))
	}
	if t/hour%3 == 0 {
		return tsdb.Histogram{Float: h.ToFloat(nil).Mul(0.5)}
	}
	return tsdb.Histogram{Int: h}
}

func (w write) addTo(b *tsdb.Batch) error {
	switch {
	case w.is("event"):
		return b.AddEvent(b.EventSeries(spell(w.series), visits), w.t, w.v, []uint64{w.user})
	case w.is("traced"):
		return b.AddExemplar(refOf(b, w.series), w.t, w.v, spell(w.trace))
	case !w.h.IsZero():
		return b.AddHistogram(refOf(b, w.series), w.start, w.t, w.h)
	case w.start != 0:
		return b.AddWithStart(refOf(b, w.series), w.start, w.t, w.v)
	}
	return b.Add(refOf(b, w.series), w.t, w.v)
}

func (w write) sample() sample {
	s := floatSample(w.t, w.v)
	if w.is("traced") {
		s.detail = w.trace.String()
	} else if !w.h.IsZero() && !value.IsStaleNaN(w.v) {
		s = histogramSample(w.t, w.h)
	}
	s.start = w.start
	return s
}

// A model is the writes that count, in time order, by the text of their series' labels.
type model map[string][]write

func newModel(writes []write) model {
	m := model{}
	for _, w := range slices.Backward(writes) {
		if w.is("event") {
			w.t++
		}
		m[w.series.String()] = append(m[w.series.String()], w)
	}
	for key, ws := range m {
		slices.SortStableFunc(ws, func(a, b write) int { return int(a.t - b.t) })
		if !ws[0].is("event") && !ws[0].is("traced") {
			m[key] = slices.CompactFunc(ws, func(a, b write) bool { return a.t == b.t })
		}
	}
	return m
}

// raw returns what a querier and the search for exemplars should give within a span.
func (m model) raw(span downsample.Span) (samples, exemplars contents) {
	samples, exemplars = contents{}, contents{}
	for key, ws := range m {
		sums := map[int64]float64{}
		for _, w := range ws {
			if w.is("event") {
				w.t = downsample.Ceil(w.t, visits.Granularity)
			}
			switch {
			case !span.Contains(w.t):
			case w.is("event"):
				sums[w.t] += w.v
			case w.is("traced"):
				exemplars[key] = append(exemplars[key], w.sample())
			default:
				samples[key] = append(samples[key], w.sample())
			}
		}
		for _, t := range slices.Sorted(maps.Keys(sums)) {
			samples[key] = append(samples[key], floatSample(t, sums[t]))
		}
		exemplars[key] = slices.Compact(slices.SortedFunc(slices.Values(exemplars[key]), byTime))
	}
	return samples, exemplars
}

// live returns a series' writes within a span, stale markers aside.
func (m model) live(key string, span downsample.Span) (ws []write) {
	for _, w := range m[key] {
		if span.Contains(w.t) && !value.IsStaleNaN(w.v) {
			ws = append(ws, w)
		}
	}
	return ws
}
