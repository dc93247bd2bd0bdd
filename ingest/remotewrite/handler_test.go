package remotewrite

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/metadata"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const (
	now    = ingesttest.Now
	day    = 24 * 3600 * 1000
	typeV1 = protobufType
	typeV2 = protobufType + ";proto=" + messageV2
)

// series is what a test sends, in either version.
type series struct {
	labels     []string
	samples    []writev2.Sample
	histograms []writev2.Histogram
	exemplars  []exemplarOf
}

type exemplarOf struct {
	labels []string
	t      int64
	v      float64
}

func one(t int64, v float64, labels ...string) series {
	return series{labels: labels, samples: []writev2.Sample{{Timestamp: t, Value: v}}}
}

func marshal(message interface{ Marshal() ([]byte, error) }) []byte {
	b, err := message.Marshal()
	if err != nil {
		panic(err)
	}
	return b
}

func encodeV1(all ...series) []byte {
	pairs := func(texts []string) (ls []prompb.Label) {
		for pair := range slices.Chunk(texts, 2) {
			ls = append(ls, prompb.Label{Name: pair[0], Value: pair[1]})
		}
		return ls
	}
	var request prompb.WriteRequest
	for _, s := range all {
		ts := prompb.TimeSeries{Labels: pairs(s.labels)}
		for _, sample := range s.samples {
			ts.Samples = append(ts.Samples, prompb.Sample{Timestamp: sample.Timestamp, Value: sample.Value})
		}
		for _, h := range s.histograms {
			if h.IsFloatHistogram() {
				ts.Histograms = append(ts.Histograms, prompb.FromFloatHistogram(h.Timestamp, h.ToFloatHistogram()))
			} else {
				ts.Histograms = append(ts.Histograms, prompb.FromIntHistogram(h.Timestamp, h.ToIntHistogram()))
			}
		}
		for _, e := range s.exemplars {
			ts.Exemplars = append(ts.Exemplars, prompb.Exemplar{Labels: pairs(e.labels), Timestamp: e.t, Value: e.v})
		}
		request.Timeseries = append(request.Timeseries, ts)
	}
	return marshal(&request)
}

func encodeV2(all ...series) []byte {
	table := writev2.NewSymbolTable()
	refs := func(texts []string) (refs []uint32) {
		for _, text := range texts {
			refs = append(refs, table.Symbolize(text))
		}
		return refs
	}
	var request writev2.Request
	for _, s := range all {
		ts := writev2.TimeSeries{LabelsRefs: refs(s.labels), Samples: s.samples, Histograms: s.histograms}
		for _, e := range s.exemplars {
			ts.Exemplars = append(ts.Exemplars, writev2.Exemplar{LabelsRefs: refs(e.labels), Timestamp: e.t, Value: e.v})
		}
		request.Timeseries = append(request.Timeseries, ts)
	}
	request.Symbols = table.Symbols()
	return marshal(&request)
}

// protocol is one version of remote write, as a test speaks it.
type protocol struct {
	name, contentType string
	encode            func(...series) []byte
	newDecoder        func(*ingest.Ingester) *decoder
	oracle            func(*expectation, []byte) error
}

var (
	v1 = protocol{"v1", typeV1, encodeV1, newDecoderV1, (*expectation).addV1}
	v2 = protocol{"v2", typeV2, encodeV2, newDecoderV2, (*expectation).addV2}
)

type client struct {
	*ingesttest.Store
	protocol
	t       *testing.T
	handler http.Handler
	query   string
}

func newClient(t *testing.T, p protocol, store *ingesttest.Store) *client {
	return &client{Store: store, protocol: p, t: t, handler: Handler(store.Ingester)}
}

func inBothVersions(t *testing.T, test func(t *testing.T, c *client)) {
	for _, p := range []protocol{v1, v2} {
		t.Run(p.name, func(t *testing.T) { test(t, newClient(t, p, ingesttest.Open(t))) })
	}
}

type response struct {
	*httptest.ResponseRecorder
	t *testing.T
}

