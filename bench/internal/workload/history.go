package workload

import (
	"fmt"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
)

const day = 24 * time.Hour

// lastMidnight is in UTC. Steps counted from it fall where Grafana puts them.
func lastMidnight() time.Time { return time.Now().Truncate(day) }

// history is a month of a small fleet, as a backfill would send it. The windows
// that are 30 s longer than their step are Grafana's $__rate_interval.
func history(o Options) (plan, error) {
	f := newScrapes(o, 12, lastMidnight(), 30*day, 30*time.Second)
	return plan{
		title: fmt.Sprintf("**History**: %s series, 30 days at 30 s (%s samples)",
			report.Number(f.series()), report.Number(f.samples())),
		load:    f.remoteWrite(40),
		compact: true,
		cpu:     costPer("CPU a sample", "ns", f.samples(), 2),
		disk:    costPer("Disk a sample", "B", f.samples(), 0),
		queries: []query{
			{name: "`rate(cpu[30m30s])` summed, step 30m", target: 3, request: f.graph(
				`sum by (mode) (rate(node_cpu_seconds_total[30m30s]))`, 30*time.Minute)},
			{name: "p99 over `[2h30s]`, step 2h", target: 3, request: f.graph(
				`histogram_quantile(0.99, sum by (le) (rate(http_request_duration_seconds_bucket[2h30s])))`, 2*time.Hour)},
			{name: "A gauge at step 30m", target: 2, request: f.graph(
				`node_memory_MemAvailable_bytes`, 30*time.Minute)},
			{name: "`quantile_over_time` a day", target: 2, request: f.graph(
				`quantile_over_time(0.95, node_load1[1d])`, day)},
			{name: "Hourly rate", target: 20, request: f.graph(
				`sum by (mode) (rate(node_cpu_seconds_total[1h]))`, time.Hour)},
			{name: "Daily max", target: 20, request: f.graph(
				`max by (mode) (max_over_time(node_cpu_seconds_total[1d]))`, day)},
			{name: "30-day `increase`", target: 20, request: promapi.Instant(
				`sum by (mode) (increase(node_cpu_seconds_total[30d]))`, f.end)},
		},
		verify: f.checkComplete,
	}, nil
}
