package promql

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

const (
	second = 1000
	minute = 60 * second
	hour   = downsample.Hour
	day    = downsample.Day
)

type sample struct {
	series int
	t      int64
	v      float64
	h      *histogram.Histogram
}

// A world is random series, and the queries that might be asked of them.
type world struct {
	*rand.Rand
	span   downsample.Span
	series []labels.Labels
	// writes are in the order of arrival.
	writes []sample
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0))}
	// The samples lie around the edge of a partition.
	length := oneOf[int64](w.Rand, 3*hour, 9*hour, 30*hour, 80*hour)
	w.span.Lo = 600*32*day - w.Int64N(length)/minute*minute
	w.span.Hi = w.span.Lo + length
	for target := range 3 {
		times := w.scrapeTimes(length / oneOf[int64](w.Rand, 90, 360, 720, 1080))
		for _, name := range []string{"c_total", "c_total", "g", "g", "odd", "h", "b_bucket", "b_bucket", "b_bucket"} {
			ls := labels.NewBuilder(labels.FromStrings("__name__", name, "instance", fmt.Sprint("i", target), "job", fmt.Sprint("j", target%2)))
			if name == "b_bucket" {
				ls.Set("le", []string{"1", "10", "+Inf"}[len(w.series)%3])
			} else if name != "odd" {
				ls.Set("part", fmt.Sprint(len(w.series)%9%2))
			}
			w.series = append(w.series, ls.Labels())
			w.addSamples(name, times)
		}
	}
	w.arrive()
	return w
}

func (w *world) scrapeTimes(interval int64) (times []int64) {
	jitter := oneOf[int64](w.Rand, 1, 1, 20)
	for t := w.span.Lo + oneOf(w.Rand, 0, w.Int64N(interval)); t <= w.span.Hi; t += interval {
		if w.IntN(200) == 0 {
			t += w.Int64N(40) * interval
		}
		times = append(times, t+w.Int64N(jitter))
	}
	return times
}

func (w *world) addSamples(name string, times []int64) {
	if w.IntN(4) == 0 {
		times = times[w.IntN(len(times)/2+1) : len(times)-w.IntN(len(times)/2+1)]
	}
	staleOdds, skip := oneOf(w.Rand, 150, 1<<30), 0
	level := oneOf(w.Rand, 0, 5, 1e6)
	var counts [4]int64
	isGauge := name == "h" && len(w.series)%3 == 0
	for _, t := range times {
		s := sample{series: len(w.series) - 1, t: t}
		if skip > 0 {
			skip--
			continue
		}
		reset := w.IntN(150) == 0
		switch name {
		case "g":
			level = math.Round(level*100+float64(w.IntN(3)*(w.IntN(201)-100))) / 100
		case "odd":
			level = oneOf(w.Rand, 1, 1, 1, 2, 0, -3, 0.1, w.Float64())
			if w.IntN(40) == 0 {
				level = oneOf(w.Rand, math.NaN(), math.NaN(), math.Inf(1), math.Inf(-1))
			}
		case "h":
			if reset {
				counts = [4]int64{}
			}
			counts[w.IntN(4)] += w.Int64N(5)
			if s.h = histogramOf(counts); isGauge {
				s.h.CounterResetHint = histogram.GaugeType
			}
		default:
			if reset {
				level = 0
			}
			level += float64(w.IntN(3) * w.IntN(50))
		}
		if s.v = level; w.IntN(staleOdds) == 0 {
			s.v, s.h, skip = absent, nil, w.IntN(20)
		}
		w.writes = append(w.writes, s)
	}
}

func histogramOf(counts [4]int64) *histogram.Histogram {
	h := &histogram.Histogram{Schema: 1, PositiveSpans: []histogram.Span{{Length: 4}}}
	// So buckets come and go, and leave gaps.
	defer h.Compact(0)
	var previous int64
	for i, count := range counts {
		h.Count, h.Sum = h.Count+uint64(count), h.Sum+float64(count*int64(i+1))
		h.PositiveBuckets, previous = append(h.PositiveBuckets, count-previous), count
	}
	return h
}