func (c *client) post(contentType, encoding string, body io.Reader) response {
	r := httptest.NewRequest(http.MethodPost, "/api/v1/write"+c.query, body)
	r.Header.Set("Content-Type", contentType)
	r.Header.Set("Content-Encoding", encoding)
	w := httptest.NewRecorder()
	c.handler.ServeHTTP(w, r)
	return response{w, c.t}
}

func (c *client) sendMessage(message []byte) response {
	return c.post(c.contentType, "snappy", bytes.NewReader(snappy.Encode(nil, message)))
}

func (c *client) send(all ...series) response { return c.sendMessage(c.encode(all...)) }

func (r response) want(status int, texts ...string) response {
	r.t.Helper()
	if r.Code != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(r.Body.String(), text) }) {
		r.t.Fatalf("got %d %q, want %d with %q", r.Code, r.Body, status, texts)
	}
	return r
}

// wantWritten checks the counts that 2.0 requires and 1.0 must not have.
func (r response) wantWritten(p protocol, samples, histograms, exemplars int) {
	r.t.Helper()
	for kind, n := range map[string]int{"Samples": samples, "Histograms": histograms, "Exemplars": exemplars} {
		want := ""
		if p.name == v2.name {
			want = fmt.Sprint(n)
		}
		if got := r.Header().Get("X-Prometheus-Remote-Write-" + kind + "-Written"); got != want {
			r.t.Errorf("%s written: got %q, want %q", kind, got, want)
		}
	}
}

func TestLastWriteWins(t *testing.T) {
	inBothVersions(t, func(_ *testing.T, c *client) {
		c.send(one(1000, 80, "__name__", "apart")).want(204).wantWritten(c.protocol, 1, 0, 0)
		c.send(one(1000, 30, "__name__", "apart")).want(204)
		c.send(one(1000, 80, "__name__", "together", "a", "b"), one(1000, 30, "a", "b", "__name__", "together")).want(204)
		c.WantForGood(`{__name__="apart"} 30@1000`, `{__name__="together", a="b"} 30@1000`)
		c.send(one(1000, 7, "__name__", "apart")).want(204)
		c.WantForGood(`{__name__="apart"} 7@1000`, `{__name__="together", a="b"} 30@1000`)
	})
}

func TestOneBadSeriesInAHundred(t *testing.T) {
	for _, p := range []protocol{v1, v2} {
		for name, bad := range map[string]series{
			"no metric name": one(now, 1, "job", "culprit"),
			"retention":      one(now-3*day, 1, "__name__", "culprit"),
			"ahead":          one(now+365*day, 1, "__name__", "culprit"),
			"repeated":       one(now, 1, "__name__", "culprit", "a", "1", "b", "2", "a", "3"),
		} {
			t.Run(p.name+"/"+name, func(t *testing.T) {
				retention := tsdb.Retention{Default: tsdb.Lifetime{Raw: 24 * time.Hour}}
				c := newClient(t, p, ingesttest.OpenOn(t, vfs.NewMem(), retention))
				var all []series
				var want []string
				for i := range 99 {
					all = append(all, one(now, 1, "__name__", fmt.Sprint("m", i)))
					want = append(want, fmt.Sprintf(`{__name__="m%d"} 1@%d`, i, now))
				}
				all = slices.Insert(all, 50, bad)
				c.send(all...).want(400, name, "culprit").wantWritten(p, 99, 0, 0)
				c.WantForGood(want...)
				c.query = "?partial=ok"
				c.send(all...).want(204).wantWritten(p, 99, 0, 0)
				stored, refused := c.Counter("rollcall_ingest_samples_total", "remote_write"), c.Counter("rollcall_ingest_refused_total", "remote_write")
				if stored != 198 || refused != 2 {
					t.Errorf("counted %d stored and %d refused", stored, refused)
				}
			})
		}
	}
}

func TestBadSampleSparesItsSeries(t *testing.T) {
	inBothVersions(t, func(_ *testing.T, c *client) {
		s := series{labels: []string{"__name__", "m"}, samples: []writev2.Sample{{Timestamp: now + 365*day}, {Timestamp: now, Value: 2}, {Timestamp: -1}}}
		for range 2 { // The series is known the second time.
			c.send(s).want(400, "refused 2 and stored 1", `{__name__="m"}`, "and 1 more")
		}
		c.Want(`{__name__="m"} 2@1700000000000`)
	})
}

