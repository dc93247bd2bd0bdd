package events

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	upstream "github.com/prometheus/prometheus/promql"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const goodRow = `{"timestamp":1600000000,"url":"/a"}` + "\n"

var afterGoodRow = time.Unix(1_600_000_060, 0)

// server is a handler with its store.
type server struct {
	*ingesttest.Store
	t       *testing.T
	handler http.Handler
}

func serve(t *testing.T, store *ingesttest.Store) server {
	return server{store, t, Handler(store.Ingester)}
}

func newServer(t *testing.T, rules ...downsample.Rule) server {
	return serve(t, ingesttest.Open(t, rules...))
}

// post sends a body as curl does, with headers given as names and values, and checks the answer.
func (s server) post(query, body string, status int, text string, headers ...string) string {
	s.t.Helper()
	w := ingesttest.Post(s.handler, "/api/v1/events?"+query, body, headers...)
	ingesttest.WantResponse(s.t, w, status, text)
	return w.Body.String()
}

// answer holds an instant query's values by their label values, joined with commas.
type answer map[string]float64

func (s server) query(expr string, at time.Time) answer {
	s.t.Helper()
	result, err := promql.NewEngine(s.DB, promql.Options{}).Query(s.t.Context(), promql.Request{Query: expr, Start: at.UnixMilli(), End: at.UnixMilli()})
	if err != nil {
		s.t.Fatalf("%s: %v", expr, err)
	}
	got := answer{}
	for _, sample := range result.Value.(upstream.Vector) {
		var values []string
		for _, name := range slices.Sorted(maps.Keys(sample.Metric.Map())) {
			values = append(values, sample.Metric.Get(name))
		}
		got[strings.Join(values, ",")] = sample.F
	}
	return got
}

func (s server) want(expr string, at time.Time, want answer) {
	s.t.Helper()
	if got := s.query(expr, at); !maps.Equal(got, want) {
		s.t.Errorf("%s at %v:\n got %v\nwant %v", expr, at, got, want)
	}
}

// inHeadAndBlocks runs check before and after compaction.
func (s server) inHeadAndBlocks(check func()) {
	check()
	if err := s.DB.Compact(s.t.Context(), false); err != nil {
		s.t.Fatal(err)
	}
	s.t.Log("compacted")
	check()
}

func TestEveryEventCountsWithoutARule(t *testing.T) {
	s := newServer(t)
	s.post("metric=m&value=n", `[{"timestamp":1600000000,"id":7,"n":3},{"timestamp":1600000000,"id":"7","n":-1}]`, 204, "")
	s.post("metric=m&value=n&time=at&dates=mdy&decimal=comma", ingesttest.Gzipped("At;id;N\n9/13/20 12:26;7;1.000\n"), 204, "", "Content-Encoding", "gzip")
	s.post("metric=m", ingesttest.Gzipped(`{"timestamp":1600000000,"value":5}`), 204, "")
	s.post("metric=m", `[]`, 204, "")
	s.inHeadAndBlocks(func() {
		s.want(`count_over_time(m[1h])`, afterGoodRow, answer{"7": 3, "5": 1})
		s.want(`sum_over_time(m[1h])`, afterGoodRow, answer{"7": 1002, "5": 1})
	})
}

