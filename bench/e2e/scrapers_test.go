package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// startShop starts a target with one metric of each type, which all change at
// every scrape. It returns its address.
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
	return shop.Listener.Addr().String()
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

func samplesSoFar(job string, shows ...string) lookUp {
	return lookUp{"query", url.Values{"query": {`{job="` + job + `"}[1h]`}, "time": {nowInSeconds()}}, shows}
}

func shopMetadata() (all []lookUp) {
	for name, kind := range map[string]string{
		"shop_orders_total": "counter", "shop_stock": "gauge", "shop_balance": "histogram", "shop_wait_seconds": "histogram", "shop_basket": "summary",
	} {
		all = append(all, lookUp{"metadata", url.Values{"metric": {name}}, []string{`"type":"` + kind}})
	}
	return all
}

// prometheusSample returns a sample configuration with short intervals, and
// the flags of the command that its comment shows.
func (d deployment) prometheusSample(t *testing.T, name string, oldAndNew ...string) (config string, flags []string) {
	t.Helper()
	config = d.read(t, "senders/"+name, append(oldAndNew, ": 15s", ": 1s", "deadline: 5s", "deadline: 200ms")...)
	_, command, found := strings.Cut(config, "prometheus --config.file="+name)
	if !found {
		t.Fatalf("%s does not say how to run it", name)
	}
	command, _, _ = strings.Cut(command, "\n")
	return strings.Replace(config, "send_interval: 1m", "send_interval: 500ms", 1), append(strings.Fields(command), "--scrape.discovery-reload-interval=100ms")
}

func (d deployment) startPrometheus(t *testing.T, s *server.Server, name string, oldAndNew ...string) {
	t.Helper()
	config, flags := d.prometheusSample(t, name, oldAndNew...)
	d.furnish(t, s.Dir)
	s.Flags = flags
	must(t, s.Configure(config))
	must(t, s.Start(t.Context()))
}

func TestSenderPrometheus(t *testing.T) {
	for _, sample := range []struct {
		name, contentType, classicAs string
		watchesRollcall              bool
	}{
		{"prometheus.yml", "application/x-protobuf", `"shop_wait_seconds_bucket"`, true},
		{"prometheus-write2.yml", "application/x-protobuf;proto=io.prometheus.write.v2.Request", `"shop_wait_seconds"`, false},
	} {
		t.Run(sample.name, func(t *testing.T) {
			d := newDeployment(t)
			rollcall, scraper := d.startRollcall(t), prepare(t, server.Prometheus)
			t.Parallel()
			d.startPrometheus(t, scraper, sample.name, "127.0.0.1:9090", startShop(t),
				"//rollcall:9201", "//"+watchWrites(t, rollcall, sample.contentType, "snappy"), "rollcall:9201", rollcall.Addr)
			awaitSamples(t, rollcall, "shop_balance")
			if sample.watchesRollcall {
				awaitAnswer(t, rollcall, `up{job="rollcall"} == 1`)
				eventually(t, func() error {
					if rules := (lookUp{path: "rules"}).from(t, scraper); !strings.Contains(rules, "RollcallDown") || strings.Count(rules, `"state":"inactive"`) != strings.Count(rules, `"alerting"`) {
						return fmt.Errorf("want every alert loaded and inactive, got %s", rules)
					}
					return nil
				})
			}

			exemplars := lookUp{"query_exemplars", url.Values{"query": {`{job="prometheus"}`}, "start": {"0"}, "end": {nowInSeconds()}},
				[]string{"shop_orders_total", "shop_balance", "trace-2"}}
			requireSameLookUps(t, rollcall, scraper, append(shopMetadata(), exemplars, samplesSoFar("prometheus", `"histograms"`, sample.classicAs))...)
		})
	}
}

// An agent keeps nothing to compare with, but each of the shop's readings says which scrape it was.
func TestSenderPrometheusAgent(t *testing.T) {
	d, prometheus := newDeployment(t), binaryOf(t, server.Prometheus)
	rollcall := d.startRollcall(t)
	t.Parallel()
	config, flags := d.prometheusSample(t, "prometheus-agent.yml",
		"127.0.0.1:9090", startShop(t), "rollcall:9201", watchWrites(t, rollcall, "application/x-protobuf", "snappy"))
	launch(t, d.folder(t, "agent.yml", config), prometheus, append(flags, "--config.file=agent.yml", "--web.listen-address=127.0.0.1:0")...)
	awaitSamples(t, rollcall, `shop_stock{cluster="main"}`)
	awaitAnswer(t, rollcall, "histogram_count(shop_balance) >= 6")
	inEveryState(t, rollcall, func(t *testing.T) {
		stock := ask(t, rollcall, promapi.Instant("shop_stock[1h]", time.Now())).Series[0].Values
		for i, got := range stock {
			if want := stock[0] - float64(i)/4; got != want {
				t.Fatalf("a scrape is missing or repeated in %v", stock)
			}
		}
	})
}

func TestSenderHAPairIsStoredOnce(t *testing.T) {
	d, shop := newDeployment(t), startShop(t)
	rollcall := d.startRollcall(t)
	pair := []*server.Server{prepare(t, server.Prometheus), prepare(t, server.Prometheus)}
	for i, replica := range pair {
		t.Setenv("REPLICA", strconv.Itoa(i))
		d.startPrometheus(t, replica, "prometheus-ha.yml", "node:9100", shop, "rollcall:9201", rollcall.Addr)
	}
	for _, s := range append(pair, rollcall) {
		awaitSamples(t, s, "shop_stock")
	}
	eventually(t, func() error {
		metrics, err := rollcall.Call(t.Context(), http.MethodGet, "/metrics", "")
		if err == nil && !regexp.MustCompile(`standby_samples_total{protocol="remote_write"} [1-9]`).Match(metrics) {
			return errors.New("no standby's samples are counted")
		}
		return err
	})

	// No two scrapes of the shop read the same, so a mix of the two would equal neither.
	stock := promapi.Instant("shop_stock[1h]", time.Now())
	inEveryState(t, rollcall, func(t *testing.T) {
		eventually(t, func() (all error) {
			for _, replica := range pair {
				want := ask(t, replica, stock).Series
				want[0].Labels["cluster"] = "main"
				err := promapi.DiffSeries(ask(t, rollcall, stock).Series, want, series.SameBits)
				if err == nil {
					return nil
				}
				all = errors.Join(all, err)
			}
			return all
		})
	})
}

// vmagent keeps nothing, so it sends a copy to a Prometheus.
func TestSenderVMAgent(t *testing.T) {
	_, err := checkout.VMAgent(t.Context())
	must(t, err)
	d := newDeployment(t)
	rollcall, reference := d.startRollcall(t), start(t, server.Prometheus)
	t.Parallel()
	dir := d.folder(t, "vmagent.yml", d.read(t, "senders/vmagent.yml", "15s", "1s", "node:9100", startShop(t)),
		"vmagent.sh", d.read(t, "senders/vmagent.sh", ":8429", ":0", "rollcall:9201", watchWrites(t, rollcall, "application/x-protobuf", "zstd")))
	launch(t, dir, "env", toolsFirst(), "sh", "vmagent.sh", "-remoteWrite.flushInterval=200ms",
		"-remoteWrite.url="+reference.URL()+"/api/v1/write", "-remoteWrite.forcePromProto=false,true", "-remoteWrite.queues=1")
	awaitSamples(t, rollcall, "shop_stock")
	requireSameLookUps(t, rollcall, reference, samplesSoFar("node", "shop_wait_seconds_bucket", "shop_basket"))
}