func TestStaleMarkersAndNaNsKeepTheirBits(t *testing.T) {
	inBothVersions(t, func(_ *testing.T, c *client) {
		c.send(series{labels: []string{"__name__", "m"}, samples: []writev2.Sample{
			{Timestamp: 1, Value: math.Float64frombits(0x7ff8000000000123)}, {Timestamp: 2, Value: math.Float64frombits(value.StaleNaN)},
		}}).want(204)
		c.WantForGood(`{__name__="m"} NaN(7ff8000000000123)@1 NaN(7ff0000000000002)@2`)
	})
}

func buckets(schema int32) *histogram.Histogram {
	return &histogram.Histogram{Schema: schema, Count: 6, Sum: 9, PositiveSpans: []histogram.Span{{Offset: 1, Length: 3}}, PositiveBuckets: []int64{1, 1, 1}}
}

func TestNativeHistograms(t *testing.T) {
	custom := buckets(histogram.CustomBucketsSchema)
	custom.CustomValues = []float64{1, 2, 5}
	reduced := &histogram.Histogram{Schema: 8, Count: 6, Sum: 9, PositiveSpans: []histogram.Span{{Offset: 1, Length: 2}}, PositiveBuckets: []int64{3, 0}}
	miscounted, cutShort := buckets(0), buckets(9)
	miscounted.Count++
	cutShort.PositiveBuckets = nil
	inBothVersions(t, func(_ *testing.T, c *client) {
		c.send(series{labels: []string{"__name__", "h"}, histograms: []writev2.Histogram{
			writev2.FromIntHistogram(0, 1, buckets(3)), writev2.FromFloatHistogram(0, 2, buckets(-4).ToFloat(nil)), writev2.FromIntHistogram(0, 3, custom),
			writev2.FromIntHistogram(0, 4, buckets(9)), writev2.FromFloatHistogram(0, 5, buckets(9).ToFloat(nil)),
			writev2.FromIntHistogram(0, 6, miscounted), writev2.FromIntHistogram(0, 7, cutShort), writev2.FromIntHistogram(0, 8, buckets(53)),
		}}).want(400, "refused 3").wantWritten(c.protocol, 0, 5, 0)
		want := `{__name__="h"}`
		for i, h := range []*histogram.Histogram{buckets(3), buckets(-4), custom, reduced, reduced} {
			want += " " + ingesttest.Histogram(0, int64(i+1), h.ToFloat(nil))
		}
		c.WantForGood(want)
	})
}

func TestExemplarsNeedNoSampleBesideThem(t *testing.T) {
	inBothVersions(t, func(t *testing.T, c *client) {
		c.send(one(now, 1, "__name__", "m"), series{labels: []string{"__name__", "m"}, exemplars: []exemplarOf{
			{[]string{"trace", "abc", "span", "1"}, now, 0.5}, {[]string{"trace", strings.Repeat("x", 124)}, now + 1, 1},
		}}).want(400, "exemplar", "128 characters").wantWritten(c.protocol, 1, 0, 1)
		got, _, err := c.DB.Exemplars(t.Context(), 0, now+day, []*labels.Matcher{labels.MustNewMatcher(labels.MatchEqual, "__name__", "m")})
		if err != nil || len(got) != 1 || len(got[0].Exemplars) != 1 {
			t.Fatalf("got %v, %v", got, err)
		}
		if e := got[0].Exemplars[0]; e.Labels.String() != `{span="1", trace="abc"}` || e.Ts != now || e.Value != 0.5 {
			t.Errorf("got %v", e)
		}
	})
}

