package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// readings are the samples that a collector says it took, by their series.
type readings map[string]series.Series

// add keeps the later of two readings in one second, as Rollcall should.
func (r readings) add(name string, tags series.Labels, seconds int64, value float64) {
	labels := series.Labels{series.NameLabel: name}
	maps.Copy(labels, tags)
	s := r[labels.String()]
	if n := len(s.Times); n > 0 && s.Times[n-1] == seconds*1000 {
		s.Values[n-1] = value
		return
	}
	s.Labels = labels
	s.Append(seconds*1000, value)
	r[labels.String()] = s
}

// require checks that Rollcall comes to hold these samples and no others.
func (r readings) require(t *testing.T, rollcall *server.Server, near promapi.Tolerance) {
	t.Helper()
	want := series.Set(slices.Collect(maps.Values(r)))
	t.Logf("%d samples of %d series", want.Samples(), len(want))
	everything := promapi.Instant(`{__name__=~".+"}[1h]`, time.Now().Add(time.Minute))
	inEveryState(t, rollcall, func(t *testing.T) {
		eventually(t, func() error { return promapi.DiffSeries(ask(t, rollcall, everything).Series, want, near) })
	})
}

// telegrafBase has a second output, which tells the test what was collected.
const telegrafBase = `
[agent]
  interval = "1s"
  flush_interval = "1s"
  hostname = "wéb-01"
[[inputs.cpu]]
[[inputs.mem]]
[[outputs.file]]
  files = ["collected.jsonl"]
  data_format = "json"
`

func TestSenderTelegraf(t *testing.T) {
	telegraf, err := checkout.Telegraf(t.Context())
	must(t, err)
	sixDecimals := func(got, want float64) bool { return math.Abs(got-want) <= 1e-6 }
	for _, output := range []struct {
		name, extra string
		near        promapi.Tolerance
	}{
		{"put lines", "", sixDecimals},
		{"OpenTSDB over HTTP", "", series.SameBits},
		// A late flush would otherwise send only the newer of two readings.
		{"remote write", "metric_batch_size = 1\n", series.SameBits},
	} {
		t.Run(output.name, func(t *testing.T) {
			rollcall := start(t, server.Rollcall)
			t.Parallel()
			watched := watchWrites(t, rollcall, "text/plain; charset=utf-8", "")
			setup := documentedSetup(t, "Telegraf, "+output.name, watched, rollcall.PutAddr)
			dir := configure(t, "telegraf.conf", telegrafBase+setup+output.extra)
			stop := launch(t, dir, telegraf, "--config", "telegraf.conf")
			awaitSamples(t, rollcall, `cpu_usage_idle{cpu="cpu-total"}`)
			stop()
			telegrafReadings(t, filepath.Join(dir, "collected.jsonl")).require(t, rollcall, output.near)
		})
	}
}

func telegrafReadings(t *testing.T, path string) readings {
	text, err := os.ReadFile(path)
	must(t, err)
	all := readings{}
	for line := range bytes.Lines(text) {
		var metric struct {
			Name      string
			Tags      series.Labels
			Fields    map[string]float64
			Timestamp int64
		}
		must(t, json.Unmarshal(line, &metric))
		for field, value := range metric.Fields {
			all.add(metric.Name+"_"+field, metric.Tags, metric.Timestamp, value)
		}
	}
	return all
}

// collectdBase has one thread to write, so that both nodes get readings in one order.
const collectdBase = `
Hostname "web01"
FQDNLookup false
BaseDir "."
Interval 1
WriteThreads 1
LoadPlugin cpu
LoadPlugin load
LoadPlugin memory
`

// collectdCopy is a second node, which tells the test what was collected.
const collectdCopy = `
<Plugin write_tsdb>
  <Node "copy">
    Host "127.0.0.1"
    Port "%d"
  </Node>
</Plugin>
`

func TestSenderCollectd(t *testing.T) {
	collectd, settings, err := checkout.Collectd(t.Context())
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("this test needs collectd on PATH, or Debian's packages: %v", err)
	}
	must(t, err)
	rollcall := start(t, server.Rollcall)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	copied := make(chan []byte, 1)
	go func() {
		defer close(copied)
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			lines, _ := io.ReadAll(conn) // Lines that are missing fail the comparison.
			copied <- lines
		}
	}()
	setup := documentedSetup(t, "collectd", rollcall.Addr, rollcall.PutAddr)
	dir := configure(t, "collectd.conf", settings+collectdBase+setup+fmt.Sprintf(collectdCopy, listener.Addr().(*net.TCPAddr).Port))
	stop := launch(t, dir, collectd, "-f", "-C", "collectd.conf")
	awaitSamples(t, rollcall, `{"load.load.shortterm", fqdn="web01"}`)
	stop()
	must(t, listener.SetDeadline(time.Now()))

	all := readings{}
	for line := range strings.Lines(string(<-copied)) {
		var name, value, host string
		var seconds int64
		_, err := fmt.Sscanf(line, "put %s %d %s fqdn=%s", &name, &seconds, &value, &host)
		must(t, err)
		v, err := strconv.ParseFloat(value, 64)
		must(t, err)
		all.add(name, series.Labels{"fqdn": host}, seconds, v)
	}
	all.require(t, rollcall, series.SameBits)
}
