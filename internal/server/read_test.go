package server

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	commonconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage/remote"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/tsdb/tsdbutil"
)

func selecting(pattern string, start, end int64) *prompb.Query {
	return &prompb.Query{StartTimestampMs: start, EndTimestampMs: end, Matchers: []*prompb.LabelMatcher{
		{Type: prompb.LabelMatcher_RE, Name: "__name__", Value: pattern},
	}}
}

func floatLine(name string, t int64, v float64) string {
	return fmt.Sprintf("%s %d %x", name, t, math.Float64bits(v))
}

func histogramLine(name string, t int64, h *histogram.FloatHistogram) string {
	return fmt.Sprintf("%s %d %s", name, t, h)
}

// read returns a line for each sample that Prometheus's own client gets.
func (s *instance) read(form prompb.ReadRequest_ResponseType, queries ...*prompb.Query) ([]string, error) {
	client := must(remote.NewReadClient("test", &remote.ClientConfig{
		URL:                   &commonconfig.URL{URL: must(url.Parse("http://" + s.Addr() + "/api/v1/read"))},
		Timeout:               model.Duration(time.Minute),
		ChunkedReadLimit:      50 << 20,
		AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{form},
	}))
	set, err := client.ReadMultiple(s.t.Context(), queries, true)
	if err != nil {
		return nil, err
	}
	var lines []string
	for set.Next() {
		name, it := set.At().Labels().Get(model.MetricNameLabel), set.At().Iterator(nil)
		for kind := it.Next(); kind != chunkenc.ValNone; kind = it.Next() {
			if kind == chunkenc.ValFloat {
				t, v := it.At()
				lines = append(lines, floatLine(name, t, v))
			} else {
				t, h := it.AtFloatHistogram(nil)
				lines = append(lines, histogramLine(name, t, h))
			}
		}
		if err := it.Err(); err != nil {
			return nil, err
		}
	}
	return lines, set.Err()
}

func TestRemoteReadReturnsWhatWasWritten(t *testing.T) {
	floats := series(samples(time.Unix(1, 0), 1.5, math.Copysign(0, -1), math.NaN(), math.Float64frombits(value.StaleNaN), 7), "__name__", "a")
	mixed := series(nil, "__name__", "b")
	var want []string
	for _, sample := range floats.Samples {
		want = append(want, floatLine("a", sample.Timestamp, sample.Value))
	}
	for i := range int64(300) {
		h := tsdbutil.GenerateTestHistogram(i % 170)
		entry := prompb.FromIntHistogram(30_000*i, h)
		if i >= 200 {
			entry = prompb.FromFloatHistogram(30_000*i, h.ToFloat(nil))
		}
		mixed.Histograms = append(mixed.Histograms, entry)
		want = append(want, histogramLine("b", entry.Timestamp, h.ToFloat(nil)))
	}
	s := start(t, "")
	s.write(mixed, floats)
	// The generated code sends -0 as 0, so that sample goes again as text.
	s.put(series([]prompb.Sample{{Timestamp: 2, Value: floats.Samples[1].Value}}, "__name__", "a"))
	s.inEveryState(func() {
		for _, form := range []prompb.ReadRequest_ResponseType{prompb.ReadRequest_SAMPLES, prompb.ReadRequest_STREAMED_XOR_CHUNKS} {
			expect := func(want []string, queries ...*prompb.Query) {
				if got, err := s.read(form, queries...); err != nil || !slices.Equal(got, want) {
					t.Errorf("%v as %v: %v\n got %.60q\nwant %.60q", queries, form, err, got, want)
				}
			}
			expect(want, selecting("a|b", math.MinInt64, math.MaxInt64))
			expect(want, selecting("a", 0, 1e9), selecting("b", 0, 1e9))
			expect(want[1:3], selecting("a", 2000, 3000))
			expect(nil, selecting("c", 0, 1e9))
		}
	})
}

func TestOnlyStreamedReadsMayExceedTheMemoryLimit(t *testing.T) {
	const count = 200_000 // more than a frame holds
	r := rand.New(rand.NewPCG(1, 0))
	s := start(t, "query: {max_memory: 1MiB}")
	s.write(series(scrapes(longAgo, count*time.Second, time.Second, func(float64) float64 { return r.Float64() }), "__name__", "g"))
	all := selecting("g", 0, math.MaxInt64)
	if _, err := s.read(prompb.ReadRequest_SAMPLES, all); err == nil || !strings.Contains(err.Error(), "exceed the limit") {
		t.Errorf("samples: got %v", err)
	}
	if lines, err := s.read(prompb.ReadRequest_STREAMED_XOR_CHUNKS, all); err != nil || len(lines) != count {
		t.Errorf("chunks: got %d samples and %v", len(lines), err)
	}
}

func TestBadReadRequestsAreRefused(t *testing.T) {
	s := start(t, "")
	for cause, body := range map[string][]byte{
		"corrupt":   []byte("not snappy"),
		"limit":     {0xff, 0xff, 0xff, 0xff, 0x07}, // claims 2 GiB
		"too large": make([]byte, 4<<20+1),
	} {
		s.send(http.MethodPost, "/api/v1/read", body).expect(http.StatusBadRequest, cause)
	}
	for cause, request := range map[string]*prompb.ReadRequest{
		"regexp":         {Queries: []*prompb.Query{selecting("(", 0, 1)}},
		"matcher type":   {Queries: []*prompb.Query{{Matchers: []*prompb.LabelMatcher{{Type: 9}}}}},
		"response types": {AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{9}},
	} {
		s.sendProto("/api/v1/read", writeV1, request).expect(http.StatusBadRequest, cause)
	}
}
