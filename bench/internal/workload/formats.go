package workload

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// A request of events has one metric, so for them the fleet's names become a label.
const eventMetric, eventLabel = "readings", "name"

// formats is the same half hour of a small fleet in each format that is acknowledged, with one
// sample to an entry and as many to a request.
func formats(o Options) (plan, error) {
	// On a whole minute, as the rows of events are.
	f := newScrapes(o, 200, time.Now().Truncate(time.Minute), 30*time.Minute, liveInterval)
	part := func(m report.Measure, send loader, selector string, systems ...server.System) plan {
		m.Unit = "ns"
		// VictoriaMetrics answers 204 even to lines that it skips, so it is checked too.
		verify := func(ctx context.Context, t *trial) error { return f.checkCount(ctx, t, selector) }
		return plan{only: systems, load: send, cpu: cost{m, f.samples()}, verify: verify}
	}
	const v1 = "Remote write 1.0"
	return plan{
		title: fmt.Sprintf("**Formats**: CPU a sample, %s series, %s samples", report.Number(f.series()), report.Number(f.samples())),
		parts: []plan{
			part(report.Measure{Name: "`/api/put`", Target: 2}, f.putJSON, onePerHost, server.Rollcall, server.VictoriaMetrics),
			part(report.Measure{Name: "JSON Lines", Target: 2}, f.jsonLines,
				fmt.Sprintf("%s{%s=%q}", eventMetric, eventLabel, onePerHost), server.Rollcall, server.VictoriaMetrics),
			part(report.Measure{Name: v1}, f.remoteWrite(1), onePerHost, server.Rollcall),
			part(report.Measure{Name: "Remote write 2.0, against 1.0", Target: 1, AgainstRow: v1}, f.remoteWrite2, onePerHost, server.Rollcall),
			part(report.Measure{Name: "gRPC with numbered series, against 1.0", Target: 1, AgainstRow: v1}, f.grpc(load.NewNumberingWriter), onePerHost, server.Rollcall),
			part(report.Measure{Name: "gRPC with labels in every message, against 1.0", Target: 1, AgainstRow: v1}, f.grpc(load.NewStreamWriter), onePerHost, server.Rollcall),
		},
	}, nil
}

func (f scrapes) putJSON(ctx context.Context, s *server.Server) error {
	return postEach(ctx, f, load.EncodePoint, func() *load.JSONWriter { return load.NewArrayWriter("http://" + s.PutAddr + "/api/put") })
}

func (f scrapes) jsonLines(ctx context.Context, s *server.Server) error {
	path := "/api/v1/import"
	if s.System == server.Rollcall {
		path = "/api/v1/events?value=value&metric=" + eventMetric
	}
	encode := func(labels series.Labels) load.Object {
		labels = maps.Clone(labels)
		labels[eventLabel], labels[series.NameLabel] = labels[series.NameLabel], eventMetric
		if s.System != server.Rollcall {
			return load.EncodeImport(labels)
		}
		delete(labels, series.NameLabel)
		return load.EncodeEvent(labels)
	}
	return postEach(ctx, f, encode, func() *load.JSONWriter { return load.NewLinesWriter(s.URL() + path) })
}

func (f scrapes) remoteWrite2(ctx context.Context, s *server.Server) error {
	var symbols load.Symbols
	return postEach(ctx, f, symbols.Encode, func() *load.WriterV2 { return load.NewWriterV2(s.URL(), &symbols) })
}

func (f scrapes) grpc(newWriter func(address string) *load.StreamWriter) loader {
	return func(ctx context.Context, s *server.Server) error {
		return postEach(ctx, f, load.EncodeLabels, func() *load.StreamWriter { return newWriter(s.Addr) })
	}
}

type sampleWriter[Encoded encoded] interface {
	load.Poster
	AddSample(ctx context.Context, series Encoded, millis int64, value float64)
}

// postEach sends the fleet a scrape at a time.
func postEach[Encoded encoded, W sampleWriter[Encoded]](ctx context.Context, f scrapes, encode func(series.Labels) Encoded, newWriter func() W) error {
	shards := shard(f, encode)
	return load.Post(ctx, newWriter, f.count(), func(w W, _, shard int) {
		for _, t := range shards[shard] {
			at, values := t.host.Scrape()
			for j, s := range t.series {
				w.AddSample(ctx, s, at, values[j])
			}
		}
	})
}
