package main

import (
	"bytes"
	"context"
	"io/fs"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/parquet-go/parquet-go"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"

	"github.com/rollcall-tsdb/rollcall/internal/config"
	"github.com/rollcall-tsdb/rollcall/internal/server"
)

const day = 24 * 60 * 60 * 1000

// A store is a server in the test's process, with samples from the first days of 1970.
type store struct {
	*server.Server
	t         *testing.T
	url, data string
}

func newStore(t *testing.T) *store {
	s := &store{t: t, data: t.TempDir()}
	var err error
	s.Server, err = server.Start(server.Options{DataDir: s.data, Listen: "127.0.0.1:0", Config: config.Default(), Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		check(t, s.Run(ended))
	})
	s.url = "http://" + s.Addr()
	return s
}

func (s *store) configure(text string) {
	s.ReloadFile(writeFile(s.t, filepath.Join(s.t.TempDir(), "rollcall.yml"), text))
}

func (s *store) post(path string, body []byte) {
	s.t.Helper()
	token, err := os.ReadFile(filepath.Join(s.data, "admin.token"))
	check(s.t, err)
	request, err := http.NewRequest(http.MethodPost, s.url+path, bytes.NewReader(body))
	check(s.t, err)
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	request.Header.Set("Content-Type", "application/x-protobuf")
	request.Header.Set("Content-Encoding", "snappy")
	reply, err := http.DefaultClient.Do(request)
	check(s.t, err)
	if reply.Body.Close(); reply.StatusCode >= 300 {
		s.t.Fatalf("%s: %s", path, reply.Status)
	}
}

func (s *store) send(name, host string, series prompb.TimeSeries) {
	s.t.Helper()
	series.Labels = []prompb.Label{{Name: "__name__", Value: name}, {Name: "host", Value: host}}
	message, err := (&prompb.WriteRequest{Timeseries: []prompb.TimeSeries{series}}).Marshal()
	check(s.t, err)
	s.post("/api/v1/write", snappy.Encode(nil, message))
}

// write stores values a millisecond apart.
func (s *store) write(name, host string, first int64, values ...float64) {
	s.t.Helper()
	var series prompb.TimeSeries
	for i, v := range values {
		sample := prompb.Sample{Timestamp: first + int64(i), Value: v}
		if math.Float64bits(v) == 1<<63 { // the generated code leaves out -0
			sample.XXX_unrecognized = []byte{1<<3 | 1, 0, 0, 0, 0, 0, 0, 0, 0x80}
		}
		series.Samples = append(series.Samples, sample)
	}
	s.send(name, host, series)
}

func (s *store) writeHistogram() {
	s.send("latency", "a", prompb.TimeSeries{Histograms: []prompb.Histogram{prompb.FromIntHistogram(1000, &histogram.Histogram{
		Count: 5, Sum: 7.5, PositiveSpans: []histogram.Span{{Length: 2}}, PositiveBuckets: []int64{2, 1},
	})}})
}

// expect runs a command that must succeed with exactly this output, and say these things, or nothing.
func (s *store) expect(args, want string, said ...string) {
	s.t.Helper()
	stdout, stderr, err := s.run(args)
	if err != nil || stdout != want || len(said) == 0 && stderr != "" {
		s.t.Errorf("%s: %v %s\ngot\n%s\nwant\n%s", args, err, stderr, stdout, want)
	}
	expectText(s.t, stderr, said...)
}

func (s *store) expectFailure(args, cause string) {
	s.t.Helper()
	if _, stderr, err := s.run(args); err == nil || !strings.Contains(stderr, cause) {
		s.t.Errorf("%s: got %v and %q, want %q", args, err, stderr, cause)
	}
}

func (s *store) run(args string) (stdout, stderr string, err error) {
	cmd := command(s.t, "", strings.Fields(args)...)
	var said strings.Builder
	cmd.Env, cmd.Stderr = append(cmd.Env, "ROLLCALL_URL="+s.url), &said
	printed, err := cmd.Output()
	return string(printed), said.String(), err
}

func expectFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	var got []string
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, path)
		}
		return err
	}))
	if !slices.Equal(got, want) {
		t.Errorf("got the files %q, want %q", got, want)
	}
}

func TestQueryPrintsEveryKindOfResult(t *testing.T) {
	s := newStore(t)
	s.write("m", "\x1b[2J", 1000, 1.5)
	s.write("m", "=1+1", 1000, -2)
	s.writeHistogram()
	s.expect("query m --time 1", "metric  host       value\nm       \"\\x1b[2J\"  1.5\nm       =1+1       -2\n")
	s.expect("query m<0 --time 1 --format csv", "metric,host,timestamp,value\nm,'=1+1,1970-01-01T00:00:01.000Z,-2\n", "formula")
	s.expect("query sum(m) --start 1 --end 2 --step 1s", "timestamp             value\n1970-01-01T00:00:01Z  -0.5\n1970-01-01T00:00:02Z  -0.5\n")
	s.expect("query sum(latency) --time 1970-01-01T00:01", "value\ncount:5 sum:7.5 (0.5,1]:2 (1,2]:3\n")
	s.expect("query 1+1 --time 1 --format json", `{"resultType":"scalar","result":[1,"2"]}`+"\n")
	s.expect("query m --start -1h", "", "info: the result is empty")
	s.expect("query quantile(2,m) --time 1", "value\nInf\n", "warning:")
	s.expectFailure("query sum(", "parse error")
	s.expectFailure("query m --step 1m", "needs --start")
	s.expectFailure("query m --time soon", `"soon" is not a time`)
}

func TestJSONLinesHoldEveryBit(t *testing.T) {
	s := newStore(t)
	stale := math.Float64frombits(value.StaleNaN)
	s.write("m", "a", 0, 0.1, math.Copysign(0, -1), math.NaN(), math.Float64frombits(0xfff8000000000123), math.Inf(-1), stale)
	s.write("m", "b", day-1, 1, 2)
	s.write("m", "c", day+1, stale)
	s.writeHistogram()
	const b = `{"labels":{"__name__":"m","host":"b"},"timestamps":`
	const c = `{"labels":{"__name__":"m","host":"c"},"timestamps":[86400001],"values":["stale"]}` + "\n"
	s.expect(`export m{host="b"} latency m`,
		`{"labels":{"__name__":"latency","host":"a"},"timestamps":[1000],"histograms":[{"type":"integer","count":5,"sum":7.5,"schema":0,"zeroThreshold":0,"zeroCount":0,"positiveSpans":[[0,2]],"positiveCounts":[2,3],"resetHint":"unknown"}]}`+"\n"+
			`{"labels":{"__name__":"m","host":"a"},"timestamps":[0,1,2,3,4,5],"values":[0.1,-0.0,"NaN","NaN:fff8000000000123","-Infinity","stale"]}`+"\n"+
			b+`[86399999],"values":[1]}`+"\n"+b+`[86400000],"values":[2]}`+"\n"+c)
	s.expect(`export m{host="b"} --start 1970-01-02 --end 1970-01-03`, b+`[86400000],"values":[2]}`+"\n")
	s.expect("export m --start 0.003 --end 1 --format csv",
		"metric,host,timestamp,value,histogram\nm,a,1970-01-01T00:00:00.003Z,NaN,\nm,a,1970-01-01T00:00:00.004Z,-Inf,\n", "stale markers (1)", "payloads (1)")
}

