package server

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang/snappy"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/prompb"

	"github.com/rollcall-tsdb/rollcall/internal/config"
)

// longAgo is a midnight well before any retention that the tests set.
var longAgo = time.Now().UTC().Truncate(24 * time.Hour).Add(-10 * 24 * time.Hour)

// An instance is a real server on loopback, and a client of it.
type instance struct {
	*Server
	t        *testing.T
	client   *http.Client
	shutDown func()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// skipIfShort is for tests with much data and one client, which are slow under the race detector and show it nothing new.
func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it has much data")
	}
}

func options(t *testing.T, configuration string) Options {
	return Options{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", OpenTSDBListen: "127.0.0.1:0",
		Config: must(config.Parse([]byte(configuration))), Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
}

func start(t *testing.T, configuration string) *instance {
	t.Helper()
	s := &instance{t: t, client: &http.Client{Transport: &http.Transport{DisableCompression: true}}}
	s.launch(options(t, configuration))
	return s
}

func (s *instance) launch(opts Options) {
	s.t.Helper()
	var err error
	if s.Server, err = Start(s.t.Context(), opts); err != nil {
		s.t.Fatal(err)
	}
	s.shutDown = sync.OnceFunc(func() {
		s.client.CloseIdleConnections()
		ended, cancel := context.WithCancel(s.t.Context())
		cancel()
		if err := s.Run(ended); err != nil {
			s.t.Errorf("stop: %v", err)
		}
	})
	s.t.Cleanup(s.shutDown)
}

func (s *instance) restart() {
	s.t.Helper()
	s.shutDown()
	s.launch(s.opts)
}

func (s *instance) token() string {
	return strings.TrimSpace(string(must(os.ReadFile(filepath.Join(s.opts.DataDir, "admin.token")))))
}

// roll restarts with a day's raw retention and applies it, so that older data is only rollups.
func (s *instance) roll() {
	s.t.Helper()
	s.shutDown()
	opts := s.opts
	opts.Config.Retention = must(config.Parse([]byte("retention: {raw: 1d}"))).Retention
	s.launch(opts)
	s.send(http.MethodPost, "/v1/admin/compact?expire=now", nil, "Authorization", "Bearer "+s.token()).expect(http.StatusOK)
}

func (s *instance) compact() {
	s.t.Helper()
	s.send(http.MethodPost, "/v1/admin/compact", nil).expect(http.StatusOK)
}

// inEveryState checks now, after a restart from the log, after sealing, and after another restart.
func (s *instance) inEveryState(check func()) {
	s.t.Helper()
	for _, state := range []struct {
		name  string
		enter func()
	}{{"as written", func() {}}, {"restarted", s.restart}, {"sealed", s.compact}, {"sealed and restarted", s.restart}} {
		state.enter()
		if check(); s.t.Failed() {
			s.t.Fatalf("wrong in the state %q", state.name)
		}
	}
}

type response struct {
	t       *testing.T
	request string
	status  int
	header  http.Header
	body    string
}

// send makes a request to a path on the main port, or to a whole URL. Headers are names and values in turn.
func (s *instance) send(method, target string, body []byte, headers ...string) response {
	s.t.Helper()
	if strings.HasPrefix(target, "/") {
		target = "http://" + s.Addr() + target
	}
	request := must(http.NewRequestWithContext(s.t.Context(), method, target, bytes.NewReader(body)))
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	reply, err := s.client.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer reply.Body.Close()
	return response{s.t, method + " " + target, reply.StatusCode, reply.Header, string(must(io.ReadAll(reply.Body)))}
}

func form(pairs ...string) string {
	values := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		values.Add(pair[0], pair[1])
	}
	return values.Encode()
}

// get and post call the Prometheus API with parameters, which are names and values in turn.
func (s *instance) get(endpoint string, parameters ...string) response {
	s.t.Helper()
	return s.send(http.MethodGet, "/api/v1/"+endpoint+"?"+form(parameters...), nil)
}

func (s *instance) post(endpoint string, parameters ...string) response {
	s.t.Helper()
	r := s.send(http.MethodPost, "/api/v1/"+endpoint, []byte(form(parameters...)), "Content-Type", "application/x-www-form-urlencoded")
	r.request += fmt.Sprintf(" %.100q", parameters)
	return r
}

func (r response) expect(status int, fragments ...string) response {
	r.t.Helper()
	if r.status != status || slices.ContainsFunc(fragments, func(f string) bool { return !strings.Contains(r.body, f) }) {
		r.t.Errorf("%.500s:\n got %d %.1000s\nwant %d with %q", r.request, r.status, r.body, status, fragments)
	}
	return r
}

// expectData checks a success byte for byte, from its data to the end of the envelope.
func (r response) expectData(data string) {
	r.t.Helper()
	if want := `{"status":"success","data":` + data + "}"; r.status != http.StatusOK || r.body != want {
		r.t.Errorf("%s:\n got %d %s\nwant 200 %s", r.request, r.status, r.body, want)
	}
}

func seconds(t time.Time) string { return model.TimeFromUnixNano(t.UnixNano()).String() }

