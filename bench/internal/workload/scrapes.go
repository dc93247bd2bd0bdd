package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/fleet"
	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// scrapes is a fleet's samples from start to end.
type scrapes struct {
	seed       uint64
	hosts      int
	start, end time.Time
	interval   time.Duration
}

func newScrapes(o Options, hosts int, end time.Time, span, interval time.Duration) scrapes {
	return scrapes{seed: o.Seed, hosts: o.scaled(hosts), start: end.Add(-span), end: end, interval: interval}
}

func (f scrapes) count() int   { return int(f.end.Sub(f.start) / f.interval) }
func (f scrapes) series() int  { return f.hosts * fleet.SeriesPerHost }
func (f scrapes) samples() int { return f.series() * f.count() }

// graph evaluates expr over all the data.
func (f scrapes) graph(expr string, step time.Duration) promapi.Request {
	return promapi.Range(expr, f.start.Add(step), f.end, step)
}

// encoded is a series' labels in the form of one protocol.
type encoded interface {
	load.Labels | load.References | load.Line | load.Object
}

// target is a host with its labels encoded for one protocol.
type target[Encoded encoded] struct {
	host   *fleet.Host
	series []Encoded
}

// shard starts the fleet afresh and deals its hosts to the connections.
func shard[Encoded encoded](f scrapes, encode func(series.Labels) Encoded) [load.Connections][]target[Encoded] {
	var shards [load.Connections][]target[Encoded]
	for number := range f.hosts {
		t := target[Encoded]{host: fleet.NewHost(f.seed, number, f.start, f.interval)}
		for _, labels := range t.host.Labels {
			t.series = append(t.series, encode(labels))
		}
		// A map for every series would keep the sender's collector busy.
		t.host.Labels = nil
		shards[number%load.Connections] = append(shards[number%load.Connections], t)
	}
	return shards
}

// remoteWrite returns a load that sends batch samples of a series together.
// The batch must divide the number of scrapes.
func (f scrapes) remoteWrite(batch int) loader {
	return func(ctx context.Context, s *server.Server) error {
		shards := shard(f, load.EncodeLabels)
		return load.RemoteWrite(ctx, s.URL(), f.count()/batch, func(w *load.Writer, _, shard int) {
			times, columns := make([]int64, batch), make([]float64, batch*fleet.SeriesPerHost)
			for _, t := range shards[shard] {
				for i := range times {
					var values []float64
					times[i], values = t.host.Scrape()
					for j, v := range values {
						columns[j*batch+i] = v
					}
				}
				for j, labels := range t.series {
					w.Add(ctx, labels, times, columns[j*batch:][:batch])
				}
			}
		})
	}
}

func (f scrapes) putLines(ctx context.Context, s *server.Server) error {
	shards := shard(f, load.EncodeLine)
	err := load.PutLines(ctx, s.PutAddr, f.count(), func(w *load.LineWriter, _, shard int) {
		for _, t := range shards[shard] {
			at, values := t.host.Scrape()
			for j, line := range t.series {
				w.Add(line, at, values[j])
			}
		}
	})
	if err != nil {
		return err
	}
	return s.AwaitPutLines(ctx, f.samples())
}

// onePerHost is a metric of which each host has one series.
const onePerHost = "node_load1"

// checkComplete checks that Rollcall holds every scrape of every host.
func (f scrapes) checkComplete(ctx context.Context, t *trial) error {
	if !t.isRollcall() {
		return nil
	}
	return f.checkCount(ctx, t, onePerHost)
}

// checkCount checks that selector has one sample for every scrape of every host.
func (f scrapes) checkCount(ctx context.Context, t *trial, selector string) error {
	// A late scrape may fall after the end.
	at := f.end.Add(f.interval)
	expr := fmt.Sprintf("sum(count_over_time(%s[%ds]))", selector, int((at.Sub(f.start) + f.interval).Seconds()))
	got, err := t.server.Ask(ctx, promapi.Instant(expr, at))
	if err != nil {
		return err
	}
	want := series.Set{{Times: []int64{at.UnixMilli()}, Values: []float64{float64(f.hosts * f.count())}}}
	t.result.check(fmt.Sprintf("%s on %s", expr, t.server.System), promapi.DiffSeries(got.Series, want, series.SameBits))
	return nil
}
