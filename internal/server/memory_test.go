package server

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"

	"github.com/rollcall-tsdb/rollcall/promql"
)

// startTight starts a server with room for about a thousand series.
func startTight(t *testing.T, configuration string, log *bytes.Buffer) *instance {
	s := &instance{t: t, client: &http.Client{Transport: &http.Transport{}}}
	opts := options(t, configuration)
	if opts.Memory = 2 << 20; log != nil {
		opts.Logger = slog.New(slog.NewTextHandler(log, nil))
	}
	s.launch(opts)
	return s
}

// many returns a range of series that differ in one label, with one sample each.
func many(from, to int, t time.Time, v float64, name, label string, more ...string) (entries []prompb.TimeSeries) {
	for i := from; i < to; i++ {
		entries = append(entries, series(samples(t, v), append([]string{"__name__", name, label, "secret" + strconv.Itoa(i)}, more...)...))
	}
	return entries
}

func TestNewSeriesPastTheBudgetAreRefusedAlone(t *testing.T) {
	var log bytes.Buffer
	s, now := startTight(t, "", &log), time.Now().Truncate(time.Second)
	s.write(many(0, 400, now, 1, "up", "instance")...)
	for i := range 3 {
		s.tryWrite(many(500*i, 500*i+500, now, 1, "requests", "user_id")...)
	}
	round := 0
	s.inEveryState(func() {
		round++
		then := now.Add(time.Duration(round) * time.Second)
		s.tryWrite(many(1000*round+1000, 1000*round+2000, then, 1, "requests", "user_id")...).expect(http.StatusBadRequest, "refused 1000 ")
		r := s.tryWrite(append(many(9000, 9100, then, 1, "requests", "user_id"), many(0, 400, then, float64(round), "up", "instance")...)...)
		r.expect(http.StatusBadRequest, "refused 100 and stored 400", `metric "requests"`, `label "user_id"`, "rule")
		if strings.Contains(r.body, "secret") {
			t.Errorf("the refusal quotes a value: %s", r.body)
		}
		s.expectTable("sum(up)", at(then), table{"{}": strconv.Itoa(400 * round)})
	})
	s.send(http.MethodGet, "/metrics", nil).expect(http.StatusOK, `rollcall_ingest_over_budget_total{protocol="remote_write"} 1100`)
	if reply := s.converse(fmt.Sprintf("put requests %d 1 user_id=new\n", now.Unix())); !strings.Contains(reply, `label "user_id"`) {
		t.Errorf("a put line got the reply %q", reply)
	}
	s.shutDown()
	// It is once for each of three starts, and once for put lines.
	if n := strings.Count(log.String(), "no room for new series"); n != 4 || strings.Contains(log.String(), "secret") {
		t.Errorf("the log tells of it %d times:\n%s", n, log.String())
	}
}

func TestRefusedEventsCountWhenTheyAreSentAgain(t *testing.T) {
	s := startTight(t, "rollups: [{match: views, kind: event, id: id, unique: [user]}]", nil)
	now := time.Now().Truncate(time.Minute)
	var events []prompb.TimeSeries
	for i := range 1500 {
		events = append(events, many(i, i+1, now, 1, "views", "url", "id", strconv.Itoa(i), "user", "ann")...)
	}
	s.tryWrite(events...).expect(http.StatusBadRequest, `metric "views"`, `label "url"`)
	s.opts.Memory = 0
	s.restart()
	// In another order it is another request.
	s.write(append(events[1:], events[0])...)
	s.expectTable("sum(count_over_time(views[5m]))", at(now.Add(time.Minute)), table{"{}": "1500"})
}

func TestAFoldedCounterThatWasIdleMayRiseDuringAFlood(t *testing.T) {
	s := startTight(t, "rollups: [{match: logins, kind: counter, unique: [user]}]", nil)
	now := time.Now().Truncate(time.Minute)
	s.write(series(samples(now, 5, 5), "__name__", "logins", "user", "ann"))
	for i := range 40 {
		s.tryWrite(many(100*i, 100*i+100, now, 1, "flood"+strconv.Itoa(i%10), "id")...)
	}
	s.write(series(samples(now.Add(10*time.Second), 8), "__name__", "logins", "user", "ann"))
	s.tryWrite(series(samples(now, 1, 1, 2), "__name__", "logins", "site", strings.Repeat("new", 300), "user", "bob")).expect(http.StatusBadRequest, "refused 3 ")
	s.expectTable("sum(increase(logins[5m]))", at(now.Add(time.Minute)), table{"{}": "3"})
}

