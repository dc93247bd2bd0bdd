package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/fleet"
	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

const (
	worldRules = `rollups:
  - {match: pageviews, kind: event, unique: [userId], id: eventId, drop: [referrer]}
  - {match: logins, kind: event, unique: [userId, __value__], exact: true, granularity: 5m}
  - {match: requests_total, kind: counter, unique: [userId]}
  - {match: revenue, kind: latest, version: revision}
`
	worldSpan      = 50 * time.Hour
	worldInterval  = 4 * time.Minute
	worldHosts     = 3
	worldPageViews = 30_000
	// worldUsers are more than a sketch counts exactly.
	worldUsers = 15_000
)

// A write is a request, or a few, to the server at a base URL.
type write func(ctx context.Context, base string) error

// A world is seeded data of every kind, and the queries that might be asked of it.
type world struct {
	*rand.Rand
	start, end time.Time
	onTime     []write
	// heldBack are two lots of samples that come late, or again with another value.
	heldBack [2]series.Set
}

func oneOf[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 1)), end: time.Now().Truncate(time.Hour)}
	w.start = w.end.Add(-worldSpan)
	for number := range worldHosts {
		w.onTime = append(w.onTime, inOneGo(w.holdBack(w.host(seed, number))))
	}
	w.onTime = append(w.onTime, inOneGo(w.counters()), w.histograms(), w.logins(), w.corrections())
	for part := range 6 {
		w.onTime = append(w.onTime, w.pageViews(part*worldPageViews/6, worldPageViews/6))
	}
	return w
}

// late returns a lot of what was held back, and more events, of which half have IDs that were seen under other labels.
func (w *world) late(lot int) []write {
	return []write{inOneGo(w.heldBack[lot]), w.pageViews(worldPageViews+(lot-1)*500, 1000), w.logins(), w.corrections()}
}

func inOneGo(set series.Set) write {
	return func(ctx context.Context, base string) error {
		w := load.NewWriter(base)
		defer w.Close()
		for _, s := range set {
			w.Add(ctx, load.EncodeLabels(s.Labels), s.Times, s.Values)
		}
		return w.Flush(ctx)
	}
}

func events(params string, body []byte) write {
	return func(ctx context.Context, base string) error {
		return postEvents(ctx, base+"/api/v1/events?"+params, body)
	}
}

func (w *world) anyTime() int64 { return w.start.UnixMilli() + w.Int64N(worldSpan.Milliseconds()) }

func (w *world) scrapeTimes() (times []int64) {
	for at := w.start; at.Before(w.end); at = at.Add(worldInterval) {
		times = append(times, at.UnixMilli())
	}
	return times
}

func (w *world) host(seed uint64, number int) (set series.Set) {
	host := fleet.NewHost(seed, number, w.start, worldInterval)
	for _, labels := range host.Labels {
		set = append(set, series.Series{Labels: labels})
	}
	for _, name := range []string{"up", "node_uname_info"} {
		set = append(set, series.Series{Labels: series.Labels{series.NameLabel: name, "job": "node", "instance": fleet.Instance(number)}})
	}
	for range w.scrapeTimes() {
		at, values := host.Scrape()
		for i, v := range append(values, 1, 1) {
			set[i].Append(at, v)
		}
	}
	return set
}

func (w *world) holdBack(set series.Set) (rest series.Set) {
	for _, s := range set {
		first, lots := series.Series{Labels: s.Labels}, [2]series.Series{{Labels: s.Labels}, {Labels: s.Labels}}
		for i, at := range s.Times {
			switch luck := w.IntN(400); {
			case luck >= 4:
				first.Append(at, s.Values[i])
			case luck >= 2:
				first.Append(at, s.Values[i]+1)
				fallthrough
			default:
				lots[luck%2].Append(at, s.Values[i])
			}
		}
		rest = append(rest, first)
		for i, lot := range lots {
			if len(lot.Times) > 0 {
				w.heldBack[i] = append(w.heldBack[i], lot)
			}
		}
	}
	return rest
}

func (w *world) counters() (set series.Set) {
	for i := range 120 {
		s := series.Series{Labels: series.Labels{series.NameLabel: "requests_total", "url": fmt.Sprint(i%15, keptMark), "userId": fmt.Sprint(i/2, foldedMark)}}
		total := w.IntN(1000)
		for _, at := range w.scrapeTimes() {
			if luck := w.IntN(300); luck == 0 {
				total = 0
			} else if luck < 20 {
				total += luck
			}
			s.Append(at, float64(total))
		}
		set = append(set, s)
	}
	return set
}