// arrive puts the samples in time order, except that some come late and some come again with another value.
func (w *world) arrive() {
	type arrival struct {
		sample
		at int64
	}
	var arrivals []arrival
	odds := oneOf(w.Rand, 50, 1000, 1<<30)
	for _, s := range w.writes {
		a := arrival{s, s.t}
		if w.IntN(odds) == 0 {
			if w.IntN(2) == 0 {
				arrivals = append(arrivals, a)
				a.v = float64(w.IntN(100))
			}
			a.at += 1 + w.Int64N(w.span.Hi-w.span.Lo)>>w.IntN(6)
		}
		arrivals = append(arrivals, a)
	}
	sortBy(arrivals, func(a arrival) int64 { return a.at })
	w.writes = w.writes[:0]
	for _, a := range arrivals {
		w.writes = append(w.writes, a.sample)
	}
}

func (w *world) duration() string {
	return oneOf(w.Rand, "1m", "5m", "17m", "30m15s", "1h", "1h", "1h0m15s", "2h", "3h30m", "1d", "1d1h", "50h", fmt.Sprint(1+w.IntN(20000), "s"))
}

func (w *world) modifiers() string {
	switch w.IntN(12) {
	case 0:
		return " offset " + oneOf(w.Rand, "", "-") + w.duration()
	case 1:
		return fmt.Sprint(" @ ", (w.span.Lo+w.Int64N(w.span.Hi-w.span.Lo))/second)
	case 2:
		return oneOf(w.Rand, " @ end()", " @ start() offset -1h")
	}
	return ""
}

func (w *world) selector(names ...string) string {
	name := oneOf(w.Rand, names...)
	if w.IntN(25) == 0 {
		return `{__name__=~"c_total|` + name + `"}`
	}
	return name + oneOf(w.Rand, "", "", "", `{job="j0"}`, `{instance!="i1"}`, `{instance=~"i[12]",part!~"0"}`, `{instance="none"}`)
}

func (w *world) rangeCall(names ...string) string {
	function := oneOf(w.Rand, strings.Fields(`rate( rate( rate( increase( increase( delta( irate( idelta( resets( changes( deriv(
		count_over_time( sum_over_time( avg_over_time( min_over_time( max_over_time( first_over_time( last_over_time(
		present_over_time( stddev_over_time( stdvar_over_time( absent_over_time( quantile_over_time(0.9, quantile_over_time(0.5,`)...)
	return fmt.Sprintf("%s%s[%s]%s)", function, w.selector(names...), w.duration(), w.modifiers())
}

