package ingest_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const now = ingesttest.Now

// point is the entry of the simplest format there could be.
type point struct {
	spelling []byte
	pairs    [][]byte
	t        int64
	v        float64
	h        *histogram.Histogram
}

func newPoint(t int64, v float64, pairs ...string) point {
	p := point{spelling: fmt.Appendf(nil, "%q", pairs), t: t, v: v}
	for _, text := range pairs {
		p.pairs = append(p.pairs, []byte(text))
	}
	return p
}

type sender struct {
	t       testing.TB
	writer  *ingest.Writer
	queue   *ingest.Queue[point]
	decoded int
}

func newSender(t testing.TB, in *ingest.Ingester, format ingest.Format) *sender {
	s := &sender{t: t, writer: in.NewWriter(format)}
	s.queue = ingest.NewQueue(s.writer, s)
	return s
}

func (s *sender) Labels(p *point, ls *ingest.Labels) error {
	s.decoded++
	for i := 0; i < len(p.pairs); i += 2 {
		ls.Add(p.pairs[i], p.pairs[i+1])
	}
	return nil
}

func (s *sender) Write(p *point) {
	if p.h != nil {
		s.writer.AddHistogram(0, p.t, tsdb.Histogram{Int: p.h})
		return
	}
	_ = s.writer.Add(0, p.t, p.v)
}

func (s *sender) push(points []point) {
	for _, p := range points {
		s.queue.Push(s.writer.Hash(p.spelling), p)
	}
	s.queue.Flush()
}

func (s *sender) send(points ...point) ingest.Result {
	s.t.Helper()
	s.push(points)
	result, err := s.writer.Commit()
	if err != nil {
		s.t.Fatal(err)
	}
	return result
}

func manyLabels(n int) []string {
	pairs := []string{"__name__", "m"}
	for i := 1; i < n; i++ {
		pairs = append(pairs, fmt.Sprint("l", i), "v")
	}
	return pairs
}

func TestMalformedSeriesHurtsOnlyItself(t *testing.T) {
	for cause, pairs := range map[string][]string{
		"no metric name":                      {"job", "a"},
		"has no metric name":                  {"__name__", ""},
		"the series has no metric name":       {},
		"a label has no name":                 {"__name__", "m", "", "a"},
		`"a" is repeated`:                     {"__name__", "m", "a", "1", "b", "2", "a", "3"},
		`label "a" is repeated`:               {"__name__", "m", "a", "1", "a", "1"},
		"name is not valid UTF-8":             {"__name__", "m", "\xff", "1"},
		`value of label "a" is not valid`:     {"__name__", "m", "a", "\xff"},
		`"__rollcall__" is reserved`:          {"__name__", "m", "__rollcall__", "event"},
		`"__where__" is reserved`:             {"__name__", "m", "__where__", "1"},
		`"__bucket__" is reserved`:            {"__name__", "m", "__bucket__", "1"},
		"name is longer than 1024 bytes":      {"__name__", "m", strings.Repeat("n", ingest.MaxNameBytes+1), "1"},
		`label "a" is longer than 16384 byte`: {"__name__", "m", "a", strings.Repeat("v", ingest.MaxValueBytes+1)},
		"more than 256 labels":                manyLabels(ingest.MaxLabels + 1),
	} {
		t.Run(cause, func(t *testing.T) {
			store := ingesttest.Open(t)
			result := newSender(t, store.Ingester, ingest.RemoteWrite1).
				send(newPoint(1, 1, "__name__", "before"), newPoint(1, 2, pairs...), newPoint(1, 3, "__name__", "after"))
			if text := result.Refusals(); result.Refused != 1 || !strings.Contains(text, cause) || len(text) > 600 {
				t.Errorf("got %q", text)
			}
			store.Want(`{__name__="before"} 1@1`, `{__name__="after"} 3@1`)
		})
	}
}

func TestSeriesAtTheLimitsIsStored(t *testing.T) {
	store := ingesttest.Open(t)
	pairs := append(manyLabels(ingest.MaxLabels-1), strings.Repeat("n", ingest.MaxNameBytes), strings.Repeat("v", ingest.MaxValueBytes))
	newSender(t, store.Ingester, ingest.RemoteWrite1).send(newPoint(1, 1, pairs...))
	store.WantForGood(labels.FromStrings(pairs...).String() + " 1@1")
}