func TestExportTellsOfWhatIsOnlyInRows(t *testing.T) {
	s := newStore(t)
	s.write("requests", "a", 1000, 1)
	s.configure("rollups: [{match: visits, kind: event, unique: [host]}, {match: requests, kind: counter, drop: [host]}]")
	s.write("requests", "a", 2000, 2, 5)
	s.write("visits", "a", 0, 1, 1)
	s.write("visits", "b", 0, 3)
	s.expect("export visits requests", `{"labels":{"__name__":"requests","host":"a"},"timestamps":[1000],"values":[1]}`+"\n", "requests, visits: left out series that a rule")
	s.expect("export visits --rollups fine --format csv",
		"metric,start_time,end_time,count,sum,min,max,first,last,unique_host\nvisits,1970-01-01T00:00:00.000Z,1970-01-01T00:01:00.000Z,3,5,1,3,,,2\n", "neither rules nor sketches")
	rows, _, err := s.run("export visits --rollups hour")
	check(t, err)
	expectText(t, rows, `"fold":{"kind":"event","granularity":"60s","unique":["host"]},"keyId":"`, `"count":3,"sum":5`, `"sketches":{"host":{"hll":"`)

	s.write("requests", "a", time.Now().UnixMilli(), 6)
	s.configure("retention: {raw: 1d}")
	s.post("/v1/admin/compact?expire=now", nil)
	s.expect("export requests --end 1971-01-01", "", "raw samples in this range have expired, through 1970-01-01T01:00:00Z")
	s.expect("export visits --rollups fine", "", "fine rows in this range have expired")
	s.expect("export visits --rollups hour", rows)
}

func TestParquetStaysInItsFolderAndSparesOtherFiles(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	s.write("m", "../../x", day-1, 1, 2)
	s.write("m", "", 1, 3)
	export := "export m --format parquet --partition-by host -o " + dir
	s.expect(export+" --start 1970-01-02", "", "Wrote 1 samples")
	const second = "date=1970-01-02/host=..%2F..%2Fx/samples.parquet"
	s.expectFailure(export, "--overwrite")
	expectFiles(t, dir, second)
	s.expect(export+" --overwrite", "", "Wrote 3 samples")
	expectFiles(t, dir, "date=1970-01-01/host=..%2F..%2Fx/samples.parquet", "date=1970-01-01/host=__HIVE_DEFAULT_PARTITION__/samples.parquet", second)
	s.expectFailure("export m --format parquet", "needs a folder")
	s.expectFailure("export sum(m)", "not a selector")
}

func TestAFailedExportLeavesNothingThatLooksWhole(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	s.write("m", "a", day-50_000, make([]float64, 60_000)...)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.Addr()})
	var reads atomic.Int32
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/v1/read" && reads.Add(1)%2 == 0 {
			_, _ = w.Write([]byte{100, 1, 2}) // the start of a frame
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	defer failing.Close()
	s.url = failing.URL
	for _, name := range []string{"m.jsonl", "m.csv", "m.parquet"} {
		s.expectFailure("export m -o "+filepath.Join(dir, name), "broke off")
	}
	expectFiles(t, dir)
	if stdout, _, err := s.run("export m"); err == nil || !strings.HasSuffix(stdout, "incomplete.\n") {
		t.Errorf("got %v after %d bytes", err, len(stdout))
	}
}

func TestParquetHoldsNaNPayloadsAndHistograms(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	const payload, negativeZero = 0xfff8000000000123, 1 << 63
	s.write("m", "a", 1, math.Float64frombits(payload), math.Float64frombits(negativeZero), math.Float64frombits(value.StaleNaN))
	s.writeHistogram()
	s.expect("export m latency --format parquet -o "+dir, "", "stale markers (1)")
	rows, err := parquet.ReadFile[struct {
		Value     *float64 `parquet:"value"`
		Histogram *string  `parquet:"histogram"`
	}](filepath.Join(dir, "date=1970-01-01", "samples.parquet"))
	check(t, err)
	if len(rows) != 3 || rows[0].Value != nil || math.Float64bits(*rows[1].Value) != payload || math.Float64bits(*rows[2].Value) != negativeZero {
		t.Fatalf("got %v", rows)
	}
	expectText(t, *rows[0].Histogram, `"positiveCounts":[2,3]`)
}