func TestMetadataOutlivesItsRequestAndBlanks(t *testing.T) {
	messages := map[string][]byte{
		v1.name: marshal(&prompb.WriteRequest{Metadata: []prompb.MetricMetadata{
			{Type: prompb.MetricMetadata_HISTOGRAM, MetricFamilyName: "latency", Help: "How long.", Unit: "seconds"}, {MetricFamilyName: "latency"},
		}}),
		v2.name: marshal(&writev2.Request{Symbols: []string{"", "__name__", "latency_bucket", "How long.", "seconds"}, Timeseries: []writev2.TimeSeries{
			{LabelsRefs: []uint32{1, 2}, Metadata: writev2.Metadata{Type: writev2.Metadata_METRIC_TYPE_HISTOGRAM, HelpRef: 3, UnitRef: 4}}, {LabelsRefs: []uint32{1, 2}},
		}}),
	}
	inBothVersions(t, func(t *testing.T, c *client) {
		c.sendMessage(messages[c.name]).want(204)
		c.Want()
		c.send(one(1, 1, "__name__", strings.Repeat("x", 40))).want(204) // Overwrites the pooled buffer.
		want := map[string][]metadata.Metadata{"latency": {{Type: "histogram", Help: "How long.", Unit: "seconds"}}}
		if got := c.DB.Metadata(); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v", got)
		}
	})
}

func TestBadReferencesHurtOnlyThemselves(t *testing.T) {
	samples := []writev2.Sample{{Timestamp: 1, Value: 1}}
	c := newClient(t, v2, ingesttest.Open(t))
	c.sendMessage(marshal(&writev2.Request{Symbols: []string{"", "__name__", "m"}, Timeseries: []writev2.TimeSeries{
		{LabelsRefs: []uint32{1, 2, 2}, Samples: samples},
		{LabelsRefs: []uint32{1, 3}, Samples: samples},
		{LabelsRefs: []uint32{1, 2}, Samples: samples, Metadata: writev2.Metadata{HelpRef: 9}, Exemplars: []writev2.Exemplar{{LabelsRefs: []uint32{2, 7}}}},
	}})).want(400, "odd number", "reference 3 is outside", "metadata: reference 9", "exemplar: reference 7").wantWritten(v2, 1, 0, 0)
	c.Want(`{__name__="m"} 1@1`)
}

func TestEventsKeepNothingOfWhatIsFolded(t *testing.T) {
	for _, p := range []protocol{v1, v2} {
		c := newClient(t, p, ingesttest.Open(t, ingesttest.EventRule("views", "user")))
		view := one(now-7*day, 1, "__name__", "views", "user", "secret1")
		view.exemplars = []exemplarOf{{[]string{"user", "secret1"}, now, 1}}
		gone := one(now, math.Float64frombits(value.StaleNaN), "__name__", "views", "user", "secret2")
		gone.histograms = []writev2.Histogram{writev2.FromIntHistogram(0, now, &histogram.Histogram{Sum: gone.samples[0].Value})}
		c.send(view, view, gone).want(204).wantWritten(p, 3, 1, 2)
		refusal := c.send(one(now, 1, "user", "secret3")).want(400, "no metric name")
		c.WantNowhere("secret", refusal.Body.String())
		c.WantForGood(`{__name__="views"} 2@1699395240000`)
	}
}

func compressZstd(message []byte, streamed bool) []byte {
	var out bytes.Buffer
	encoder, _ := zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if !streamed {
		return encoder.EncodeAll(message, nil)
	}
	_, _ = encoder.Write(message)
	_ = encoder.Close()
	return out.Bytes()
}