// expr returns a query. Where a result may differ in its last digits, it has nothing that would magnify that.
func (w *world) expr(depth int) string {
	all := []string{"c_total", "c_total", "g", "g", "odd", "h"}
	grouping := oneOf(w.Rand, "", "by (job)", "by (instance, part)", "without (part)", "without (instance)", "by (__name__)")
	exact := func() string {
		return oneOf(w.Rand, w.selector("g", "odd", "c_total")+w.modifiers(), "max_over_time("+w.selector("g", "c_total")+"["+w.duration()+"])")
	}
	choice := w.IntN(19)
	if depth == 0 {
		choice %= 4
	}
	switch choice {
	case 0:
		return w.selector(all...) + w.modifiers()
	case 1, 2, 3:
		return w.rangeCall(all...)
	case 4, 5, 6, 7:
		op := oneOf(w.Rand, "sum", "sum", "avg", "min", "max", "count", "group", "stddev", "stdvar")
		return fmt.Sprintf("%s %s (%s)", op, grouping, w.expr(depth-1))
	case 8:
		return fmt.Sprintf("%s %s (%s, %s)", oneOf(w.Rand, "topk", "bottomk", "quantile"), grouping, oneOf(w.Rand, "1", "2", "0.7"), exact())
	case 9:
		matching := oneOf(w.Rand, "", "", "on (instance)", "ignoring (part)", "on (instance) group_left", "ignoring (part) group_left (job)")
		return fmt.Sprintf("(%s %s %s %s)", exact(), oneOf(w.Rand, "+", "-", "/", "*", "%", ">", "<= bool", "!="), matching, exact())
	case 10:
		return oneOf(w.Rand, "(2 * 3 - "+w.expr(depth-1)+")", "("+exact()+" > 4)", "(5 >= "+exact()+")", "("+exact()+" == bool 1)", "("+exact()+" or "+exact()+")")
	case 11:
		inner, modifiers := w.expr(depth-1), w.modifiers()
		if strings.Contains(inner, "@") {
			// Prometheus misplaces an inner @ when a shifted subquery happens to start with the query.
			modifiers = ""
		}
		return fmt.Sprintf("%s((%s)[%s:%s]%s)", oneOf(w.Rand, "max_over_time", "count_over_time"), inner, oneOf(w.Rand, "1h", "100m"), oneOf(w.Rand, "10m", "7m", "1h"), modifiers)
	case 12:
		return fmt.Sprintf("histogram_quantile(0.9, sum by (le) (%s(%s[%s])))", oneOf(w.Rand, "rate", "increase"), oneOf(w.Rand, "b_bucket", "h"), w.duration())
	case 13:
		rate := fmt.Sprintf("%s(%s[%s]%s)", oneOf(w.Rand, "rate", "increase"), w.selector("h"), oneOf(w.Rand, "5m", "17m", w.duration()), w.modifiers())
		rate = oneOf(w.Rand, rate, "sum "+grouping+" ("+rate+")", "sum by (instance) ("+rate+")")
		return fmt.Sprintf(oneOf(w.Rand, "%s", "%s", "histogram_count(%s)", "histogram_sum(%s)", "histogram_quantile(0.937, %s)"), rate)
	case 14:
		matching := oneOf(w.Rand, "", "on (instance)", "on ()", "ignoring (part)", "ignoring (instance, job)")
		return fmt.Sprintf("((%s > 3) %s %s %s)", exact(), oneOf(w.Rand, "and", "or", "unless"), matching, oneOf(w.Rand, w.expr(0), "("+exact()+" < 100)"))
	case 15:
		return fmt.Sprintf(oneOf(w.Rand, "ceil(%s)", "round(%s, 5)", "clamp(%s, 1, 50)", "clamp(%s, 50, 1)", "clamp_max(%s, 7)", "day_of_week(clamp(%s, 0, 1e6) < 1e7)", "histogram_count(%s)",
			`label_replace(%s, "n", "x$1", "instance", "i([01])")`, `label_replace(%s, "instance", "", "job", "j0")`, `label_replace(%s, "__name__", "x", "part", "1")`), exact())
	case 16:
		call := oneOf(w.Rand, strings.Fields(`rate( increase( delta( irate( resets( changes( deriv( sum_over_time( avg_over_time( min_over_time( last_over_time(
			stddev_over_time( quantile_over_time(0.9,`)...)
		return fmt.Sprintf("%s(%s%s)[%s:%s]%s)", call, w.selector("g", "odd", "c_total"), oneOf(w.Rand, "", " * 2"), w.duration(), oneOf(w.Rand, "10m", "7m", "1h"), w.modifiers())
	case 17:
		return oneOf(w.Rand, fmt.Sprintf("predict_linear(%s[%s]%s, 600)", w.selector(all...), w.duration(), w.modifiers()),
			fmt.Sprintf("histogram_quantile(0.3, %s%s)", w.selector("b_bucket", "b_bucket", "g"), w.modifiers()))
	}
	// Times are kept as small as the values, because the comparison's tolerance is 1e-9 of the largest input at most.
	call, operand := oneOf(w.Rand, "absent(%s)", "(timestamp(%s) %% 1e6)", "abs(%s)", "-(%s)"), w.selector(all...)+w.modifiers()
	if strings.Contains(call, "timestamp") && strings.Contains(operand, "@") {
		// Prometheus loads the data for the offset here, but then evaluates without it.
		operand, _, _ = strings.Cut(operand, " offset ")
	}
	return fmt.Sprintf(call, operand)
}

func (w *world) request() Request {
	r := Request{Query: w.expr(2), Start: w.span.Lo - hour + w.Int64N(w.span.Hi-w.span.Lo+2*hour)}
	if w.IntN(5) > 0 {
		r.Step = oneOf[int64](w.Rand, 15*second, minute, 30*minute, hour, hour, 2*hour, day, 1+w.Int64N(3*hour))
	}
	// Grafana aligns steps, in the viewer's time zone.
	r.Start = downsample.Floor(r.Start, oneOf(w.Rand, 1, hour, day, max(r.Step, 1))) + oneOf[int64](w.Rand, 0, 0, 0, 30*minute)
	r.End = r.Start + r.Step*w.Int64N(60)
	return r
}
