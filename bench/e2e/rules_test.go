package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

type visitor struct{ user, path string }

// A site is a target that has a counter for each user and path.
type site struct {
	mu       sync.Mutex
	counters map[visitor]int // nil while it is down
	scrapes  int
}

func (s *site) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.scrapes++; s.counters == nil {
		http.Error(w, "restarting", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	for v, count := range s.counters {
		_, _ = fmt.Fprintf(w, "requests_total{user_id=%q,path=%q} %d\n", v.user, v.path, count)
	}
	_, _ = fmt.Fprintf(w, "scrapes_total %d\n", s.scrapes)
}

// show sets the counters, and returns the number of a scrape that has had them.
func (s *site) show(t *testing.T, prometheus *server.Server, counters map[visitor]int) (scrape int) {
	t.Helper()
	s.mu.Lock()
	s.counters, scrape = maps.Clone(counters), s.scrapes+2
	s.mu.Unlock()
	must(t, prometheus.Await(t.Context(), "two scrapes", 20*time.Millisecond, func(context.Context) (bool, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.scrapes >= scrape, nil
	}))
	return scrape
}

func startWithRules(t *testing.T, rules string) *server.Server {
	t.Helper()
	rollcall := prepare(t, server.Rollcall)
	must(t, rollcall.Configure("rollups: "+rules))
	must(t, rollcall.Start(t.Context()))
	return rollcall
}

// requireByPath checks a query now, by its series' path label.
func requireByPath(t *testing.T, rollcall *server.Server, expr string, want map[string]float64) {
	t.Helper()
	got := map[string]float64{}
	for _, s := range ask(t, rollcall, promapi.Instant(expr, time.Now())).Series {
		got[s.Labels["path"]] = s.Values[0]
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", expr, got, want)
	}
}

func TestScrapedCountersAddUpThroughRestartsOfTheTargetAndOfRollcall(t *testing.T) {
	t.Logf("-seed %d", *seed)
	rng := rand.New(rand.NewPCG(*seed, 0))
	rollcall := startWithRules(t, "[{match: requests_total, kind: counter, unique: [user_id], exact: true}]")
	target, counters := new(site), map[visitor]int{}
	for i := range 40 {
		counters[visitor{fmt.Sprint("u", i/2), []string{"/a", "/b"}[i%2]}] = 1000 + i
	}
	counters[visitor{"u19", "/idle"}] = 7
	web := httptest.NewServer(target)
	t.Cleanup(web.Close)
	prometheus := prepare(t, server.Prometheus)
	must(t, prometheus.Configure(server.ScrapeConfig(200*time.Millisecond, &url.URL{Scheme: "http", Host: web.Listener.Addr().String(), Path: "/"})+
		fmt.Sprintf("remote_write: [{url: %q, queue_config: {batch_send_deadline: 100ms, max_backoff: 100ms, max_shards: 1}}]\n", rollcall.URL()+"/api/v1/write")))
	must(t, prometheus.Start(t.Context()))
	arrive := func() {
		awaitAnswer(t, rollcall, fmt.Sprint("scrapes_total >= ", target.show(t, prometheus, counters)))
	}

	// Only the first five users ever do anything.
	totals := map[string]float64{"/idle": 0}
	browse := func() {
		for i := range 10 {
			v, requests := visitor{fmt.Sprint("u", i/2), []string{"/a", "/b"}[i%2]}, 1+rng.IntN(5)
			counters[v] += requests
			totals[v.path] += float64(requests)
		}
		target.show(t, prometheus, counters)
	}
	arrive()
	browse()
	target.show(t, prometheus, nil)
	for v := range counters {
		counters[v] = 0
	}
	browse()
	arrive()
	browse()
	rollcall.Kill()
	browse()
	must(t, rollcall.Start(t.Context()))
	browse()
	arrive()
	prometheus.Kill()

	inEveryState(t, rollcall, func(t *testing.T) {
		requireByPath(t, rollcall, `sum by (path) (increase(requests_total[1h]))`, totals)
		requireByPath(t, rollcall, `unique_count(requests_total[1h], "user_id")`, map[string]float64{"": 5})
		requireByPath(t, rollcall, `count by (path) (sum by (path, user_id) (rate(requests_total[1h])) > 0)`, map[string]float64{"/a": 5, "/b": 5})
	})
}

// postOrders sends one batch of events, each with an ID of its own.
func postOrders(t *testing.T, rollcall *server.Server, batch, size int) (acknowledged bool) {
	var body strings.Builder
	for i := range size {
		fmt.Fprintf(&body, `{"order":"%d-%d"}`+"\n", batch, i)
	}
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, rollcall.URL()+"/api/v1/events?metric=orders", strings.NewReader(body.String()))
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusNoContent
}

func TestEventsResentAfterAKillCountOnce(t *testing.T) {
	const rounds, fresh, size = 4, 30, 200
	t.Logf("-seed %d", *seed)
	rng := rand.New(rand.NewPCG(*seed, 0))
	rollcall := startWithRules(t, "[{match: orders, kind: event, id: order}]")
	for round := range rounds {
		var (
			answered atomic.Int64
			running  sync.WaitGroup
		)
		killAt := 1 + rng.Int64N(fresh/2)
		for i := range fresh {
			running.Go(func() {
				if postOrders(t, rollcall, round*fresh+i, size) && answered.Add(1) == killAt {
					rollcall.Kill()
				}
			})
		}
		running.Wait()
		must(t, rollcall.Start(t.Context()))
		for batch := range (round + 1) * fresh {
			if !postOrders(t, rollcall, batch, size) {
				t.Fatalf("round %d: batch %d was not acknowledged", round, batch)
			}
		}
		requireByPath(t, rollcall, `count_over_time(orders[1h])`, map[string]float64{"": float64((round + 1) * fresh * size)})
		if round == 1 {
			must(t, rollcall.Compact(t.Context()))
		}
	}
}