func TestEverySpellingOfALabelSetIsOneSeries(t *testing.T) {
	rng, store := ingesttest.Rand(t), ingesttest.Open(t)
	s := newSender(t, store.Ingester, ingest.RemoteWrite1)
	samples := map[string]string{}
	for i := range int64(2000) {
		ls := [][]string{{"__name__", "m"}}
		for _, name := range []string{"A", "a.b", "é"} {
			if rng.IntN(3) > 0 {
				ls = append(ls, []string{name, []string{"", "x", "y\n"}[rng.IntN(3)]})
			}
		}
		rng.Shuffle(len(ls), func(a, b int) { ls[a], ls[b] = ls[b], ls[a] })
		pairs := slices.Concat(ls...)
		s.push([]point{newPoint(i, 1, pairs...)})
		samples[labels.FromStrings(pairs...).WithoutEmpty().String()] += " " + ingesttest.Float(0, i, 1)
		if rng.IntN(100) == 0 {
			s.send()
		}
	}
	s.send()
	var want []string
	for series, text := range samples {
		want = append(want, series+text)
	}
	store.Want(want...)
}

func TestRefusalsNameTheFirstFewAndCountTheRest(t *testing.T) {
	store := ingesttest.Open(t)
	points := []point{newPoint(now, 1, "__name__", "good")}
	for i := range 20 {
		points = append(points, newPoint(-1, 1, "__name__", fmt.Sprint("bad", i)))
	}
	text := newSender(t, store.Ingester, ingest.PutLines).send(points...).Refusals()
	if !strings.HasPrefix(text, "refused 20 and stored 1: ") || !strings.Contains(text, `"bad4"`) || !strings.HasSuffix(text, "; and 15 more") {
		t.Errorf("got %q", text)
	}
	stored, refused := store.Counter("rollcall_ingest_samples_total", "opentsdb_line"), store.Counter("rollcall_ingest_refused_total", "opentsdb_line")
	if stored != 1 || refused != 20 || !strings.Contains(store.Log(), "bad0") {
		t.Errorf("counted %d stored and %d refused, and logged %q", stored, refused, store.Log())
	}
	store.Want(`{__name__="good"} 1@1700000000000`)
}

func TestSpellingsAreKnownOnlyToTheirFormatAndRules(t *testing.T) {
	store := ingesttest.Open(t)
	p := newPoint(1, 1, "__name__", "m")
	for _, s := range []*sender{
		newSender(t, store.Ingester, ingest.RemoteWrite1),
		newSender(t, store.Ingester, ingest.PutLines),
		newSender(t, ingest.New(store.DB, ingest.Options{}), ingest.PutLines),
	} {
		s.send(p)
		s.send(p)
		if s.decoded != 1 {
			t.Errorf("labels were decoded %d times, want once", s.decoded)
		}
	}
}

// eventRules has a rule for each way to fold. The first hides the last.
func eventRules() []downsample.Rule {
	dropping := ingesttest.EventRule("views", "user", downsample.ValueLabel)
	dropping.Match = append(dropping.Match, labels.MustNewMatcher(labels.MatchRegexp, "site", "a|b.*"))
	dropping.Drop = []string{"referrer"}
	keeping := ingesttest.EventRule("clicks")
	keeping.Keep = []string{"url"}
	return []downsample.Rule{dropping, keeping, ingesttest.EventRule("clicks", "url")}
}

func TestFirstMatchingRuleFolds(t *testing.T) {
	store := ingesttest.Open(t, eventRules()...)
	view := newPoint(1000, 3, "user", "secret1", "__name__", "views", "site", "a", "referrer", "secret2")
	stale := math.Float64frombits(value.StaleNaN)
	result := newSender(t, store.Ingester, ingest.RemoteWrite1).send(
		view, view, newPoint(2000, -1, "__name__", "views", "site", "a"),
		newPoint(3000, stale, "__name__", "views", "site", "a", "user", "secret3"),
		newPoint(3000, stale, "__name__", "views", "site", "b"),
		newPoint(1000, 1, "__name__", "views", "site", "c", "user", "plain"),
		newPoint(1000, 1, "__name__", "clicks", "url", "/1", "ip", "secret4"),
	)
	if result.Samples != 7 || result.Refused != 0 {
		t.Errorf("got %+v", result)
	}
	store.WantNowhere("secret")
	store.WantForGood(`{__name__="views", site="a"} 5@60000`, `{__name__="views", site="c", user="plain"} 1@1000`, `{__name__="clicks", url="/1"} 1@60000`)
}

