// Command record makes a recording for the size-even workload. A real
// Prometheus scrapes itself and the given URLs, and what it stored is written
// out, with the timestamps and the extra series that it really produces.
//
//	go run -C bench ./cmd/record -out even.jsonl.gz http://127.0.0.1:9100/metrics
//
// An interrupt ends the recording early and keeps what there is.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

var (
	out      = flag.String("out", "bin/even.jsonl.gz", "`file` to write")
	duration = flag.Duration("duration", 40*time.Minute, "how long to record")
	interval = flag.Duration("interval", time.Second, "time between scrapes")
)

func main() {
	log.SetFlags(log.Ltime)
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	var targets []*url.URL
	for _, arg := range flag.Args() {
		target, err := url.Parse(arg)
		if err != nil || target.Host == "" || target.Path == "" {
			return fmt.Errorf("%q is not a URL such as http://127.0.0.1:9100/metrics", arg)
		}
		targets = append(targets, target)
	}
	checkout, err := server.FindCheckout(ctx)
	if err != nil {
		return err
	}
	binary, err := checkout.Build(ctx, server.Prometheus)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "bench-record-")
	if err != nil {
		return err
	}
	prometheus, err := server.New(server.Prometheus, binary, dir)
	if err == nil {
		err = record(ctx, prometheus, append(targets, prometheus.MetricsURL()))
	}
	return errors.Join(err, os.RemoveAll(dir))
}

func record(ctx context.Context, prometheus *server.Server, targets []*url.URL) error {
	if err := prometheus.Configure(server.ScrapeConfig(*interval, targets...)); err != nil {
		return err
	}
	began := time.Now()
	if err := prometheus.Start(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, prometheus.LogTail())
	}
	defer prometheus.Kill()
	log.Printf("recording %d targets for %v", len(targets), *duration)
	interrupted, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	select {
	case <-interrupted.Done():
	case <-time.After(*duration):
	}
	stop()

	// Scrapes go on during the export, so it ends before the one under way.
	recording, err := prometheus.Export(ctx, began.UnixMilli(), time.Now().Add(-*interval-time.Second).UnixMilli())
	if err != nil {
		return err
	}
	if len(recording) == 0 {
		return errors.New("nothing was scraped; Prometheus takes about five seconds to begin")
	}
	for _, s := range recording {
		if s.Labels[series.NameLabel] == "up" && s.Values[len(s.Values)-1] == 0 {
			log.Printf("warning: the last scrape of %s failed", s.Labels["instance"])
		}
	}
	log.Printf("writing %d series with %d samples to %s", len(recording), recording.Samples(), *out)
	return series.WriteFile(*out, recording)
}
