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

const eventsPath = "/api/v1/events?value=value&metric=" + eventMetric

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
	events := fmt.Sprintf("%s{%s=%q}", eventMetric, eventLabel, onePerHost)
	few := newScrapes(o, 8, f.end, 30*time.Minute, liveInterval)
	return plan{
		title: fmt.Sprintf("**Formats**: CPU a sample, %v", f),
		parts: []plan{
			part(report.Measure{Name: "`/api/put`", Target: 2}, f.putJSON, onePerHost, server.Rollcall, server.VictoriaMetrics),
			part(report.Measure{Name: "JSON Lines", Target: 2}, f.jsonLines, events, server.Rollcall, server.VictoriaMetrics),
			part(report.Measure{Name: "CSV", Target: 2}, f.csv, events, server.Rollcall, server.VictoriaMetrics),
			part(report.Measure{Name: v1, Target: 2}, f.remoteWrite(1), onePerHost),
			part(report.Measure{Name: "Remote write 1.0 in zstd", Target: 2}, f.zstd, onePerHost, server.Rollcall, server.VictoriaMetrics),
			part(report.Measure{Name: "Remote write 2.0", Target: 2}, f.remoteWrite2, onePerHost, server.Rollcall, server.Prometheus),
			part(report.Measure{Name: "Remote write 2.0, against 1.0", Target: 1, AgainstRow: v1}, f.remoteWrite2, onePerHost, server.Rollcall),
			part(report.Measure{Name: "gRPC with numbered series, against 1.0", Target: 1, AgainstRow: v1}, f.grpc(load.NewNumberingWriter), onePerHost, server.Rollcall),
			part(report.Measure{Name: "gRPC with labels in every message, against 1.0", Target: 1, AgainstRow: v1}, f.grpc(load.NewStreamWriter), onePerHost, server.Rollcall),
			{
				load: few.smallRequests, verify: few.checkEverywhere,
				cpu: costPer(fmt.Sprintf("Remote write 1.0, %d samples a request (%v)", smallRequest, few), "ns", few.samples(), 2),
			},
		},
	}, nil
}

const smallRequest = 10

func (f scrapes) smallRequests(ctx context.Context, s *server.Server) error {
	return postEach(ctx, f, load.EncodeLabels, func() *load.Writer {
		w := load.NewWriter(s.URL())
		w.PerRequest = smallRequest
		return w
	})
}

func (f scrapes) zstd(ctx context.Context, s *server.Server) error {
	return postEach(ctx, f, load.EncodeLabels, func() *load.Writer { return load.NewZstdWriter(s.URL()) })
}

func (f scrapes) csv(ctx context.Context, s *server.Server) error {
	all := series.Labels{}
	for _, labels := range f.host(0).Labels {
		maps.Copy(all, labels)
	}
	names := all.Names()
	heading, format := "timestamp,value", "1:time:unix_ms,2:metric:"+eventMetric
	for i, name := range names {
		if name == series.NameLabel {
			name = eventLabel
		}
		heading, format = heading+","+name, fmt.Sprintf("%s,%d:label:%s", format, i+3, name)
	}
	return postEach(ctx, f, func(labels series.Labels) load.Object { return load.EncodeRow(labels, names) }, func() *load.TextWriter {
		if s.System == server.Rollcall {
			return load.NewCSVWriter(s.URL()+eventsPath, heading+"\n")
		}
		return load.NewCSVWriter(s.URL()+"/api/v1/import/csv?format="+format, "")
	})
}

func (f scrapes) putJSON(ctx context.Context, s *server.Server) error {
	return postEach(ctx, f, load.EncodePoint, func() *load.TextWriter { return load.NewArrayWriter("http://" + s.PutAddr + "/api/put") })
}

func (f scrapes) jsonLines(ctx context.Context, s *server.Server) error {
	path := "/api/v1/import"
	if s.System == server.Rollcall {
		path = eventsPath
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
	return postEach(ctx, f, encode, func() *load.TextWriter { return load.NewLinesWriter(s.URL() + path) })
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
