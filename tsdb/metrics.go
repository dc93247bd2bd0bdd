package tsdb

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rollcall-tsdb/rollcall/tsdb/block"
)

type metrics struct {
	durations *prometheus.HistogramVec
	failures  *prometheus.CounterVec
}

func newMetrics(db *DB) *metrics {
	factory := promauto.With(db.opts.Registerer)
	gauge := func(name, help string, value func() int64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "rollcall_tsdb_" + name, Help: help}, func() float64 { return float64(value()) })
	}
	ofActive := func(value func(*layer) int64) func() int64 {
		return func() int64 {
			_, _, active := db.sources()
			return value(active)
		}
	}
	ofBlocks := func(value func(*block.Block) int64) func() int64 {
		return func() (total int64) {
			blocks, _, _ := db.sources()
			for _, b := range blocks {
				total += value(b)
			}
			return total
		}
	}
	gauge("head_series", "Series with samples in the head.", ofActive(func(l *layer) int64 { return int64(l.head.Stats().Series) }))
	gauge("known_series", "Series that are held in memory, and so never refused.", ofActive(func(l *layer) int64 { return int64(l.head.Catalog.Size().Series) }))
	gauge("series_bytes", "Memory set aside for the known series.", db.seriesBytes)
	gauge("series_limit_bytes", "The memory budget's share for series, past which new ones are refused.", func() int64 { return db.share(seriesShare) })
	gauge("memory_budget_bytes", "The memory budget of the process, or 0.", func() int64 { return db.opts.Memory })
	gauge("head_bytes", "Memory of the head's samples.", ofActive(func(l *layer) int64 { return int64(l.head.Stats().Bytes) }))
	gauge("log_bytes", "Size of the log being written.", ofActive(func(l *layer) int64 { return l.log.Size() }))
	gauge("remembered_ids", "Event IDs and requests that are remembered, to count them once.", func() int64 { n, _ := db.Remembered(); return int64(n) })
	gauge("remembered_inputs", "Counters and targets whose last reading is remembered.", func() int64 { _, n := db.Remembered(); return int64(n) })
	gauge("blocks", "Sealed blocks.", ofBlocks(func(*block.Block) int64 { return 1 }))
	gauge("raw_bytes", "Disk of raw samples and fine rows of events.", ofBlocks(func(b *block.Block) int64 { return b.RawBytes }))
	gauge("rollup_bytes", "Disk of rollups and indexes.", ofBlocks(func(b *block.Block) int64 { return b.RollupBytes }))
	gauge("damaged_files", "Blocks, logs and ledgers that were found damaged, until their notes are removed.", func() int64 { return int64(len(db.SetAside())) })
	return &metrics{
		durations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "rollcall_tsdb_job_duration_seconds", Help: "Time taken to seal a head or to merge blocks.",
			Buckets: prometheus.ExponentialBuckets(0.01, 4, 9),
		}, []string{"task"}),
		failures: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "rollcall_tsdb_job_failures_total", Help: "Background jobs that failed.",
		}, []string{"task"}),
	}
}
