package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

const (
	// lifetime is how many scrapes a host lasts under churn.
	lifetime = 20

	cpuByMode = `sum by (mode) (rate(node_cpu_seconds_total[1m]))`
)

// churn is series that the server has never seen: all at once, and as a steady turnover.
func churn(o Options) (plan, error) {
	fresh, f := recentScrapes(o, 2000, liveInterval), recentScrapes(o, 200, 30*time.Minute)
	return plan{
		title: fmt.Sprintf("**Churn**: %s new series at once; then %v, with a twentieth replaced at each scrape", report.Number(fresh.series()), f),
		parts: []plan{{
			load:   fresh.remoteWrite(1),
			cpu:    costPer("First sight: CPU a series", "ns", fresh.series(), 2),
			memory: costPer("First sight: memory a series", "B", fresh.series(), 2),
			verify: fresh.checkEverywhere,
		}, {
			load:   f.churning,
			cpu:    costPer("Turnover: CPU a sample", "ns", f.samples(), 2),
			memory: costPer("Turnover: memory an active series", "B", f.series(), 2),
			queries: []query{
				{name: "Turnover: CPU by mode", target: 2, request: f.graph(cpuByMode, liveInterval)},
				{name: "Turnover: label values", target: 2, request: promapi.LabelValues("pod", f.start, f.end)},
			},
			verify: f.checkEverywhere,
		}},
	}, nil
}

// churning sends a fleet whose hosts are replaced in turn.
func (f scrapes) churning(ctx context.Context, s *server.Server) error {
	shards := shard(f, load.EncodeLabels)
	return load.RemoteWrite(ctx, s.URL(), f.count(), func(w *load.Writer, round, shard int) {
		now := f
		now.start = f.start.Add(time.Duration(round) * f.interval)
		for i := range shards[shard] {
			t, place := &shards[shard][i], i*load.Connections+shard
			if age := round + place%lifetime; round > 0 && age%lifetime == 0 {
				*t = newTarget(now.host(age/lifetime*f.hosts+place), load.EncodeLabels)
			}
			t.scrape(ctx, w)
		}
	})
}
