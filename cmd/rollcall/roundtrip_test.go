package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
)

var roundTripSeeds = flag.Int("seeds", 3, "how many random stores are exported and imported")

const (
	minute = 60 * 1000
	hour   = 60 * minute

	roundTripRules = `rollups:
  - {match: visits, kind: event, unique: [user, __value__], granularity: 5m}
  - {match: orders, kind: event, unique: [user], keep: [], exact: true}
  - {match: requests, kind: counter, unique: [user]}
  - {match: price, kind: latest, version: rev}
`
)

// A historian writes random data of every kind.
type historian struct {
	*rand.Rand
	*store
	symbols writev2.SymbolsTable
	series  []writev2.TimeSeries
}

func (h *historian) add(s writev2.TimeSeries, namesAndValues ...string) {
	s.LabelsRefs = h.symbols.SymbolizeLabels(labels.FromStrings(append([]string{"__name__"}, namesAndValues...)...), nil)
	h.series = append(h.series, s)
}

func (h *historian) flush() {
	message, err := (&writev2.Request{Symbols: h.symbols.Symbols(), Timeseries: h.series}).Marshal()
	check(h.t, err)
	reply, err := http.Post(h.url+"/api/v1/write", "application/x-protobuf;proto=io.prometheus.write.v2.Request", bytes.NewReader(snappy.Encode(nil, message)))
	check(h.t, err)
	defer reply.Body.Close()
	if said, _ := io.ReadAll(reply.Body); reply.StatusCode != http.StatusNoContent {
		h.t.Fatalf("write: %s: %s", reply.Status, said)
	}
	h.series, h.symbols = nil, writev2.NewSymbolTable()
}

// times yields some times within a period, many of them at the edges of hours.
func (h *historian) times(from, to int64) func(func(int64) bool) {
	return func(yield func(int64) bool) {
		for t := from + h.Int64N(hour); t < to && yield(t); {
			if t += 1 + h.Int64N(25*minute); h.IntN(10) == 0 {
				t += hour - t%hour + h.Int64N(2) + hour*h.Int64N(3)
			}
		}
	}
}

func (h *historian) writeFloats(from, to int64, host string) {
	odd := []uint64{value.StaleNaN, value.NormalNaN, 0xfff8000000000123, 0x7ff0 << 48, 1}
	var gauge, counter, strange writev2.TimeSeries
	total, start := 0.0, from
	for t := range h.times(from, to) {
		if total += float64(h.IntN(100)); h.IntN(15) == 0 {
			total, start = 1, t-1
		}
		counter.Samples = append(counter.Samples, writev2.Sample{Timestamp: t, Value: total, StartTimestamp: start})
		gauge.Samples = append(gauge.Samples, writev2.Sample{Timestamp: t, Value: 100 + 10*h.NormFloat64()})
		if h.IntN(8) == 0 {
			gauge.Samples[len(gauge.Samples)-1].Value = math.Float64frombits(value.StaleNaN)
			strange.Samples = append(strange.Samples, writev2.Sample{Timestamp: t, Value: math.Float64frombits(odd[h.IntN(len(odd))])})
			trace := h.symbols.SymbolizeLabels(labels.FromStrings("trace", strconv.Itoa(h.Int())), nil)
			counter.Exemplars = append(counter.Exemplars, writev2.Exemplar{Timestamp: t, Value: h.Float64(), LabelsRefs: trace})
		}
	}
	counter.Metadata = writev2.Metadata{Type: writev2.Metadata_METRIC_TYPE_COUNTER, HelpRef: h.symbols.Symbolize("Sent by " + host)}
	h.add(counter, "bytes_total", "host", host)
	h.add(gauge, "load", "host", host)
	if len(strange.Samples) > 0 {
		h.add(strange, "strange", "host", host)
	}
}

