package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// The last step of a range lies after the stale markers, so these also show
// that series end where Prometheus ends them.
var selfScrapeQueries = []string{
	`up`,
	`{__name__=~".+"}`,
	`{__name__=~"go_gc_.*|process_.*", job!=""}`,
	`prometheus_http_requests_total{handler!~"/api/.*", code="200", missing=""}`,
	`prometheus_engine_query_duration_seconds{quantile="0.99"}`,
	`go_goroutines offset 3s`,
	`go_goroutines offset -2s`,
	`timestamp(up)`,
	`absent(up)`,
	`absent_over_time(no_such_metric{job="x"}[5s])`,
	`rate(process_cpu_seconds_total[5s])`,
	`rate(prometheus_http_requests_total[1h])`,
	`irate(go_memstats_alloc_bytes_total[5s])`,
	`increase(prometheus_tsdb_head_samples_appended_total[7500ms])`,
	`delta(go_memstats_heap_alloc_bytes[6s])`,
	`idelta(go_memstats_heap_objects[6s])`,
	`deriv(go_memstats_mallocs_total[8s])`,
	`predict_linear(go_memstats_mallocs_total[8s], 60)`,
	`resets(go_memstats_heap_alloc_bytes[1m])`,
	`changes(scrape_duration_seconds[10s])`,
	`count_over_time(up[2h])`,
	`sum_over_time(scrape_duration_seconds[4s] offset 1s)`,
	`avg_over_time(go_memstats_heap_inuse_bytes[10s])`,
	`min_over_time(scrape_duration_seconds[5s])`,
	`max_over_time(prometheus_engine_query_duration_seconds[5s])`,
	`last_over_time(go_goroutines[5s])`,
	`present_over_time(up[3s])`,
	`stddev_over_time(scrape_duration_seconds[10s])`,
	`stdvar_over_time(scrape_duration_seconds[10s])`,
	`quantile_over_time(0.9, scrape_duration_seconds[10s])`,
	`max_over_time(rate(go_memstats_mallocs_total[3s])[10s:2s])`,
	`sum(prometheus_http_requests_total)`,
	`sum by (handler) (rate(prometheus_http_requests_total[5s]))`,
	`sum without (le) (increase(prometheus_http_response_size_bytes_bucket[5s]))`,
	`count by (__name__) ({__name__=~".+"})`,
	`avg by (job) (go_gc_duration_seconds)`,
	`min(go_gc_duration_seconds)`,
	`max by (slice) (prometheus_engine_query_duration_seconds)`,
	`group by (code) (prometheus_http_requests_total)`,
	`stddev(prometheus_http_requests_total)`,
	`quantile(0.9, prometheus_http_requests_total)`,
	`count_values("value", prometheus_http_requests_total)`,
	`topk(1, {__name__=~"go_memstats_(sys|heap_alloc|stack_inuse)_bytes"})`,
	`histogram_quantile(0.9, sum by (le, handler) (rate(prometheus_http_request_duration_seconds_bucket[10s])))`,
	`go_memstats_heap_inuse_bytes / go_memstats_sys_bytes * 100`,
	`prometheus_http_requests_total > 2`,
	`prometheus_http_requests_total > bool 2`,
	`go_goroutines * on (instance) group_left (version) go_info`,
	`go_goroutines and up or vector(0)`,
	`prometheus_http_requests_total unless on (handler) prometheus_http_requests_total{handler="/metrics"}`,
	`label_replace(up, "port", "$1", "instance", ".*:(.*)")`,
	`clamp_max(round(go_memstats_sys_bytes / 1e6), 50)`,
	`scalar(go_threads) + time()`,
}

func TestRealPrometheusAndRollcallAnswerAlike(t *testing.T) {
	rollcall := start(t, server.Rollcall)
	began := time.Now()
	prometheus := scrapeSelfInto(t, rollcall, 20)
	ended := time.Now()
	scraped := ask(t, prometheus, promapi.Instant(`up[1h]`, ended)).Series[0].Times
	midway := time.UnixMilli(scraped[len(scraped)/2])

	// Look-ups are only as precise as blocks, so these cover all the data.
	from, to := began.Add(-time.Minute), ended.Add(time.Minute)
	requests := []promapi.Request{
		promapi.Series(from, to, `{__name__=~".+"}`),
		promapi.Series(from, to, `up`, `{handler=~"/api/v1/.*", code!="500"}`),
		promapi.LabelNames(from, to),
		promapi.LabelNames(from, to, `prometheus_http_requests_total`),
		promapi.LabelValues(series.NameLabel, from, to),
		promapi.LabelValues("le", from, to),
		promapi.LabelValues("handler", from, to, `prometheus_http_request_duration_seconds_count`),
		promapi.Instant(`{__name__=~".+"}[1h]`, ended),
		promapi.Instant(fmt.Sprintf(`rate(go_memstats_mallocs_total[5s] @ %d)`, midway.Unix()), ended),
	}
	var expected []expectation
	expect := func(request promapi.Request) (hasData bool) {
		answer := ask(t, prometheus, request)
		expected = append(expected, expectation{request, answer, promapi.Rounding(0)})
		return !answer.Empty()
	}
	for _, expr := range selfScrapeQueries {
		// Steps that hit a sample's time exactly test the edges of windows.
		requests = append(requests, promapi.Range(expr, midway.Add(-15*time.Second), ended.Add(3*time.Second), time.Second))
		expect(promapi.Range(expr, began, ended, 2300*time.Millisecond))
		expect(promapi.Instant(expr, midway))
		expect(promapi.Instant(expr, ended))
	}
	for _, request := range requests {
		if !expect(request) {
			t.Errorf("%v: empty in Prometheus, so it proves nothing", request)
		}
	}
	prometheus.Kill()
	requireAnswers(t, rollcall, expected)
}

// scrapeSelfInto returns a Prometheus that has scraped itself at least so many
// times, has stopped doing so, and has sent everything to rollcall.
func scrapeSelfInto(t *testing.T, rollcall *server.Server, scrapes float64) *server.Server {
	t.Helper()
	prometheus := prepare(t, server.Prometheus)
	remoteWrite := fmt.Sprintf("remote_write: [{url: %q, queue_config: {batch_send_deadline: 200ms}}]\n",
		rollcall.URL()+"/api/v1/write")
	must(t, prometheus.Configure(server.ScrapeConfig(time.Second, prometheus.MetricsURL())+remoteWrite))
	must(t, prometheus.Start(t.Context()))
	awaitAnswer(t, prometheus, fmt.Sprintf(`count_over_time(up[1h]) >= %g`, scrapes))

	// A job that loses its target ends its series with stale markers. They come
	// last, so a server that has them all has all the samples too.
	must(t, prometheus.Configure(server.ScrapeConfig(time.Second)+"  - {job_name: job0}\n"+remoteWrite))
	must(t, prometheus.Reload(t.Context()))
	const allEnded = `absent({__name__=~".+"}) and on () count_over_time(up[1h])`
	awaitAnswer(t, prometheus, allEnded)
	awaitAnswer(t, rollcall, allEnded)
	return prometheus
}

func awaitAnswer(t *testing.T, s *server.Server, expr string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, s.Await(ctx, expr, 200*time.Millisecond, func(ctx context.Context) (bool, error) {
		answer, err := s.Ask(ctx, promapi.Instant(expr, time.Now()))
		return !answer.Empty(), err
	}))
}
