package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/fleet"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

const liveInterval = 15 * time.Second

func recentScrapes(o Options, hosts int, span time.Duration) scrapes {
	return newScrapes(o, hosts, time.Now().Truncate(liveInterval), span, liveInterval)
}

// live is the last hour of a large fleet, as a Prometheus would send it.
func live(o Options) (plan, error) {
	f := recentScrapes(o, 1000, time.Hour)
	graph := func(expr string) promapi.Request { return f.graph(expr, liveInterval) }
	return plan{
		title:  fmt.Sprintf("**Live**: %s series, %d scrapes at 15 s", report.Number(f.series()), f.count()),
		load:   f.remoteWrite(1),
		cpu:    costPer("CPU a sample", "ns", f.samples(), 3),
		memory: costPer("Memory a series", "B", f.series(), 3),
		queries: []query{
			{name: "`sum by (mode) (rate(cpu[1m]))`", target: 4, request: graph(
				`sum by (mode) (rate(node_cpu_seconds_total[1m]))`)},
			{name: "`histogram_quantile`", target: 4, request: graph(
				`histogram_quantile(0.99, sum by (le) (rate(http_request_duration_seconds_bucket[1m])))`)},
			{name: "Error ratio by pod", target: 2, request: graph(
				`sum by (pod) (rate(http_requests_total{code=~"5.."}[1m])) / sum by (pod) (rate(http_requests_total[1m]))`)},
			{name: "`1 - a / b`", target: 2, near: promapi.Rounding(1), request: graph(
				`1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes`)},
			{name: "`topk` with a regexp", target: 2, request: graph(
				`topk(5, rate(node_network_receive_bytes_total{device=~"eth.*",region=~"us-.*|eu-.*",instance=~"host-.*[0-5]:9100"}[5m]))`)},
			{name: "`count by (__name__)` over all series", target: 2, request: promapi.Instant(
				`count by (__name__) ({__name__=~".+"})`, f.end)},
			{name: "One host's panel", target: 2, request: graph(
				fmt.Sprintf(`sum by (mode) (rate(node_cpu_seconds_total{instance=%q}[1m]))`, fleet.Instance(f.hosts/2)))},
			{name: "Label values", target: 2, request: promapi.LabelValues("instance", f.start, f.end)},
		},
		verify: func(ctx context.Context, t *trial) error {
			if err := timeRecovery(ctx, t); err != nil {
				return err
			}
			return f.checkComplete(ctx, t)
		},
	}, nil
}

func timeRecovery(ctx context.Context, t *trial) error {
	// VictoriaMetrics has no log to replay, so only Prometheus does the same job.
	m := report.Measure{Name: "Ready after `kill -9`", Unit: "ms", Target: 5, Against: server.Prometheus}
	// A server that is kept for profiling should be the one that took the load.
	if t.server.Detach || !t.options.Queries.MatchString(m.Name) {
		return nil
	}
	t.server.Kill()
	took, err := t.clock(func() error { return t.server.Start(ctx) })
	t.set(m, milliseconds(took))
	return err
}

// putLines is the last half hour of a smaller fleet, through the OpenTSDB port.
func putLines(o Options) (plan, error) {
	f := recentScrapes(o, 400, 30*time.Minute)
	return plan{
		title:  fmt.Sprintf("**Put lines**: %s series, %s lines", report.Number(f.series()), report.Number(f.samples())),
		only:   []server.System{server.Rollcall, server.VictoriaMetrics},
		load:   f.putLines,
		cpu:    costPer("CPU a line", "ns", f.samples(), 3),
		verify: f.checkComplete,
	}, nil
}