func (h *historian) writeHistograms(from, to int64) {
	for _, kind := range []string{"integer", "float", "custom", "gauge"} {
		var s writev2.TimeSeries
		var low, high int64
		for t := range h.times(from, to) {
			if low, high = low+h.Int64N(5), high+h.Int64N(9); h.IntN(12) == 0 {
				low, high = 0, 1
			}
			sample := &histogram.Histogram{
				Count: uint64(low + high), Sum: float64(low) + 2.5*float64(high),
				PositiveSpans: []histogram.Span{{Offset: 1, Length: 2}}, PositiveBuckets: []int64{low, high - low},
			}
			switch {
			case h.IntN(20) == 0:
				sample = &histogram.Histogram{Sum: math.Float64frombits(value.StaleNaN)}
			case kind == "custom":
				sample.Schema, sample.CustomValues = histogram.CustomBucketsSchema, []float64{0.5, 1, 10}
			case kind == "gauge":
				sample.CounterResetHint = histogram.GaugeType
			}
			if s.Histograms = append(s.Histograms, writev2.FromIntHistogram(from, t, sample)); kind == "float" {
				s.Histograms[len(s.Histograms)-1] = writev2.FromFloatHistogram(0, t, sample.ToFloat(nil))
			}
		}
		h.add(s, "latency", "kind", kind)
	}
}

func (h *historian) writeFolded(from, to int64) {
	one := func(t int64, v int) writev2.TimeSeries {
		return writev2.TimeSeries{Samples: []writev2.Sample{{Timestamp: t, Value: float64(v)}}}
	}
	total := 0
	for t := range h.times(from, to) {
		for range 1 + h.IntN(4) {
			user := strconv.Itoa(h.IntN(50))
			h.add(one(t, h.IntN(9)-2), "visits", "page", strconv.Itoa(h.IntN(2)), "user", user)
			h.add(one(t, 1), "orders", "user", user)
			h.add(one(t, h.IntN(100)), "price", "rev", strconv.FormatFloat(float64(h.IntN(40))/4, 'f', -1, 64))
		}
		total += h.IntN(2) // it often idles
		h.add(one(t, total), "requests", "user", "a")
	}
}

func (h *historian) writeAll(from, to int64) {
	h.writeFloats(from, to, "a")
	h.writeFloats(from, to, "\"b\"\né")
	h.writeHistograms(from, to)
	h.writeFolded(from, to)
	h.flush()
}

func (s *store) fetch(path string, parameters url.Values) (answer any) {
	s.t.Helper()
	reply, err := http.Get(s.url + "/api/v1/" + path + "?" + parameters.Encode())
	check(s.t, err)
	defer reply.Body.Close()
	check(s.t, json.NewDecoder(reply.Body).Decode(&answer))
	if reply.StatusCode != http.StatusOK {
		s.t.Fatalf("%s %v: %v", path, parameters, answer)
	}
	return answer
}

// difference describes where two decoded JSON values first differ. Sums may be rounded differently.
func difference(got, want any) string {
	switch want := want.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok && len(got) == len(want) {
			for key := range want {
				if d := difference(got[key], want[key]); d != "" {
					return fmt.Sprint(key, want["metric"], ": ", d)
				}
			}
			return ""
		}
	case []any:
		if got, ok := got.([]any); ok && len(got) == len(want) {
			for i := range want {
				if d := difference(got[i], want[i]); d != "" {
					return fmt.Sprintf("%.60s: %s", fmt.Sprint(want[i]), d)
				}
			}
			return ""
		}
	default:
		a, aErr := strconv.ParseFloat(fmt.Sprint(got), 64)
		b, bErr := strconv.ParseFloat(fmt.Sprint(want), 64)
		if _, isValue := want.(string); got == want || isValue && aErr == nil && bErr == nil && math.Abs(a-b) <= 1e-9*max(1, math.Abs(b)) {
			return ""
		}
	}
	return fmt.Sprintf("got %.600s, want %.600s", fmt.Sprint(got), fmt.Sprint(want))
}

