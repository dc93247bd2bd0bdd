package server

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"
)

type prometheus struct{}

// Storage keeps its defaults but for retention; query limits are lifted.
func (prometheus) args(s *Server) []string {
	return []string{
		"--config.file=" + s.configPath(),
		"--storage.tsdb.path=" + s.dataDir(),
		"--storage.tsdb.retention.time=100y",
		"--web.listen-address=" + s.Addr,
		"--web.enable-remote-write-receiver",
		"--web.enable-admin-api",
		"--web.enable-lifecycle",
		"--query.max-samples=2000000000",
		"--query.timeout=15m",
	}
}

// A 2xx already means visible.
func (prometheus) flush(context.Context, *Server) error { return nil }

// Prometheus cannot be told to compact; it starts by itself when it can.
func (prometheus) compact(ctx context.Context, s *Server) error { return s.Settle(ctx) }

// The newest hours are only in the log, which is large and short-lived. A
// snapshot leaves it out, and has those hours as one more block.
func (prometheus) diskBytes(ctx context.Context, s *Server) (int64, error) {
	if err := s.post(ctx, "/api/v1/admin/tsdb/snapshot"); err != nil {
		return 0, err
	}
	return folderBytes(filepath.Join(s.dataDir(), "snapshots"))
}

func (prometheus) putLinesCounter() string { return "" }

// Reload makes Prometheus read its configuration file again.
func (s *Server) Reload(ctx context.Context) error { return s.post(ctx, "/-/reload") }

// ScrapeConfig returns a Prometheus configuration that scrapes each target as
// a job of its own.
func ScrapeConfig(interval time.Duration, targets ...*url.URL) string {
	var config strings.Builder
	fmt.Fprintf(&config, "global: {scrape_interval: %dms}\nscrape_configs:\n", interval.Milliseconds())
	for i, target := range targets {
		fmt.Fprintf(&config, "  - {job_name: job%d, scheme: %q, metrics_path: %q, static_configs: [{targets: [%q]}]}\n",
			i, target.Scheme, target.Path, target.Host)
	}
	return config.String()
}

// MetricsURL is where the server shows its own metrics.
func (s *Server) MetricsURL() *url.URL {
	return &url.URL{Scheme: "http", Host: s.Addr, Path: "/metrics"}
}
