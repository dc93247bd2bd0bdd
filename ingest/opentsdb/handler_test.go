package opentsdb

import (
	"compress/zlib"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	upstream "github.com/prometheus/prometheus/promql"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/promql"
)

const (
	goodPoint  = `{"metric":"m","timestamp":1,"value":1,"tags":{"a":"b"}}`
	goodStored = `{__name__="m", a="b"} 1@1000`
	badPoint   = `{"metric":"m","timestamp":2,"value":"x"}`
)

func post(h http.Handler, query, encoding, body string) *httptest.ResponseRecorder {
	return ingesttest.Post(h, "/api/put"+query, body, "Content-Encoding", encoding)
}

func TestPointsOfRealSenders(t *testing.T) {
	store := ingesttest.Open(t)
	h := Handler(store.Ingester)
	ingesttest.WantResponse(t, post(h, "", "", goodPoint), 204, "")
	ingesttest.WantResponse(t, post(h, "?sync", "gzip", ingesttest.Gzipped(`[{"metric":"sys.cpu","timestamp":1700000000,"value":98.5,"tags":{"host":"a"}}
,{ "tags" : {"port": 80, "up": true, "none": null, "blank": "", "p\u0061th": "\/a b=\ud83d\ude00"}, "value": "42", "timestamp": "1700000000123",
   "other": [{"x": [1, "]"]}], "metric": "loose" }
,{"metric":"times","timestamp":1700000000.25,"value":1,"tags":{}}, {"metric":"times","timestamp":1.6E9,"value":-2e3,"tags":null}
]`)), 204, "")
	store.WantForGood(goodStored, `{__name__="sys.cpu", host="a"} 98.5@1700000000000`,
		`{__name__="loose", path="/a b=😀", port="80", up="true"} 42@1700000000123`,
		`{__name__="times"} -2000@1600000000000 1@1700000000250`)
	if n := store.Counter("rollcall_ingest_samples_total", "opentsdb_http"); n != 5 {
		t.Errorf("counted %d samples", n)
	}
}

