package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// putAnHour writes the series that the manual's queries name, once a minute.
func putAnHour(t *testing.T, rollcall *server.Server, end time.Time) {
	w := load.NewArrayWriter("http://" + rollcall.PutAddr + "/api/put")
	defer w.Close()
	for minute := 1; minute <= 60; minute++ {
		put := func(metric, host, cpu string, value int) {
			at := end.Add(time.Duration(minute-60)*time.Minute - 30*time.Second)
			w.AddSample(t.Context(), load.EncodePoint(series.Labels{series.NameLabel: metric, "host": host, "cpu": cpu}), at.UnixMilli(), float64(value))
		}
		put("sys.cpu.user", "web01", "0", minute)
		put("sys.cpu.user", "web01", "1", 3*minute)
		put("sys.cpu.user", "web02", "0", 10*minute)
		put("sys.cpu.user", "db01", "0", 100*minute)
		put("net.bytes", "web01", "", 600*minute)
		put("net.bytes", "web02", "", 1200*((minute-1)%30+1)) // It restarts half way.
		put("disk.free", "web01", "", 1e6-120*minute)
	}
	must(t, w.Flush(t.Context()))
}

func TestTheManualsTranslationsOfOpenTSDBQueries(t *testing.T) {
	type byHost = map[string]float64
	meanings := map[string]byHost{
		`sum:sys.cpu.user`:                              {"": 60 + 180 + 600 + 6000},
		`none:sys.cpu.user{host=web02}`:                 {"web02": 600},
		`avg:sys.cpu.user{host=*}`:                      {"web01": (60 + 180) / 2, "web02": 600, "db01": 6000},
		`sum:sys.cpu.user{host=web01|web02}`:            {"web01": 60 + 180, "web02": 600},
		`sum:sys.cpu.user{}{host=wildcard(web*)}`:       {"": 60 + 180 + 600},
		`sum:sys.cpu.user{}{host=regexp(b01)}`:          {"": 60 + 180 + 6000},
		`sum:sys.cpu.user{}{host=not_literal_or(db01)}`: {"": 60 + 180 + 600},
		`count:sys.cpu.user`:                            {"": 4},
		`p50:sys.cpu.user`:                              {"": (180 + 600) / 2},
		`max:1h-avg:sys.cpu.user`:                       {"": 100 * 30.5},
		`sum:1h-max:sys.cpu.user{host=*}`:               {"web01": 60 + 180, "web02": 600, "db01": 6000},
		`sum:1h-sum-zero:app.errors`:                    {"": 0},
		`sum:rate{counter}:net.bytes`:                   {"": 10 + 20},
		`sum:1h-avg:rate{counter}:net.bytes`:            {"": 10 + 20},
		`sum:rate:disk.free`:                            {"": -2},
	}
	rollcall, end := start(t, server.Rollcall), time.Now().Truncate(time.Hour)
	putAnHour(t, rollcall, end)
	table := strings.ReplaceAll(manualSection(t, "OpenTSDB queries in PromQL"), `\|`, "|")
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+)` \\| `(.+)` \\|$").FindAllStringSubmatch(table, -1) {
		original, translation := row[1], row[2]
		got := byHost{}
		for _, s := range ask(t, rollcall, promapi.Instant(translation, end)).Series {
			got[s.Labels["host"]] += s.Values[0]
		}
		if want, known := meanings[original]; !known || !maps.EqualFunc(got, want, promapi.Rounding(0)) {
			t.Errorf("%s as %s: got %v, want %v", original, translation, got, want)
		}
		delete(meanings, original)
	}
	if len(meanings) > 0 {
		t.Errorf("the manual does not translate %v", meanings)
	}
}

func TestVersionAndMetadataAreOnBothPorts(t *testing.T) {
	rollcall := start(t, server.Rollcall)
	for metric, addr := range map[string]string{"on.main": rollcall.Addr, "on.opentsdb": rollcall.PutAddr} {
		version, err := promapi.NewClient("http://"+addr).Call(t.Context(), http.MethodGet, "/api/version", "")
		if err != nil || !strings.Contains(string(version), `"version":"2.4.0"`) {
			t.Errorf("%s: got %s, %v", metric, version, err)
		}
		facts := fmt.Sprintf(`[{"Metric":%q,"Name":"rate","Value":"counter"}]`, metric)
		resp, err := http.Post("http://"+addr+"/api/metadata/put", "application/json", strings.NewReader(facts))
		must(t, err)
		must(t, resp.Body.Close())
		stored := lookUp{path: "metadata", params: url.Values{"metric": {metric}}}.from(t, rollcall)
		if resp.StatusCode != http.StatusNoContent || !strings.Contains(stored, `"type":"counter"`) {
			t.Errorf("%s: got %s, and then %s", metric, resp.Status, stored)
		}
	}
}