func TestEventWithoutATimeIsNow(t *testing.T) {
	db, err := tsdb.Open(vfs.NewMem(), tsdb.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	s := serve(t, &ingesttest.Store{DB: db, Ingester: ingest.New(db, ingest.Options{})})
	s.post("metric=m", `{"url":"/a"}`, 204, "")
	s.want(`count_over_time(m[1h])`, time.Now(), answer{"/a": 1})
}

func TestBadRowHurtsOnlyItself(t *testing.T) {
	for row, cause := range map[string]string{
		`{"url":`:                                   "invalid JSON",
		`{"timestamp":"01/02/2020"}`:                `the time "01/02/2020" is ambiguous`,
		`{"timestamp":"2100-01-01"}`:                "ahead",
		`{"timestamp":"1969-01-01"}`:                "1970",
		`{"timestamp":1600000000,"a":1,"a":2}`:      `label "a" is repeated`,
		`{"timestamp":1600000000,"__name__":"x"}`:   `label "__name__" is repeated`,
		`{"timestamp":1600000000,"__where__":1}`:    "reserved",
		"{\"timestamp\":1600000000,\"a\":\"\xe9\"}": "not valid UTF-8",
	} {
		s := newServer(t)
		body := goodRow + row + "\n" + goodRow
		if reply := s.post("metric=m", body, 400, cause); !strings.HasPrefix(reply, "refused 1 and stored 2: line 2: ") {
			t.Errorf("%s: got %q", row, reply)
		}
		s.post("metric=m&partial=ok", body, 204, "")
		s.want(`count_over_time(m[1h])`, afterGoodRow, answer{"/a": 4})
	}
	newServer(t).post("metric=m", goodRow+strings.Repeat("x\n", 100), 400, "line 6: an event must be a JSON object; and 95 more")
}

func TestBadRequestStoresNothing(t *testing.T) {
	s := newServer(t)
	s.post("", goodRow, 400, "?metric=")
	s.post("metric=m&dates=ymd", goodRow, 400, "dmy or mdy")
	s.post("metric=m&decimal=dot", goodRow, 400, "point or comma")
	s.post("metric=m&partial=ok", "", 400, "no events")
	s.post("metric=m&partial=ok", "["+goodRow+",{", 400, "line 2: invalid JSON")
	s.post("metric=m", goodRow, 415, "br", "Content-Encoding", "br")
	s.post("metric=m", ingesttest.Gzipped(goodRow+strings.Repeat(" ", ingest.MaxBodyBytes)), 413, "32 MiB")
	s.post("metric="+strings.Repeat("m", 16<<10), "timestamp\n"+strings.Repeat("1600000000\n", 17<<10), 413, "256 MiB")
	s.post("metric=m", "["+strings.Repeat("0,", maxRows)+"0]", 413, "2000000 rows")
	s.post("metric=m", `{"timestamp":0}`, 400, "refused 1 and stored 0")
	s.Want()

	w := httptest.NewRecorder()
	s.handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/api/v1/events?metric=m", nil))
	if w.Code != http.StatusMethodNotAllowed {
		t.Errorf("GET gave %d", w.Code)
	}
}

func TestIdempotencyKeyCountsARequestOnce(t *testing.T) {
	s := newServer(t)
	for _, key := range []string{"first", "first", "second", "", ""} {
		s.post("metric=m", goodRow+goodRow, 204, "", "Idempotency-Key", key)
	}
	s.post("metric=other", goodRow, 204, "", "Idempotency-Key", "first")
	s = serve(t, ingesttest.OpenOn(t, s.FS.Crash(1), tsdb.Retention{}))
	s.post("metric=m", goodRow+goodRow, 204, "", "Idempotency-Key", "second")
	s.want(`count_over_time(m[1h])`, afterGoodRow, answer{"/a": 8})
	s.want(`count_over_time(other[1h])`, afterGoodRow, answer{"/a": 1})
}

func TestFailedRequestDoesNotUseUpItsKey(t *testing.T) {
	s := newServer(t)
	s.post("metric=m", "["+goodRow, 400, "no end", "Idempotency-Key", "k")
	s.post("metric=m&value=typo", goodRow, 400, "stored 0", "Idempotency-Key", "k")
	s.post("metric=m", goodRow, 204, "", "Idempotency-Key", "k")
	s.want(`count_over_time(m[1h])`, afterGoodRow, answer{"/a": 1})
}

func TestFullDiskAsksForARetry(t *testing.T) {
	s := newServer(t)
	s.FillDisk()
	s.post("metric=m&partial=ok", goodRow, 503, "")
}

func TestFoldedValuesAppearNowhere(t *testing.T) {
	rule := ingesttest.EventRule("m", "user")
	rule.ID, rule.Drop = "id", []string{"ref"}
	s := newServer(t, rule)
	s.post("metric=m", `{"timestamp":1600000000,"user":"secret","id":"secret","ref":["secret"]}`, 204, "")
	var replies []string
	for _, body := range []string{
		`{"timestamp":"2100-01-01","user":"secret","id":"secret2"}`,
		`{"timestamp":"secret"}`,
		`{"timestamp":1600000000,"user":"secret","id":"secret3","ref":"secret","__where__":1}`,
		`{"timestamp":1600000000,"user":secret}`,
		`{"user":"secret`,
		`["secret"]`,
		"timestamp,url,user\nsecret,/a,1600000000\n1600000000,secret\n1600000000,\"secret",
		"1600000000,/a,secret\n1600000000,/a,secret\n",
		"secret,secret\nx,y\n",
	} {
		replies = append(replies, s.post("metric=m", body, 400, "line "))
	}
	s.inHeadAndBlocks(func() { s.WantNowhere("secret", replies...) })
}

func TestKnownSpellingsCountAndFollowANewRule(t *testing.T) {
	s := newServer(t)
	rows := strings.Repeat(`{"timestamp":1600000000,"url":"/a","user":"u"}`+"\n", 2000)
	for range 2 {
		s.post("metric=views", rows, 204, "")
		s.post("metric=views", rows+`{"timestamp":9999999999,"url":"/a","user":"u"}`, 400, "line 2001")
		s.post("metric=views", rows, 204, "", "Idempotency-Key", "once")
		if err := s.DB.Compact(t.Context(), false); err != nil {
			t.Fatal(err)
		}
	}
	s.post("metric=views", rows, 204, "")
	s.Reload(ingest.Settings{Rules: []downsample.Rule{ingesttest.EventRule("views", "user")}})
	s.post("metric=views", rows, 204, "")
	s.post("metric=views", rows, 204, "")
	s = serve(t, ingesttest.OpenOn(t, s.FS.Crash(1), tsdb.Retention{}))
	if got, want := s.query("count_over_time(views[2m])", afterGoodRow), (answer{"/a,u": 12_000, "/a": 4000}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
