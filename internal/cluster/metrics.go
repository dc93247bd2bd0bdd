package cluster

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

func (n *Node) registerMetrics() {
	gauge := func(name, help string, value func() int) {
		opts := prometheus.GaugeOpts{Name: "rollcall_cluster_" + name, Help: help}
		promauto.With(n.opts.Registerer).NewGaugeFunc(opts, func() float64 { return float64(value()) })
	}
	gauge("nodes", "Nodes in the table of leases.", func() int { return len(n.view.Load().Nodes) })
	gauge("shards", "Shards of the whole cluster.", n.Count)
	gauge("shards_owned", "Shards that this node has open, under a lease that holds.", func() int {
		return len(slices.DeleteFunc(n.openShards(), func(s *shard) bool { return !s.holds() }))
	})
	gauge("shards_unowned", "Shards whose lease no node has.", func() int { return len(n.view.Load().Shards("")) })
	gauge("configurations", "Different sets of rules and retention among the nodes.", func() int { return n.view.Load().Configurations() })
	n.opts.Registerer.MustRegister(shardCollector{n})
}

// A shardCollector gives the metrics of the stores that are open. They come and go, so it describes none.
type shardCollector struct{ *Node }

func (shardCollector) Describe(chan<- *prometheus.Desc) {}

func (c shardCollector) Collect(metrics chan<- prometheus.Metric) {
	for _, s := range c.openShards() {
		s.metrics.Collect(metrics)
	}
}