func roundTripQueries() []string {
	queries := []string{
		"load", "strange", "price", "latency", "visits", "timestamp(load)", "irate(bytes_total[1h])", "quantile_over_time(0.5, load[2h])",
		"rate(latency[1h])", "increase(latency[3h7m])", `delta(latency{kind="gauge"}[2h])`, "rate(requests[10m])", "increase(requests[1d])",
		`unique_count(visits[2h], "user", "page")`, `unique_count(visits[1d], "__value__")`, `unique_count(requests[1h], "user")`,
		`unique_intersection(orders[3h], orders[3h] offset 1d, "user")`,
	}
	for f := range strings.FieldsSeq("count sum avg min max last stddev") {
		queries = append(queries, f+"_over_time(load[1h])", f+"_over_time(price[5h10m])")
	}
	for f := range strings.FieldsSeq("rate delta resets changes") {
		queries = append(queries, f+"(bytes_total[2h])")
	}
	for f := range strings.FieldsSeq("count sum min max") {
		queries = append(queries, f+"_over_time(visits[20m])")
	}
	return queries
}

func expectSameAnswers(t *testing.T, got, want *store, from, to int64) {
	t.Helper()
	compare := func(path string, parameters url.Values) {
		t.Helper()
		if d := difference(got.fetch(path, parameters), want.fetch(path, parameters)); d != "" {
			t.Errorf("%s %v: %s", path, parameters, d)
		}
	}
	start, end := fmt.Sprint(from/hour*3600), fmt.Sprint(to/1000)
	for _, query := range roundTripQueries() {
		for _, step := range []string{"1h", "47m"} {
			compare("query_range", url.Values{"query": {query}, "start": {start}, "end": {end}, "step": {step}})
		}
	}
	compare("query_exemplars", url.Values{"query": {"bytes_total"}, "start": {start}, "end": {end}})
	compare("metadata", nil)
	compare("series", url.Values{"match[]": {`{__name__=~".+"}`}, "start": {start}, "end": {end}})
}

func TestExportThenImportChangesNoAnswer(t *testing.T) {
	for range *roundTripSeeds {
		seed := rand.Uint64()
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { roundTrip(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func roundTrip(t *testing.T, random *rand.Rand) {
	now, dir := time.Now().UnixMilli(), t.TempDir()
	from := now - 4*day
	h := historian{Rand: random, store: openStore(t, t.TempDir(), roundTripRules), symbols: writev2.NewSymbolTable()}
	h.writeAll(from, now-day)
	h.configure(roundTripRules + "retention: {raw: 2d}")
	h.post("/v1/admin/compact?expire=now", nil)
	h.writeAll(now-day-9*hour, now) // in the head, and partly over the blocks
	deleted := (from + h.Int64N(now-from)) / 1000
	h.succeed("delete", `{host="a"}`, "visits", "latency", h.asAdmin(), "--start", fmt.Sprint(deleted), "--end", fmt.Sprint(deleted+h.Int64N(20_000)+1))

	// Two exports that meet are as good as one, among expired hours or raw samples.
	const all = `{__name__=~".+"}`
	cut := fmt.Sprint([]int64{from + h.Int64N(12*hour), now - h.Int64N(46*hour)}[h.IntN(2)] / 1000)
	early, late := filepath.Join(dir, "early.jsonl"), filepath.Join(dir, "late.jsonl")
	h.succeed("export", all, "--end", cut, "-o", early)
	h.succeed("export", all, "--start", cut, "-o", late)
	newStore(t).expectFailure("import "+early+" "+late, "sketch_key_file")
	settings := "sketch_key_file: " + filepath.Join(h.data, "sketch.key") + "\n"
	if h.IntN(2) == 0 {
		settings += roundTripRules
	}
	twin := openStore(t, t.TempDir(), settings)
	twin.succeed("import", early, late)
	expectSameAnswers(t, twin, h.store, from, now)

	// What no query shows must be there bit for bit.
	floats := "export bytes_total load strange price --start " + fmt.Sprint((now-2*day+2*hour)/1000)
	exported := h.succeed(floats)
	if expectText(t, exported, `"starts":[`, `"versions":["`, `"exemplars":[{"trace"`, `"stale"`); twin.succeed(floats) != exported {
		t.Error("the raw samples differ")
	}
	expectText(t, h.succeed("export", all), `"expiredThrough"`, `"idle":true`, `"hashes"`, `"customValues"`)
	twin.post("/v1/admin/compact", nil)
	expectSameAnswers(t, twin, h.store, from, now)
}
