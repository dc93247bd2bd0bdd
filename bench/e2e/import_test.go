package e2e

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// faultyProxy passes each answer to a remote read through spoil.
func faultyProxy(t *testing.T, s *server.Server, spoil func(reply *http.Response, body []byte) []byte) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Addr})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(reply *http.Response) error {
		if reply.Request.URL.Path != "/api/v1/read" {
			return nil
		}
		body, err := io.ReadAll(reply.Body)
		reply.Body.Close()
		reply.Header.Del("Content-Length")
		reply.Body = io.NopCloser(bytes.NewReader(spoil(reply, body)))
		return err
	}
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	return front.URL
}

func TestImportCopiesARealPrometheusAcrossBreaks(t *testing.T) {
	rollcall, prometheus := start(t, server.Rollcall), prepare(t, server.Prometheus)
	t.Parallel()
	const minutes, storage = 5 * 60, "storage: {tsdb: {out_of_order_time_window: 1y}}\n"
	shop := server.ScrapeConfig(time.Second, &url.URL{Scheme: "http", Host: startShop(t), Path: "/metrics"})
	scraping := strings.Replace(shop, "global: {", "global: {scrape_native_histograms: true, ", 1)
	must(t, prometheus.Configure(scraping+storage))
	must(t, prometheus.Start(t.Context()))
	first := time.Now().Add(-100 * 24 * time.Hour).Truncate(time.Hour)
	var history series.Set
	for host := range 20 {
		s := series.Series{Labels: series.Labels{series.NameLabel: fmt.Sprint("old", host%3), "host": fmt.Sprint(host)}}
		for i := range minutes {
			s.Append(first.Add(time.Duration(i)*time.Minute).UnixMilli(), math.Sqrt(float64(i*host)))
		}
		history = append(history, s)
	}
	must(t, load.Replay(t.Context(), prometheus.URL(), history))
	awaitAnswer(t, prometheus, "count_over_time(shop_balance[1h]) >= 2")

	var faults atomic.Int64
	var mended atomic.Bool
	from := faultyProxy(t, prometheus, func(reply *http.Response, body []byte) []byte {
		receipts, _ := rollcall.Call(t.Context(), http.MethodGet, "/v1/imports", "") // With no answer there is no fault, and the test fails.
		switch windows := bytes.Count(receipts, []byte(" through ")); {
		case mended.Load() || len(body) == 0:
		case windows == 2 && faults.Add(1) <= 2: // a look at the third window, and then its copy
			return body[:len(body)-1]
		case windows == 2 && faults.Load() == 3:
			reply.StatusCode = http.StatusServiceUnavailable
			return []byte("busy")
		case windows == 3:
			reply.StatusCode = http.StatusGone
			return []byte("gone")
		}
		return body
	})
	run := func() (string, error) {
		said, err := exec.CommandContext(t.Context(), binaries[server.Rollcall], "import", "--url", rollcall.URL(), "--from", from, "--window=1h").CombinedOutput()
		t.Logf("%s", said)
		return string(said), err
	}
	if said, err := run(); err == nil || !strings.Contains(said, "broke off") || !strings.Contains(said, "busy; trying again") || !strings.Contains(said, "gone") {
		t.Fatalf("the first run ended with %v", err)
	}
	// Three whole windows are there: the first sample, which ends an hour, and two hours more.
	counts := ask(t, rollcall, promapi.Instant(`count_values("n", count_over_time(old0[1y]))`, time.Now())).Series
	if len(counts) != 1 || counts[0].Values[0] != 7 || counts[0].Labels["n"] != "121" {
		t.Fatalf("after the break, the counts are %v", counts)
	}

	mended.Store(true)
	must(t, rollcall.Restart(t.Context()))
	scraped := samplesSoFar("job0", `"histograms"`, "shop_wait_seconds_bucket")
	if said, err := run(); err != nil || !strings.Contains(said, "Going on after") || !strings.Contains(said, "Counts match") {
		t.Fatalf("the second run ended with %v", err)
	}
	requireSameLookUps(t, rollcall, prometheus, scraped, lookUp{"query", url.Values{"query": {`{host!=""}[1y]`}}, []string{"old2"}})
}