func TestFoldedValuesAppearInNoRefusal(t *testing.T) {
	native := newPoint(1, 0, "__name__", "views", "site", "a", "user", "secret")
	native.h = &histogram.Histogram{}
	for name, p := range map[string]point{
		"bad time":             newPoint(-5, 1, "__name__", "views", "site", "a", "user", "secret"),
		"histogram":            native,
		"repeated":             newPoint(1, 1, "__name__", "views", "site", "a", "user", "secret", "user", "secret2"),
		"not UTF-8":            newPoint(1, 1, "__name__", "views", "site", "a", "user", "secret\xff"),
		"too long":             newPoint(1, 1, "__name__", "views", "site", "a", "user", strings.Repeat("secret", 5000)),
		"garbled label name":   newPoint(1, 1, "__name__", "views", "site", "a", "us\xffer", "secret"),
		"garbled matcher":      newPoint(1, 1, "__name__", "views", "site", "\xff", "referrer", "secret"),
		"no metric name":       newPoint(1, 1, "ip", "secret"),
		"two metric names":     newPoint(1, 1, "__name__", "other", "__name__", "clicks", "ip", "secret"),
		"not on the keep list": newPoint(1, 1, "__name__", "clicks", "ip", "secret", "__where__", "x"),
	} {
		t.Run(name, func(t *testing.T) {
			store := ingesttest.Open(t, eventRules()...)
			result := newSender(t, store.Ingester, ingest.RemoteWrite1).send(p)
			if result.Refused != 1 {
				t.Fatalf("got %+v", result)
			}
			store.WantNowhere("secret", result.Refusals())
		})
	}
}

func TestRulesForOtherMetricsHideNothing(t *testing.T) {
	store := ingesttest.Open(t, eventRules()...)
	result := newSender(t, store.Ingester, ingest.RemoteWrite1).send(newPoint(1, 1, "__name__", "up", "job", "a", "job", "b"))
	if want := `label "job" is repeated, in {__name__="up", job="a", job="b"}`; !slices.Equal(result.Reasons, []string{want}) {
		t.Errorf("got %q, want %q", result.Reasons, want)
	}
}

func hostPoints(n int) (points []point) {
	for i := range n {
		points = append(points, newPoint(now, 1, "__name__", "cpu", "host", fmt.Sprint(i), "long", strings.Repeat("x", i%400)))
	}
	return points
}

func viewPoints(n int) (points []point) {
	for i := range n {
		points = append(points, newPoint(now, 1, "__name__", "views", "user", fmt.Sprint("user-", i), "site", "a", "url", fmt.Sprint("/page/", i%200)))
	}
	return points
}

func TestWarmPathsDoNotAllocate(t *testing.T) {
	for name, points := range map[string][]point{"known series": hostPoints(500), "events": viewPoints(500)} {
		s := newSender(t, ingesttest.Open(t, eventRules()...).Ingester, ingest.RemoteWrite1)
		s.send(points...)
		// The count includes the store's background work, which can only add to it.
		least := math.Inf(1)
		for try := 0; try < 50 && least > 0; try++ {
			least = min(least, testing.AllocsPerRun(20, func() { s.push(points); s.writer.Reset() }))
		}
		if least != 0 {
			t.Errorf("%s: %v allocations a batch", name, least)
		}
	}
}

func BenchmarkEvents(b *testing.B) {
	s, points := newSender(b, ingesttest.Open(b, ingesttest.EventRule("views", "user")).Ingester, ingest.RemoteWrite1), viewPoints(2000)
	s.send(points...)
	for b.Loop() {
		s.push(points)
		s.writer.Reset()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(points)), "ns/event")
}