func TestADeflatedBodyIsReadAsOpenTSDBDoes(t *testing.T) {
	store := ingesttest.Open(t)
	var body strings.Builder
	w := zlib.NewWriter(&body)
	if _, err := w.Write([]byte(goodPoint)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	ingesttest.WantResponse(t, post(Handler(store.Ingester), "", "deflate", goodPoint), 400, "not zlib")
	ingesttest.WantResponse(t, post(Handler(store.Ingester), "", "deflate", body.String()), 204, "")
	store.Want(goodStored)
}

func TestBadPointHurtsOnlyItself(t *testing.T) {
	for point, cause := range map[string]string{
		`{"metric":"m","timestamp":2,"value":NaN}`:                       "finite decimal",
		`{"metric":"m","timestamp":2,"value":-Infinity}`:                 "finite decimal",
		`{"metric":"m","timestamp":2,"value":[1]}`:                       "finite decimal",
		`{"metric":"m","timestamp":2}`:                                   "finite decimal",
		`{"metric":"m","value":1}`:                                       "timestamp",
		`{"timestamp":2,"value":1}`:                                      "no metric name",
		`{"metric":{},"timestamp":2,"value":1}`:                          "metric must be",
		`{"metric":"m","timestamp":2,"value":1,"tags":["a"]}`:            "tags must be",
		`{"metric":"m","timestamp":2,"value":1,"tags":{"a":{}}}`:         "tags must be",
		`{"metric":"m","timestamp":2,"value":1,"tags":{"a":"\q"}}`:       "tags must be",
		`{"metric":"m","timestamp":2,"value":1,"tags":{"a":1,"a":2}}`:    "repeated",
		`{"metric":"m\n` + "\xff" + `","timestamp":2,"value":1}`:         "UTF-8",
		`{"metric":"m","timestamp":4294967295,"value":1,"tags":{"a":1}}`: "ahead",
		`7`: "must be an object",
	} {
		store := ingesttest.Open(t)
		ingesttest.WantResponse(t, post(Handler(store.Ingester), "", "", "["+point+","+goodPoint+"]"), 400, cause)
		store.Want(goodStored)
	}
}

func TestFlagsChooseTheAnswer(t *testing.T) {
	h := Handler(ingesttest.Open(t).Ingester)
	mixed := "[" + goodPoint + "," + badPoint + "]"
	for _, test := range []struct {
		query, body string
		status      int
		want        string
	}{
		{"", mixed, 400, `{"error":{"code":400,"message":"refused 1 and stored 1: the value must be`},
		{"?partial=ok", mixed, 204, ""},
		{"?summary", goodPoint, 200, `{"success":1,"failed":0}`},
		{"?details=false", goodPoint, 200, `{"success":1,"failed":0,"errors":[]}`},
		{"?details", mixed, 400, `{"success":1,"failed":1,"errors":[{"index":1,"datapoint":` + badPoint + `,"error":"the value must be`},
		{"?details", `{"value":NaN}`, 400, `"datapoint":{},"error"`},
		{"?summary", mixed, 400, `{"success":1,"failed":1}`},
		{"?summary&partial=ok", mixed, 200, `{"success":1,"failed":1}`},
		{"?summary&sync&sync_timeout=5", goodPoint, 200, `{"success":1,"failed":0,"timeouts":0}`},
	} {
		ingesttest.WantResponse(t, post(h, test.query, "", test.body), test.status, test.want)
	}
}

func TestBadBodyStoresNothing(t *testing.T) {
	store := ingesttest.Open(t)
	h := Handler(store.Ingester)
	for _, test := range []struct {
		encoding, body string
		status         int
		cause          string
	}{
		{"", "", 400, "non-empty array"},
		{"", " [ ] ", 400, "non-empty array"},
		{"", "put m 1 1\n", 400, "data point"},
		{"", "[" + goodPoint + ",]", 400, "byte 57: want a value"},
		{"", "[" + goodPoint, 400, "want a comma or ]"},
		{"", goodPoint + goodPoint, 400, "want the end of the body"},
		{"", `{"metric":"m`, 400, "want the end of this string"},
		{"", strings.Repeat("[", 1<<20), 400, "nesting"},
		{"gzip", goodPoint, 400, "not gzip"},
		{"gzip", ingesttest.Gzipped(goodPoint)[:30], 400, "reading the body"},
		{"gzip", ingesttest.Gzipped(goodPoint + strings.Repeat(" ", ingest.MaxBodyBytes)), 413, "32 MiB"},
		{"br", goodPoint, 415, "br"},
	} {
		ingesttest.WantResponse(t, post(h, "?partial=ok", test.encoding, test.body), test.status, test.cause)
		ingesttest.WantResponse(t, post(h, "", "", badPoint), 400, "refused 1 and stored 0")
	}
	store.Want()
}

func TestFullDiskAsksForARetry(t *testing.T) {
	store := ingesttest.Open(t)
	store.FillDisk()
	got := post(Handler(store.Ingester), "?details", "", goodPoint)
	ingesttest.WantResponse(t, got, 503, `"code":503`)
	if got.Header().Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
}

func TestDetailsEchoNoFoldedValue(t *testing.T) {
	store := ingesttest.Open(t, ingesttest.EventRule("views", "user"))
	got := post(Handler(store.Ingester), "?details", "", `[
		{"metric":"views","timestamp":4294967295,"value":1,"tags":{"user":"secret"}},
		{"metric":"views","timestamp":1,"value":"secret","tags":{"user":"secret"}},
		{"metric":"views","timestamp":1,"value":1,"tags":{"user":["secret"]}},
		{"timestamp":1,"value":1,"tags":{"user":"secret"}}, "secret"]`)
	ingesttest.WantResponse(t, got, 400, `"failed":5`)
	store.WantNowhere("secret", got.Body.String())
}

func TestIdempotencyKeyCountsEventsOnce(t *testing.T) {
	store := ingesttest.Open(t, ingesttest.EventRule("m"))
	h := Handler(store.Ingester)
	for _, key := range []string{"first", "first", "second", "", ""} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/api/put", strings.NewReader(goodPoint))
		r.Header.Set("Idempotency-Key", key)
		h.ServeHTTP(w, r)
		ingesttest.WantResponse(t, w, 204, "")
	}
	const minute = 60_000
	result, err := promql.NewEngine(store.DB, promql.Options{}).Query(t.Context(), promql.Request{Query: "scalar(count_over_time(m[1m]))", Start: minute, End: minute})
	if err != nil || result.Value.(upstream.Scalar).V != 4 {
		t.Errorf("got %+v, %v; want 4 events", result, err)
	}
}