func (w *world) histograms() write {
	var labels []load.Labels
	var samples [][]load.Histogram
	times := w.scrapeTimes()
	for i := range 16 {
		labels = append(labels, load.EncodeLabels(series.Labels{series.NameLabel: "latency", "instance": fleet.Instance(i % worldHosts), "url": fmt.Sprint(i, keptMark)}))
		samples = append(samples, nil)
		var counts [3]float64
		for range times {
			if w.IntN(200) == 0 {
				clear(counts[:])
			}
			counts[w.IntN(3)] += float64(w.IntN(9))
			samples[i] = append(samples[i], load.Histogram{Schema: i % 2, Sum: counts[0] + 2*counts[1] + 3*counts[2], Counts: slices.Clone(counts[:])})
		}
	}
	return func(ctx context.Context, base string) error {
		w := load.NewWriter(base)
		defer w.Close()
		for i := range labels {
			for j, h := range samples[i] {
				w.AddHistogram(ctx, labels[i], times[j], h)
			}
		}
		return w.Flush(ctx)
	}
}

func (w *world) pageViews(firstID, n int) write {
	var body []byte
	for id := firstID; id < firstID+n; id++ {
		body = fmt.Appendf(body, `{"timestamp":%d,"url":"%d%s","site":"s%d","userId":"%d%s","eventId":"e%d%[6]s","referrer":"r%[6]s"}`+"\n",
			w.anyTime(), w.IntN(1+w.IntN(20)), keptMark, w.IntN(2), w.IntN(worldUsers), foldedMark, id)
	}
	return events("metric=pageviews", body)
}

func (w *world) logins() write {
	var body []byte
	for range 2000 {
		body = fmt.Appendf(body, `{"timestamp":%d,"url":"%d%s","userId":"%d%s","tries":%d}`+"\n", w.anyTime(), w.IntN(20), keptMark, w.IntN(3000), foldedMark, w.IntN(500))
	}
	return events("metric=logins&value=tries", body)
}

// corrections often meet at a time, in any order of versions.
func (w *world) corrections() write {
	var set series.Set
	for range 1500 {
		at, shop, revision := w.start.Add(time.Duration(w.IntN(50))*time.Hour).UnixMilli(), w.IntN(20), w.IntN(1000)
		labels := series.Labels{series.NameLabel: "revenue", "url": fmt.Sprint(shop, keptMark), "revision": fmt.Sprint(revision)}
		set = append(set, series.Series{Labels: labels, Times: []int64{at}, Values: []float64{float64(revision*20 + shop)}})
	}
	return inOneGo(set)
}

// fixedRequests all have data.
func (w *world) fixedRequests() []promapi.Request {
	from, to := w.start.Add(-time.Hour), w.end.Add(time.Hour)
	requests := []promapi.Request{
		promapi.Series(from, to, `{__name__=~".+"}`), promapi.LabelNames(from, to), promapi.LabelValues("url", from, to),
		promapi.LabelValues(series.NameLabel, from, to), promapi.LabelValues("mode", from, to, `{cpu="1"}`),
		promapi.Instant(`{__name__=~"node_load.*|revenue"}[3d]`, to), promapi.Instant(`sum by (__name__) (count_over_time(node_cpu_seconds_total[3d]))`, to),
	}
	for _, expr := range []string{
		`unique_count(pageviews[3d], "userId")`, `unique_count(pageviews[1d], "userId", "url")`, `unique_count(pageviews{site="s1"}[1h], "userId")`,
		`unique_count(logins[1d], "userId")`, `unique_count(logins[5h], "__value__", "url")`, `unique_count(requests_total[2h], "userId")`,
		`unique_count(node_cpu_seconds_total[1h], "cpu", "mode")`, `unique_count(revenue[1d], "__value__")`,
		`unique_union(pageviews[1d], logins[1d], "userId")`, `unique_intersection(pageviews[1d], pageviews[1d] offset 1d, "userId")`,
		`unique_difference(pageviews[1d], logins[2d], "userId", "url")`,
		`count by (site) (count by (site, userId) (count_over_time(pageviews[2d])))`, `count(sum by (userId) (increase(requests_total[1h])) > 0)`,
		`sum(count_over_time(pageviews[3d]))`, `sum by (url) (increase(requests_total[3d]))`, `sum(sum_over_time(revenue[3d]))`,
		`histogram_quantile(0.9, sum(rate(latency[3h])))`, `count by (__name__) ({job=~".+"})`, `count(count_over_time({__where__="__bucket__ < 300", mode="idle"}[1h]))`,
	} {
		requests = append(requests, promapi.Instant(expr, w.end), promapi.Range(expr, w.start, w.end, 5*time.Hour))
	}
	return requests
}

