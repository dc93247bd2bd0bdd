package workload

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/fleet"
	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// scrapes is a fleet's samples from start to end.
type scrapes struct {
	seed       uint64
	hosts      int
	start, end time.Time
	interval   time.Duration
	// models, if set, are the series that each host mimics.
	models series.Set
}

func newScrapes(o Options, hosts int, end time.Time, span, interval time.Duration) scrapes {
	return scrapes{seed: o.Seed, hosts: o.scaled(hosts), start: end.Add(-span), end: end, interval: interval}
}

func (f scrapes) count() int   { return int(f.end.Sub(f.start) / f.interval) }
func (f scrapes) series() int  { return f.hosts * f.perHost() }
func (f scrapes) samples() int { return f.series() * f.count() }

func (f scrapes) perHost() int { return cmp.Or(len(f.models), fleet.SeriesPerHost) }

// String gives the size, for a title.
func (f scrapes) String() string {
	return fmt.Sprintf("%s series, %s samples", report.Number(f.series()), report.Number(f.samples()))
}

func (f scrapes) host(number int) *fleet.Host {
	if f.models != nil {
		return fleet.NewMimic(f.models, f.seed, number, f.start, f.interval)
	}
	return fleet.NewHost(f.seed, number, f.start, f.interval)
}

// recording returns all the samples, a host after another.
func (f scrapes) recording() series.Set {
	all := make(series.Set, f.series())
	for number := range f.hosts {
		host, own := f.host(number), all[number*f.perHost():]
		for range f.count() {
			at, values := host.Scrape()
			for j, v := range values {
				own[j].Labels = host.Labels[j]
				own[j].Append(at, v)
			}
		}
	}
	return all
}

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

func newTarget[Encoded encoded](host *fleet.Host, encode func(series.Labels) Encoded) target[Encoded] {
	t := target[Encoded]{host: host}
	for _, labels := range host.Labels {
		t.series = append(t.series, encode(labels))
	}
	// A map for every series would keep the sender's collector busy.
	host.Labels = nil
	return t
}

// shard starts the fleet afresh and deals its hosts to the connections.
func shard[Encoded encoded](f scrapes, encode func(series.Labels) Encoded) [load.Connections][]target[Encoded] {
	var shards [load.Connections][]target[Encoded]
	for number := range f.hosts {
		shards[number%load.Connections] = append(shards[number%load.Connections], newTarget(f.host(number), encode))
	}
	return shards
}

type sampleWriter[Encoded encoded] interface {
	load.Poster
	AddSample(ctx context.Context, series Encoded, millis int64, value float64)
}

// scrape adds the next sample of each of the target's series.
func (t target[Encoded]) scrape(ctx context.Context, w sampleWriter[Encoded]) {
	at, values := t.host.Scrape()
	for j, s := range t.series {
		w.AddSample(ctx, s, at, values[j])
	}
}

// postEach sends the fleet a scrape at a time.
func postEach[Encoded encoded, W sampleWriter[Encoded]](ctx context.Context, f scrapes, encode func(series.Labels) Encoded, newWriter func() W) error {
	shards := shard(f, encode)
	return load.Post(ctx, newWriter, f.count(), func(w W, _, shard int) {
		for _, t := range shards[shard] {
			t.scrape(ctx, w)
		}
	})
}

// remoteWrite returns a load that sends batch samples of a series together.
// The batch must divide the number of scrapes.
func (f scrapes) remoteWrite(batch int) loader {
	return func(ctx context.Context, s *server.Server) error {
		shards := shard(f, load.EncodeLabels)
		return load.RemoteWrite(ctx, s.URL(), f.count()/batch, func(w *load.Writer, _, shard int) {
			times, columns := make([]int64, batch), make([]float64, batch*f.perHost())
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

// checkEverywhere checks the same of any system, whose cost would mean nothing if it dropped samples.
func (f scrapes) checkEverywhere(ctx context.Context, t *trial) error {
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