func TestAQueryPastTheBudgetFailsAlone(t *testing.T) {
	s, now := start(t, ""), time.Now().Truncate(time.Second)
	s.write(many(0, 60_000, now, 1, "requests", "user_id")...)
	s.write(many(0, 10_000, now, 1, "up", "instance")...)
	s.compact()
	s.opts.Memory = 2 << 20
	s.restart()
	// Were their memory not given back, the later ones would find none.
	for range 5 {
		s.queryRange("count(requests)", at(now)).expect(http.StatusUnprocessableEntity, "8 MiB", "--memory")
		s.get("series", "match[]", "requests").expect(http.StatusUnprocessableEntity, "--memory")
		s.expectTable("count(up)", at(now), table{"{}": "10000"})
	}
	// These fit one at a time.
	var asking sync.WaitGroup
	for range 4 {
		asking.Go(func() { s.get("series", "match[]", "up").expect(http.StatusOK, "secret9999") })
	}
	asking.Wait()
}

func TestAFloodOfACountersInputsStaysWithinTheBudget(t *testing.T) {
	s := startTight(t, "rollups: [{match: logins, kind: counter, unique: [user]}]", nil)
	r := s.tryWrite(many(0, 2000, time.Now(), 1, "logins", "user")...).expect(http.StatusBadRequest, "limits.counter_inputs")
	if strings.Contains(r.body, "secret") {
		t.Errorf("the refusal quotes a folded value: %s", r.body)
	}
}

// startWithWideAnswers starts a server whose queries share 8 MiB, and returns steps at which g has 100,000 points.
func startWithWideAnswers(t *testing.T) (*instance, grid) {
	s := startTight(t, "", nil)
	for i := range 100 {
		value := func(elapsed float64) float64 { return float64(i) + elapsed/7 }
		s.write(series(scrapes(longAgo, 1000*time.Minute, time.Minute, value), "__name__", "g", "id", strconv.Itoa(i)))
	}
	return s, grid{longAgo.Add(time.Minute), time.Minute, 1000}
}

func TestWhatPrometheusEngineHoldsCountsAgainstTheBudget(t *testing.T) {
	s, steps := startWithWideAnswers(t)
	// These hold far more points than they are handed, so the first allowance is too small.
	queries := []string{
		"sum(g @ end() + time())", "sum(max_over_time((g @ start() * time())[5m:1m] offset 3m))", "sum(quantile_over_time(time() / 1e10, g[3m]))",
	}
	var answers []string
	for _, query := range queries {
		answers = append(answers, s.queryRange(query, steps).expect(http.StatusOK, `"values"`).body)
	}

	others := s.db.NewClaim()
	if err := others.Take(7 << 20); err != nil {
		t.Fatal(err)
	}
	s.queryRange("sum(g @ end() + time())", grid{steps.start, steps.step, 10}).expect(http.StatusOK)
	answered := make(chan response)
	go func() { answered <- s.queryRange(queries[0], steps) }()
	select {
	case r := <-answered:
		t.Fatalf("while others held the memory, the query got %d", r.status)
	case <-time.After(300 * time.Millisecond):
	}
	others.Release()
	(<-answered).expect(http.StatusOK, answers[0])

	s.opts.Memory = 0
	s.restart()
	for i, query := range queries {
		s.queryRange(query, steps).expect(http.StatusOK, answers[i])
	}
}

func TestAnAnswerHoldsItsMemoryUntilItIsReleased(t *testing.T) {
	s, steps := startWithWideAnswers(t)
	spare := func() int64 {
		bytes, _ := s.db.NewClaim().Room()
		return bytes
	}
	idle, engine := spare(), promql.NewEngine(s.db, promql.Options{})
	for _, query := range []string{"g", "g @ end() + time()"} {
		result := must(engine.Query(t.Context(), promql.Request{Query: query, Start: steps.start.UnixMilli(), End: steps.start.Add(999 * time.Minute).UnixMilli(), Step: 60_000}))
		if spare() >= idle {
			t.Errorf("%s: its answer holds nothing", query)
		}
		if result.Release(); spare() != idle {
			t.Errorf("%s: memory is held after its release", query)
		}
		// Were it not released by the API, the later ones would find none.
		for range 9 {
			s.queryRange(query, steps).expect(http.StatusOK)
			s.send(http.MethodGet, "/v1/query-range?"+form("query", query, "start", seconds(longAgo), "end", seconds(longAgo.Add(1000*time.Minute)), "step", "60", "limit", "1"), nil).expect(http.StatusOK)
		}
	}
}

func TestRemoteReadOfSamplesKeepsWithinTheBudget(t *testing.T) {
	s, _ := startWithWideAnswers(t)
	all := selecting("g", 0, math.MaxInt64)
	for range 3 {
		if lines, err := s.read(prompb.ReadRequest_SAMPLES, all); err != nil || len(lines) != 100_000 {
			t.Errorf("got %d samples and %v", len(lines), err)
		}
	}
	s.sendProto("/api/v1/read", writeV1, &prompb.ReadRequest{Queries: []*prompb.Query{all, all}}).expect(http.StatusBadRequest, "--memory")
}