// A grid is the steps of a range query.
type grid struct {
	start time.Time
	step  time.Duration
	steps int
}

func at(t time.Time) grid { return grid{t, time.Minute, 1} }

// hoursAfter is the ends of the n hours that follow t.
func hoursAfter(t time.Time, n int) grid { return grid{t.Add(time.Hour), time.Hour, n} }

func (s *instance) queryRange(query string, g grid, parameters ...string) response {
	s.t.Helper()
	end := g.start.Add(time.Duration(g.steps-1) * g.step)
	return s.post("query_range", append(parameters, "query", query, "start", seconds(g.start), "end", seconds(end), "step", model.Duration(g.step).String())...)
}

// A table maps each series of an answer to its values, such as "3 2 _", where _ is a step with none.
type table map[string]string

func repeated(value string, n int) string { return strings.TrimSpace(strings.Repeat(value+" ", n)) }

// expectTable checks a range query, with values rounded to 9 digits.
func (s *instance) expectTable(query string, g grid, want table) response {
	s.t.Helper()
	r := s.queryRange(query, g).expect(http.StatusOK)
	var answer struct {
		Data struct{ Result model.Matrix }
	}
	if err := json.Unmarshal([]byte(r.body), &answer); err != nil {
		s.t.Fatalf("%s: %v", r.body, err)
	}
	got := table{}
	for _, series := range answer.Data.Result {
		cells := slices.Repeat([]string{"_"}, g.steps)
		for _, p := range series.Values {
			cells[p.Timestamp.Time().Sub(g.start)/g.step] = strconv.FormatFloat(float64(p.Value), 'g', 9, 64)
		}
		got[series.Metric.String()] += strings.Join(cells, " ")
	}
	if !maps.Equal(got, want) {
		s.t.Errorf("%s from %s every %s:\n got %.400s\nwant %.400s", query, g.start, g.step, got, want)
	}
	return r
}

// series makes an entry of a write request. Labels are names and values in turn, and stay in that order.
func series(samples []prompb.Sample, labels ...string) prompb.TimeSeries {
	entry := prompb.TimeSeries{Samples: samples}
	for pair := range slices.Chunk(labels, 2) {
		entry.Labels = append(entry.Labels, prompb.Label{Name: pair[0], Value: pair[1]})
	}
	return entry
}

// samples returns values a second apart.
func samples(first time.Time, values ...float64) []prompb.Sample {
	made := make([]prompb.Sample, len(values))
	for i, v := range values {
		made[i] = prompb.Sample{Timestamp: first.UnixMilli() + 1000*int64(i), Value: v}
	}
	return made
}

// scrapes returns a sample for each interval of a span, valued by the seconds since its start.
func scrapes(from time.Time, span, interval time.Duration, value func(elapsed float64) float64) []prompb.Sample {
	var made []prompb.Sample
	for d := interval; d <= span; d += interval {
		made = append(made, prompb.Sample{Timestamp: from.Add(d).UnixMilli(), Value: value(d.Seconds())})
	}
	return made
}

func fixed(v float64) func(float64) float64 { return func(float64) float64 { return v } }

func (s *instance) sendProto(path, contentType string, message interface{ Marshal() ([]byte, error) }) response {
	s.t.Helper()
	return s.send(http.MethodPost, path, snappy.Encode(nil, must(message.Marshal())), "Content-Type", contentType, "Content-Encoding", "snappy")
}

const (
	writeV1 = "application/x-protobuf"
	writeV2 = "application/x-protobuf;proto=io.prometheus.write.v2.Request"
)

func (s *instance) tryWrite(entries ...prompb.TimeSeries) response {
	s.t.Helper()
	return s.sendProto("/api/v1/write", writeV1, &prompb.WriteRequest{Timeseries: entries})
}

func (s *instance) write(entries ...prompb.TimeSeries) {
	s.t.Helper()
	s.tryWrite(entries...).expect(http.StatusNoContent)
}

// put sends entries, whose first label is the name, as put lines, and returns once they are visible.
func (s *instance) put(entries ...prompb.TimeSeries) {
	s.t.Helper()
	var lines bytes.Buffer
	for _, entry := range entries {
		for _, sample := range entry.Samples {
			fmt.Fprintf(&lines, "put %s %d %v", entry.Labels[0].Value, sample.Timestamp, sample.Value)
			for _, l := range entry.Labels[1:] {
				fmt.Fprintf(&lines, " %s=%s", l.Name, l.Value)
			}
			lines.WriteString("\n")
		}
	}
	if reply := s.converse(lines.String()); reply != "" {
		s.t.Errorf("put lines got the reply %q", reply)
	}
}

// converse sends text to the OpenTSDB port, and returns all that the server says before it hangs up.
func (s *instance) converse(text string) string {
	conn := must(net.Dial("tcp", s.OpenTSDBAddr())).(*net.TCPConn)
	defer conn.Close()
	must(io.WriteString(conn, text))
	if err := conn.CloseWrite(); err != nil {
		s.t.Fatal(err)
	}
	reply, _ := io.ReadAll(conn) // a reset is a way to hang up too
	return string(reply)
}
