package server

import (
	"context"
	"time"
)

type victoriaMetrics struct{}

// Storage keeps its defaults but for retention; query limits are lifted.
func (victoriaMetrics) args(s *Server) []string {
	return []string{
		"-storageDataPath=" + s.dataDir(),
		"-retentionPeriod=100y",
		"-httpListenAddr=" + s.Addr,
		"-opentsdbListenAddr=" + s.PutAddr,
		// With the result cache goes the rounding of start and end to the step.
		"-search.disableCache",
		"-search.latencyOffset=0s",
		"-search.maxUniqueTimeseries=100000000",
		"-search.maxSamplesPerQuery=0",
		"-search.maxQueryDuration=15m",
	}
}

func (victoriaMetrics) flush(ctx context.Context, s *Server) error {
	return s.post(ctx, "/internal/force_flush")
}

func (victoriaMetrics) compact(ctx context.Context, s *Server) error {
	// A forced merge skips parts that a background merge holds.
	if err := s.Settle(ctx); err != nil {
		return err
	}
	if err := s.post(ctx, "/internal/force_merge"); err != nil {
		return err
	}
	// The merge starts after the answer, and /metrics is cached for a second.
	time.Sleep(1100 * time.Millisecond)
	return s.Await(ctx, "the merge", time.Second, func(ctx context.Context) (bool, error) {
		active, err := s.ownMetric(ctx, "vm_active_force_merges")
		return active == 0, err
	})
}

// Recent parts stay in memory until a stop, which also saves the caches.
func (victoriaMetrics) diskBytes(_ context.Context, s *Server) (int64, error) {
	if err := s.Stop(); err != nil {
		return 0, err
	}
	return folderBytes(s.dataDir(), "cache", "tmp")
}

func (victoriaMetrics) putLinesCounter() string { return `vm_rows_inserted_total{type="opentsdb"}` }
