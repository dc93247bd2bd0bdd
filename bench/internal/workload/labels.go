package workload

import (
	"fmt"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// longLabels is a few Kubernetes clusters, each with the series of a real scrape of each exporter.
func longLabels(o Options) (plan, error) {
	f := recentScrapes(o, 4, 15*time.Minute)
	for _, job := range []string{"apiserver", "cadvisor", "kube-state-metrics", "node-exporter"} {
		scraped, err := series.ReadExposition(o.DataFile("exposition/" + job + ".prom.gz"))
		if err != nil {
			return plan{}, err
		}
		for _, s := range scraped {
			s.Labels["job"] = job
		}
		f.models = append(f.models, scraped...)
	}
	graph := func(expr string) promapi.Request { return f.graph(expr, liveInterval) }
	return plan{
		title:  fmt.Sprintf("**Long labels**: Kubernetes's exporters, %v", f),
		load:   f.remoteWrite(1),
		cpu:    costPer("CPU a sample", "ns", f.samples(), 2),
		memory: costPer("Memory a series", "B", f.series(), 2),
		queries: []query{
			{name: "CPU by pod", target: 2, request: graph(
				`sum by (namespace, pod) (rate(container_cpu_usage_seconds_total{image!=""}[5m]))`)},
			{name: "The API server's p99", target: 2, request: graph(
				`histogram_quantile(0.99, sum by (verb, le) (rate(apiserver_request_duration_seconds_bucket{verb!~"WATCH|CONNECT"}[5m])))`)},
			{name: "A regexp on a cgroup's path", target: 2, request: graph(
				`container_memory_working_set_bytes{id=~".*/burstable/.*"}`)},
			{name: "cAdvisor's series", target: 2, request: promapi.Series(f.start, f.end, `{job="cadvisor"}`)},
			{name: "Metric names", target: 2, request: promapi.LabelValues(series.NameLabel, f.start, f.end)},
		},
		verify: f.checkEverywhere,
	}, nil
}
