package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/fleet"
	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// histograms is an hour of native histograms. VictoriaMetrics stores a series
// for each bucket, and is asked about those.
func histograms(o Options) (plan, error) {
	f := recentScrapes(o, 400, time.Hour)
	series := f.hosts * fleet.HistogramsPerHost
	graph := func(name, native, byBucket string) query {
		return query{
			name: name, target: 2, request: f.graph(native, liveInterval),
			spellings: map[server.System]promapi.Request{server.VictoriaMetrics: f.graph(byBucket, liveInterval)},
		}
	}
	const metric = "http_request_duration_seconds"
	host := fmt.Sprintf("{instance=%q}", fleet.Instance(f.hosts/2))
	return plan{
		title:  fmt.Sprintf("**Native histograms**: %s series of up to %d buckets, %d scrapes", report.Number(series), fleet.Buckets, f.count()),
		load:   f.histograms,
		cpu:    costPer("CPU a histogram", "ns", series*f.count(), 2),
		memory: costPer("Memory", "MB", 1e6, 2),
		queries: []query{
			graph("p99 by handler",
				`histogram_quantile(0.99, sum by (handler) (rate(`+metric+`[1m])))`,
				`histogram_quantile(0.99, sum by (handler, vmrange) (rate(`+metric+`_bucket[1m])))`),
			graph("Requests a second",
				`sum(histogram_count(rate(`+metric+`[1m])))`,
				`sum(rate(`+metric+`_count[1m]))`),
			graph("One host's p99",
				`histogram_quantile(0.99, sum(rate(`+metric+host+`[1m])))`,
				`histogram_quantile(0.99, sum by (vmrange) (rate(`+metric+`_bucket`+host+`[1m])))`),
			graph("One host's heat map",
				`sum(increase(`+metric+host+`[1m]))`,
				`sum by (vmrange) (increase(`+metric+`_bucket`+host+`[1m]))`),
		},
	}, nil
}

func (f scrapes) histograms(ctx context.Context, s *server.Server) error {
	targets := make([]target[load.Labels], f.hosts)
	for number := range targets {
		targets[number] = newTarget(fleet.NewHistogramHost(f.seed, number, f.start, f.interval), load.EncodeLabels)
	}
	return load.RemoteWrite(ctx, s.URL(), f.count(), func(w *load.Writer, _, shard int) {
		for i := shard; i < len(targets); i += load.Connections {
			at, values := targets[i].host.Scrape()
			for j, labels := range targets[i].series {
				own := values[j*(1+fleet.Buckets):][:1+fleet.Buckets]
				w.AddHistogram(ctx, labels, at, load.Histogram{Schema: fleet.Schema, Sum: own[0], First: fleet.FirstBucket, Counts: own[1:]})
			}
		}
	})
}
