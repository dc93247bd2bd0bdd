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

// telegrafCopy is a second output, which tells the test what was collected.
const telegrafCopy = `
[[outputs.file]]
  files = ["collected.jsonl"]
  data_format = "json"
`

func TestSenderTelegraf(t *testing.T) {
	telegraf, err := checkout.Telegraf(t.Context())
	must(t, err)
	sixDecimals := func(got, want float64) bool { return math.Abs(got-want) <= 1e-6 }
	for _, name := range []string{"put-lines", "opentsdb-http", "remote-write"} {
		t.Run(name, func(t *testing.T) {
			d := newDeployment(t)
			rollcall := d.startRollcall(t)
			t.Parallel()
			changes, near, extra := []string{`"10s"`, `"1s"`}, promapi.Tolerance(series.SameBits), ""
			switch name {
			case "put-lines":
				changes, near = append(changes, "4242", portOf(rollcall.PutAddr)), sixDecimals
			case "opentsdb-http":
				changes = append(changes, "@rollcall", "@127.0.0.1", "9201", portOf(rollcall.Addr))
			case "remote-write":
				changes = append(changes, "rollcall:9201", watchWrites(t, rollcall, "text/plain; charset=utf-8", ""))
				extra = "metric_batch_size = 1\n" // A late flush would otherwise send only the newer of two readings.
			}
			config := "[global_tags]\nsite = 'wéb-01'\n" + d.read(t, "senders/telegraf-"+name+".conf", changes...) + extra + telegrafCopy
			dir := d.folder(t, "telegraf.conf", config)
			stop := launch(t, dir, "env", "ROLLCALL_TOKEN="+d.token(t, "write"), telegraf, "--config", "telegraf.conf")
			awaitSamples(t, rollcall, `cpu_usage_idle{cpu="cpu-total"}`)
			stop()
			telegrafReadings(t, filepath.Join(dir, "collected.jsonl")).require(t, rollcall, near)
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
WriteThreads 1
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
	needs(t, "collectd on PATH, or Debian's packages", err)
	d := newDeployment(t)
	rollcall := d.startRollcall(t)
	t.Parallel()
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
	setup := d.read(t, "senders/collectd.conf", "4242", portOf(rollcall.PutAddr), "Interval 10", "Interval 1")
	dir := d.folder(t, "collectd.conf", settings+collectdBase+setup+fmt.Sprintf(collectdCopy, listener.Addr().(*net.TCPAddr).Port))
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
