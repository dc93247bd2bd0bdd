package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// startShop starts a target with one metric of each type, which all change at
// every scrape. It returns the configuration that scrapes it.
func startShop(t *testing.T) string {
	registry := prometheus.NewRegistry()
	metrics := promauto.With(registry)
	orders := metrics.NewCounter(prometheus.CounterOpts{Name: "shop_orders_total", Help: "Orders taken."})
	stock := metrics.NewGauge(prometheus.GaugeOpts{Name: "shop_stock", Help: "Goods in stock.", ConstLabels: prometheus.Labels{"shelf": "\"é\"\n1"}})
	native := metrics.NewHistogram(prometheus.HistogramOpts{Name: "shop_balance", Help: "Gains and losses.", NativeHistogramBucketFactor: 1.1})
	classic := metrics.NewHistogram(prometheus.HistogramOpts{Name: "shop_wait_seconds", Help: "Time in the queue.", Buckets: []float64{0.5, 2.5}})
	summary := metrics.NewSummary(prometheus.SummaryOpts{Name: "shop_basket", Help: "Goods in a basket.", Objectives: map[float64]float64{0.5: 0.05}})
	page := promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	var scrapes atomic.Int64
	shop := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n := float64(scrapes.Add(1))
		trace := prometheus.Labels{"trace_id": fmt.Sprint("trace-", n)}
		orders.(prometheus.ExemplarAdder).AddWithExemplar(n, trace)
		stock.Set(100 - n/4)
		native.(prometheus.ExemplarObserver).ObserveWithExemplar(math.Pow(-1.5, n), trace)
		native.Observe(0)
		classic.Observe(n / 2)
		summary.Observe(n)
		page.ServeHTTP(w, r)
	}))
	t.Cleanup(shop.Close)
	return server.ScrapeConfig(time.Second, &url.URL{Scheme: "http", Host: shop.Listener.Addr().String(), Path: "/metrics"})
}

// A lookUp is a call of the API, and text without which its answer proves nothing.
type lookUp struct {
	path   string
	params url.Values
	shows  []string
}

func (r lookUp) from(t *testing.T, s *server.Server) string {
	t.Helper()
	body, err := s.Call(t.Context(), http.MethodGet, "/api/v1/"+r.path+"?"+r.params.Encode(), "")
	must(t, err)
	// Any answer is taken as it is, but for the order of keys and of series.
	var answer struct{ Data any }
	must(t, json.Unmarshal(body, &answer))
	if query, ok := answer.Data.(map[string]any); ok && query["result"] != nil {
		answer.Data = query["result"]
	}
	items, ok := answer.Data.([]any)
	if !ok {
		items = []any{answer.Data}
	}
	var lines []string
	for _, item := range items {
		line, err := json.Marshal(item)
		must(t, err)
		lines = append(lines, string(line))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// requireSameLookUps waits for what is still on its way to either server.
func requireSameLookUps(t *testing.T, rollcall, reference *server.Server, all ...lookUp) {
	t.Helper()
	inEveryState(t, rollcall, func(t *testing.T) {
		for _, r := range all {
			eventually(t, func() error {
				got, want := r.from(t, rollcall), r.from(t, reference)
				if got != want || slices.ContainsFunc(r.shows, func(text string) bool { return !strings.Contains(got, text) }) {
					return fmt.Errorf("%s %v: got\n%s\nwant, with %q in it,\n%s", r.path, r.params, got, r.shows, want)
				}
				return nil
			})
		}
	})
}

func nowInSeconds() string {
	return strconv.FormatFloat(float64(time.Now().UnixMilli())/1000, 'f', 3, 64)
}

func samplesSoFar(shows ...string) lookUp {
	return lookUp{"query", url.Values{"query": {`{job="job0"}[1h]`}, "time": {nowInSeconds()}}, shows}
}

func shopMetadata() (all []lookUp) {
	for name, kind := range map[string]string{
		"shop_orders_total": "counter", "shop_stock": "gauge", "shop_balance": "histogram", "shop_wait_seconds": "histogram", "shop_basket": "summary",
	} {
		all = append(all, lookUp{"metadata", url.Values{"metric": {name}}, []string{`"type":"` + kind}})
	}
	return all
}

func TestSenderPrometheus(t *testing.T) {
	for _, version := range []struct{ name, contentType, scraping, classicAs string }{
		{"1.0", "application/x-protobuf", "", `"shop_wait_seconds_bucket"`},
		{"2.0", "application/x-protobuf;proto=io.prometheus.write.v2.Request", "convert_classic_histograms_to_nhcb: true, ", `"shop_wait_seconds"`},
	} {
		t.Run(version.name, func(t *testing.T) {
			rollcall, scraper := start(t, server.Rollcall), prepare(t, server.Prometheus)
			t.Parallel()
			scraping := strings.Replace(startShop(t), "global: {", "global: {scrape_native_histograms: true, "+version.scraping, 1)
			setup := documentedSetup(t, "Prometheus, remote write "+version.name, watchWrites(t, rollcall, version.contentType, "snappy"), rollcall.PutAddr)
			const sooner = "    queue_config: {batch_send_deadline: 200ms}\n    metadata_config: {send_interval: 500ms}\n"
			must(t, scraper.Configure(scraping+setup+sooner))
			scraper.Flags = []string{"--enable-feature=exemplar-storage,metadata-wal-records"}
			must(t, scraper.Start(t.Context()))
			awaitSamples(t, rollcall, "shop_balance")

			exemplars := lookUp{"query_exemplars", url.Values{"query": {`{job="job0"}`}, "start": {"0"}, "end": {nowInSeconds()}},
				[]string{"shop_orders_total", "shop_balance", "trace-2"}}
			requireSameLookUps(t, rollcall, scraper, append(shopMetadata(), exemplars, samplesSoFar(`"histograms"`, version.classicAs))...)
		})
	}
}

// vmagent keeps nothing, so it sends a copy to a Prometheus.
func TestSenderVMAgent(t *testing.T) {
	vmagent, err := checkout.VMAgent(t.Context())
	must(t, err)
	rollcall, reference := start(t, server.Rollcall), start(t, server.Prometheus)
	setup := documentedSetup(t, "vmagent", watchWrites(t, rollcall, "application/x-protobuf", "zstd"), rollcall.PutAddr)
	launch(t, configure(t, "scrape.yml", startShop(t)), vmagent, strings.TrimSpace(setup),
		"-remoteWrite.url="+reference.URL()+"/api/v1/write", "-remoteWrite.forcePromProto=false,true", "-remoteWrite.queues=1",
		"-remoteWrite.flushInterval=200ms", "-httpListenAddr=127.0.0.1:0", "-promscrape.config=scrape.yml")
	awaitSamples(t, rollcall, "shop_stock")
	requireSameLookUps(t, rollcall, reference, samplesSoFar("shop_wait_seconds_bucket", "shop_basket"))
}
