package main

import (
	"bytes"
	"context"
	"io/fs"
	"log/slog"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/prompb"

	"github.com/rollcall-tsdb/rollcall/internal/bucket"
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

func newStore(t *testing.T) *store { return openStore(t, t.TempDir(), "") }

// openStore starts a server on a folder, with the text of a configuration.
func openStore(t *testing.T, data, settings string) *store {
	return openNode(t, data, settings, nil)
}

// openNode is openStore for a configuration that may have a cluster.
func openNode(t *testing.T, data, settings string, shared bucket.Bucket) *store {
	s := &store{t: t, data: data}
	parsed, err := config.Parse([]byte(settings))
	check(t, err)
	s.Server, err = server.Start(t.Context(), server.Options{DataDir: s.data, Listen: "127.0.0.1:0", Config: parsed, Bucket: shared, Logger: slog.New(slog.DiscardHandler)})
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
