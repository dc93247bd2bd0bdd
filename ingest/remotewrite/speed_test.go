package remotewrite

import (
	"context"
	"fmt"
	"testing"

	"github.com/golang/snappy"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

// scrape returns a request's worth of a fleet with 250 series a host.
func scrape(first, count, samples int) (all []series) {
	for i := first; i < first+count; i++ {
		s := series{labels: []string{
			"__name__", fmt.Sprint("node_cpu_seconds_total_", i%250/64), "cpu", fmt.Sprint(i % 250 / 8), "env", "production",
			"instance", fmt.Sprintf("host-%d.example:9100", i/250), "job", "node", "mode", fmt.Sprint("mode", i%8), "region", "eu-west-1",
		}}
		for j := range samples {
			s.samples = append(s.samples, writev2.Sample{Timestamp: now - int64(samples-j)*15_000, Value: float64(i%7*(i+j)) / 100})
		}
		all = append(all, s)
	}
	return all
}

// warmRequest returns a request whose series the database knows, having stored the bodies once.
func warmRequest(t testing.TB, p protocol, bodies ...[]byte) *request {
	req := &request{decoder: p.newDecoder(ingesttest.Open(t).Ingester)}
	for _, body := range bodies {
		decodeBody(t, req, body)
		if _, err := req.writer.Commit(); err != nil {
			t.Fatal(err)
		}
	}
	return req
}

func decodeBody(t testing.TB, req *request, body []byte) {
	var err error
	if req.inflated, err = inflate(context.Background(), req.inflated, body); err == nil {
		err = req.decode(req.inflated)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestKnownSeriesDoNotAllocate(t *testing.T) {
	for _, p := range []protocol{v1, v2} {
		body := snappy.Encode(nil, p.encode(scrape(0, 500, 2)...))
		req := warmRequest(t, p, body)
		if n := testing.AllocsPerRun(20, func() { decodeBody(t, req, body); req.writer.Reset() }); n != 0 {
			t.Errorf("%s: %v allocations a request", p.name, n)
		}
	}
}

// BenchmarkDecode measures from the compressed body to a batch ready to commit.
func BenchmarkDecode(b *testing.B) {
	for _, p := range []protocol{v1, v2} {
		for _, shape := range []struct{ fleet, series, samples int }{{250_000, 2000, 1}, {3000, 250, 40}} {
			b.Run(fmt.Sprintf("%s/samples=%d", p.name, shape.samples), func(b *testing.B) {
				var bodies [][]byte
				for first := 0; first < shape.fleet; first += shape.series {
					bodies = append(bodies, snappy.Encode(nil, p.encode(scrape(first, shape.series, shape.samples)...)))
				}
				req := warmRequest(b, p, bodies...)
				for i := 0; b.Loop(); i++ {
					decodeBody(b, req, bodies[i%len(bodies)])
					req.writer.Reset()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*shape.series*shape.samples), "ns/sample")
			})
		}
	}
}