func TestHeadersAndBodies(t *testing.T) {
	s := one(1, 1, "__name__", "m")
	message := encodeV1(s)
	block := snappy.Encode(nil, message)
	huge := make([]byte, ingest.MaxBodyBytes+1)
	for name, test := range map[string]struct {
		contentType, encoding string
		body                  []byte
		status                int
		cause                 string
	}{
		"no headers":          {"", "", block, 204, ""},
		"telegraf":            {"text/plain; charset=utf-8", "", block, 204, ""},
		"named message":       {typeV1 + "; proto=prometheus.WriteRequest", "snappy", block, 204, ""},
		"zstd":                {typeV1, "zstd", compressZstd(message, false), 204, ""},
		"zstd stream":         {typeV2, "zstd", compressZstd(encodeV2(s), true), 204, ""},
		"zstd called snappy":  {typeV1, "snappy", compressZstd(message, false), 204, ""},
		"snappy called zstd":  {typeV1, "zstd", block, 204, ""},
		"JSON":                {"application/json", "snappy", block, 415, "application/json"},
		"unknown message":     {typeV1 + ";proto=v3", "snappy", block, 415, "proto=v3"},
		"gzip":                {typeV2, "gzip", block, 415, "gzip"},
		"empty":               {typeV1, "snappy", nil, 400, "snappy"},
		"uncompressed":        {typeV1, "snappy", message, 400, "snappy"},
		"framed":              {typeV1, "snappy", slices.Concat(framedSnappyMagic, block), 400, "framed"},
		"false size":          {typeV1, "snappy", binary.AppendUvarint(nil, 1<<30), 400, "claim"},
		"cut zstd":            {typeV1, "zstd", compressZstd(message, false)[:12], 400, "zstd"},
		"cut protobuf":        {typeV1, "snappy", snappy.Encode(nil, slices.Concat(message, message[:9])), 400, "protobuf"},
		"2.0 called 1.0":      {typeV1, "snappy", snappy.Encode(nil, encodeV2(s)), 400, messageV2},
		"1.0 called 2.0":      {typeV2, "snappy", block, 400, messageV1},
		"large":               {typeV1, "snappy", huge, 413, "32 MiB"},
		"large snappy":        {typeV1, "snappy", snappy.Encode(nil, huge), 413, "32 MiB"},
		"large zstd":          {typeV1, "zstd", compressZstd(huge, false), 413, "32 MiB"},
		"large zstd stream":   {typeV1, "zstd", compressZstd(huge, true), 413, "32 MiB"},
		"too many symbols":    {typeV2, "snappy", snappy.Encode(nil, bytes.Repeat([]byte{fieldSymbols<<3 | 2, 0}, maxSymbols+1)), 413, "symbols"},
		"references too long": {typeV2, "snappy", snappy.Encode(nil, encodeV2(slices.Repeat([]series{one(1, 1, "__name__", string(huge[:1<<20]))}, 129)...)), 413, "128 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClient(t, v1, ingesttest.Open(t))
			// The reader hides the length, as a chunked request does.
			c.post(test.contentType, test.encoding, io.MultiReader(bytes.NewReader(test.body))).want(test.status, test.cause)
			// Nothing of a failed request may be left for the next to commit.
			c.send().want(204)
			if test.status == 204 {
				c.Want(`{__name__="m"} 1@1`)
			} else {
				c.Want()
			}
		})
	}
}

func TestRefusedBeforeTheBodyIsRead(t *testing.T) {
	handler := Handler(ingesttest.Open(t).Ingester)
	for method, status := range map[string]int{http.MethodGet: 405, http.MethodPost: 413} {
		body := strings.NewReader("unread")
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/api/v1/write", body)
		r.ContentLength = ingest.MaxBodyBytes + 1
		handler.ServeHTTP(w, r)
		if w.Code != status || body.Len() == 0 {
			t.Errorf("%s: got %d with %d bytes unread", method, w.Code, body.Len())
		}
	}
}

func TestFullDiskAsksForARetry(t *testing.T) {
	inBothVersions(t, func(t *testing.T, c *client) {
		c.send(one(1, 1, "__name__", "m")).want(204)
		free := c.FillDisk()
		full := c.send(one(2, 2, "__name__", "m")).want(503)
		full.wantWritten(c.protocol, 0, 0, 0)
		if full.Header().Get("Retry-After") == "" || c.Counter("rollcall_ingest_failed_requests_total", "remote_write") != 1 {
			t.Errorf("no Retry-After in %v, or the failure was not counted", full.Header())
		}
		c.Want(`{__name__="m"} 1@1`)
		free()
		for c.send(one(2, 2, "__name__", "m")).Code == 503 {
			time.Sleep(10 * time.Millisecond)
		}
		c.WantForGood(`{__name__="m"} 1@1 2@2`)
	})
}
