package workload

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/fleet"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// shapes are graphs of kinds that Live lacks. HOSTS stands for a matcher.
var shapes = []struct{ name, expr string }{
	{"Join with `group_left`", `rate(node_network_receive_bytes_total{HOSTS}[5m]) * on (instance) group_left (fstype) node_filesystem_mount_info{mountpoint="/",HOSTS}`},
	{"Join under a sum", `sum by (mode) (rate(node_cpu_seconds_total{HOSTS}[5m]) / on (instance) group_left node_load15{HOSTS})`},
	{"`and`, `or` and `unless`", `(node_load1{HOSTS} and on (instance) node_load5{HOSTS} > 2) or (node_load15{HOSTS} unless node_load5{HOSTS} > 2)`},
	{"`label_replace` and `clamp_max`", `clamp_max(label_replace(rate(node_network_transmit_bytes_total{HOSTS}[5m]), "host", "$1", "instance", "(.*):.*"), 1e6)`},
	{"Subquery of a rate", `max_over_time(rate(node_network_receive_bytes_total{HOSTS}[1m])[10m:15s])`},
	{"Subquery of a sum", `avg_over_time(sum by (instance) (rate(http_requests_total{HOSTS}[1m]))[10m:1m])`},
	{"p99 by pod", `histogram_quantile(0.99, sum by (pod, le) (rate(http_request_duration_seconds_bucket{HOSTS}[5m])))`},
	{"`predict_linear`", `predict_linear(node_memory_MemAvailable_bytes{HOSTS}[10m], 3600)`},
	{"Every CPU's rate as the answer", `rate(node_cpu_seconds_total{mode=~"user|system|idle",HOSTS}[1m])`},
}

// queries is an hour of a fleet, asked about one host and about all: alone, in
// a crowd, and just after a start.
func queries(o Options) (plan, error) {
	f := recentScrapes(o, 400, time.Hour)
	var all []query
	for _, scope := range []struct{ name, matcher string }{{"one host", fmt.Sprintf("instance=%q", fleet.Instance(f.hosts/2))}, {"all hosts", `env="production"`}} {
		add := func(name string, request promapi.Request) {
			all = append(all, query{name: name + ", " + scope.name, target: 2, request: request})
		}
		for _, shape := range shapes {
			add(shape.name, f.graph(strings.ReplaceAll(shape.expr, "HOSTS", scope.matcher), liveInterval))
		}
		add("Raw samples as the answer", promapi.Instant("http_requests_total{"+scope.matcher+"}[1h]", f.end))
		add("Last values as the answer", promapi.Instant("{"+scope.matcher+"}", f.end))
		add("Series of a metric", promapi.Series(f.start, f.end, "node_cpu_seconds_total{"+scope.matcher+"}"))
		add("Label names", promapi.LabelNames(f.start, f.end, "{"+scope.matcher+"}"))
		add("Label values of a metric", promapi.LabelValues("pod", f.start, f.end, "http_requests_total{"+scope.matcher+"}"))
		add("Metric names", promapi.LabelValues(series.NameLabel, f.start, f.end, "{"+scope.matcher+"}"))
	}
	return plan{
		title: fmt.Sprintf("**Queries**: an hour of %v", f),
		parts: []plan{{
			load:    f.remoteWrite(40),
			queries: all,
			verify: func(ctx context.Context, t *trial) error {
				if err := f.timeCrowds(ctx, t); err != nil {
					return err
				}
				if err := f.timeStart(ctx, t, "From a start to the first answer"); err != nil {
					return err
				}
				return f.checkComplete(ctx, t)
			},
		}, {
			load:   func(context.Context, *server.Server) error { return nil },
			verify: func(ctx context.Context, t *trial) error { return f.timeStart(ctx, t, "The same with no data") },
		}},
	}, nil
}

// hostPanel is a narrow query: one host's CPU over the last span, or over all if that is shorter.
func (f scrapes) hostPanel(host int, span time.Duration) promapi.Request {
	expr := fmt.Sprintf(`sum by (mode) (rate(node_cpu_seconds_total{instance=%q}[%v]))`, fleet.Instance(host), 4*f.interval)
	f.start = f.end.Add(-min(span, f.end.Sub(f.start)))
	return f.graph(expr, f.interval)
}

// timeStart stops the server cleanly, and times it from its start until it has answered.
func (f scrapes) timeStart(ctx context.Context, t *trial, name string) error {
	// A server that is kept for profiling should be the one that took the load.
	if t.server.Detach || !t.options.Queries.MatchString(name) {
		return nil
	}
	took, err := t.typical(0, func() (time.Duration, error) {
		if err := t.server.Stop(); err != nil {
			return 0, err
		}
		return t.clock(func() error {
			if err := t.server.Start(ctx); err != nil {
				return err
			}
			return t.server.Fetch(ctx, io.Discard, f.hostPanel(0, time.Hour))
		})
	})
	t.setTime(name, took)
	return err
}