// when returns a way to ask for expressions at random times.
func (w *world) when() func(expr string) promapi.Request {
	step := oneOf(w, 0, time.Minute, 17*time.Minute, time.Hour, time.Hour, 24*time.Hour)
	from, steps := time.UnixMilli(w.anyTime()).Truncate(oneOf(w, time.Millisecond, time.Hour)), w.IntN(40)
	return func(expr string) promapi.Request {
		if step == 0 {
			return promapi.Instant(expr, from)
		}
		return promapi.Range(expr, from, from.Add(time.Duration(steps)*step), step)
	}
}

func (w *world) window(names ...string) string {
	return fmt.Sprintf("%s[%s]%s", w.selector(names...), oneOf(w, "10m", "37m15s", "1h", "1h", "3h30m", "1d"),
		oneOf(w, "", "", "", "", " offset 1h", " offset -7m", " @ end()", fmt.Sprint(" @ ", w.anyTime()/1000)))
}

func (w *world) selector(names ...string) string {
	return oneOf(w, names...) + oneOf(w, "", "", "", `{instance!="host-0001:9100"}`, `{mode!~"i.*",url!~"1.*"}`)
}

var (
	worldCounters = []string{"node_cpu_seconds_total", "http_requests_total", "node_network_receive_bytes_total"}
	// No two of these have one value, so ranks have no ties.
	worldGauges = []string{"node_memory_MemFree_bytes", "node_memory_Cached_bytes"}
)

// leaf returns a query that treats each series alone.
func (w *world) leaf() string {
	plain := slices.Concat(worldCounters, worldGauges, []string{"revenue"})
	switch w.IntN(8) {
	case 0:
		return w.selector(append(plain, "pageviews")...)
	case 1:
		return oneOf(w, "count_over_time(", "sum_over_time(", "avg_over_time(", "max_over_time(", "rate(") + w.window("pageviews", "logins") + ")"
	case 2:
		return oneOf(w, "rate(", "increase(") + w.window("requests_total") + ")"
	case 3:
		return oneOf(w, "", "histogram_sum") + oneOf(w, "(rate(", "(increase(", "(last_over_time(") + w.window("latency") + "))"
	}
	return oneOf(w, strings.Fields(`rate( rate( increase( delta( irate( resets( changes( count_over_time( sum_over_time( avg_over_time(
		min_over_time( max_over_time( last_over_time( present_over_time( absent_over_time( quantile_over_time(0.9,`)...) + w.window(plain...) + ")"
}

// expr returns a query and, if values may cancel in it, one for those values.
func (w *world) expr() (expr, addends string) {
	grouping := oneOf(w, "", "by (instance)", "by (mode, url)", "without (cpu, site)", "without (instance)")
	switch leaf := w.leaf(); w.IntN(12) {
	case 0:
		return leaf, ""
	case 1:
		return fmt.Sprintf("%s %s (2, max_over_time(%s))", oneOf(w, "topk", "bottomk"), grouping, w.window(worldGauges...)), ""
	case 2:
		return fmt.Sprintf("quantile %s (0.7, %s)", grouping, leaf), leaf
	case 3:
		return fmt.Sprintf("max %s (%s) %s count %[1]s (%[4]s)", grouping, leaf, oneOf(w, "/", "*", "or", "unless"), w.leaf()), ""
	case 4:
		return fmt.Sprintf("%s((max %s (%s))[3h:20m])", oneOf(w, "max_over_time", "count_over_time"), grouping, leaf), ""
	case 5:
		return oneOf(w, fmt.Sprintf("histogram_quantile(0.9, sum %s (rate(%s)))", grouping, w.window("latency")),
			fmt.Sprintf("histogram_quantile(0.9, sum by (le) (rate(%s)))", w.window("http_request_duration_seconds_bucket"))), ""
	case 6:
		return fmt.Sprintf(`unique_count(%s, "userId"%s)`, w.window("pageviews", "logins", "requests_total"), oneOf(w, "", `, "url"`)), ""
	case 7:
		return fmt.Sprintf(`unique_%s(%s, %s, "userId"%s)`, oneOf(w, "union", "intersection", "difference"),
			w.window("pageviews", "logins"), w.window("pageviews", "logins", "requests_total"), oneOf(w, "", `, "url"`)), ""
	default:
		return fmt.Sprintf("%s %s (%s)", oneOf(w, "sum", "sum", "avg", "min", "max", "count", "group", "stddev"), grouping, leaf), leaf
	}
}
