package server

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"log/slog"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
)

const visitsRule = "rollups: [{match: visits, kind: event, unique: [user]}]\n"

var staleMarker = math.Float64frombits(value.StaleNaN)

// sendEvents posts entries of one metric, whose first label is its name, as JSON Lines.
func (s *instance) sendEvents(entries ...prompb.TimeSeries) response {
	s.t.Helper()
	var lines []byte
	for _, entry := range entries {
		for _, sample := range entry.Samples {
			row := map[string]string{"timestamp": time.UnixMilli(sample.Timestamp).UTC().Format(time.RFC3339Nano), "n": strconv.FormatFloat(sample.Value, 'f', -1, 64)}
			for _, l := range entry.Labels[1:] {
				row[l.Name] = l.Value
			}
			lines = append(append(lines, must(json.Marshal(row))...), '\n')
		}
	}
	return s.send(http.MethodPost, "/api/v1/events?value=n&metric="+entries[0].Labels[0].Value, lines)
}

func (s *instance) writeEvents(entries ...prompb.TimeSeries) {
	s.t.Helper()
	s.sendEvents(entries...).expect(http.StatusNoContent)
}

// byEveryProtocol runs a test on a new server for each way to write.
func byEveryProtocol(t *testing.T, configuration string, test func(s *instance, send func(...prompb.TimeSeries))) {
	for name, send := range map[string]func(*instance, ...prompb.TimeSeries){
		"remote write": (*instance).write, "put lines": (*instance).put, "events": (*instance).writeEvents,
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, configuration)
			test(s, func(entries ...prompb.TimeSeries) { send(s, entries...) })
		})
	}
}

// sampleOf is one sample, some time after longAgo.
func sampleOf(metric string, after time.Duration, v float64, labels ...string) prompb.TimeSeries {
	return series(samples(longAgo.Add(after), v), append([]string{"__name__", metric}, labels...)...)
}

func visitBy(user string, after time.Duration, labels ...string) prompb.TimeSeries {
	return sampleOf("visits", after, 1, append([]string{"user", user}, labels...)...)
}

// expectTotals checks queries that each give one series without labels.
func (s *instance) expectTotals(g grid, want map[string]string) {
	s.t.Helper()
	for query, values := range want {
		s.expectTable(query, g, table{"{}": values})
	}
}

func (r response) expectNoWarning() {
	r.t.Helper()
	if strings.Contains(r.body, `"warnings"`) {
		r.t.Errorf("%s: %s", r.request, r.body)
	}
}

func TestWindowsRoundUpToWholeRows(t *testing.T) {
	byEveryProtocol(t, "rollups: [{match: stock, kind: event, granularity: 10m, keep: []}]", func(s *instance, send func(...prompb.TimeSeries)) {
		send(sampleOf("stock", 0, 9, "n1", "a"), sampleOf("stock", 0, -3, "n1", "b"), sampleOf("stock", 10*time.Minute-time.Millisecond, 6, "n1", "a"),
			sampleOf("stock", 10*time.Minute, 60, "n1", "a"))
		s.inEveryState(func() {
			steps := grid{longAgo, 5 * time.Minute, 7}
			s.expectTotals(steps, map[string]string{
				`count_over_time(stock[1s])`:    "_ 3 3 1 1 _ _",
				`count_over_time(stock[15m])`:   "_ 3 3 4 1 1 _",
				`sum_over_time(stock[20m])`:     "_ 12 12 72 72 60 60",
				`increase(stock[20m])`:          "_ 12 12 72 72 60 60",
				`rate(stock[1m])`:               "_ 0.02 0.02 0.1 0.1 _ _",
				`rate(stock[15m])`:              "_ 0.01 0.02 0.06 0.1 0.05 _",
				`avg_over_time(stock[20m])`:     "_ 4 4 18 18 60 60",
				`min_over_time(stock[20m])`:     "_ -3 -3 -3 -3 60 60",
				`max_over_time(stock[20m])`:     "_ 9 9 60 60 60 60",
				`present_over_time(stock[10m])`: "_ 1 1 1 1 _ _",
			})
			s.expectTable(`stock`, steps, table{"stock": "_ 12 12 60 60 _ _"})
		})
	})
}

func TestAQueryAtNowSeesTheEventJustSent(t *testing.T) {
	s := start(t, visitsRule)
	s.write(series(samples(time.Now().Add(-time.Millisecond), 1), "__name__", "visits", "user", "ann"))
	for _, query := range []string{`visits`, `increase(visits[5m])`, `unique_count(visits[5m], "user")`} {
		s.post("query", "query", query).expect(http.StatusOK, `,"1"]`)
	}
}

func TestAnIDCountsOncePerMetric(t *testing.T) {
	const rule = `rollups: [{match: '{__name__=~"orders|refunds"}', kind: event, id: order}]`
	byEveryProtocol(t, rule, func(s *instance, send func(...prompb.TimeSeries)) {
		round := 0.0
		s.inEveryState(func() {
			// A repeat need share nothing but the ID, and an event without one always counts.
			round++
			first := sampleOf("orders", time.Duration(round)*time.Minute, round, "order", "1", "shop", strconv.Itoa(int(round)))
			send(first, first, sampleOf("orders", 0, 10, "order", "2", "shop", "1"))
			send(sampleOf("refunds", 0, 1, "order", "1"), sampleOf("refunds", time.Duration(round)*time.Second, 1, "shop", "1"))
			s.expectTable(`sum_over_time(orders[1h])`, hoursAfter(longAgo, 1), table{`{shop="1"}`: "11"})
			s.expectTable(`count_over_time(refunds[1h])`, hoursAfter(longAgo, 1), table{"{}": "1", `{shop="1"}`: strconv.Itoa(int(round))})
		})
	})
}

func TestARemoteWriteCountsOnceInAnyCompression(t *testing.T) {
	s := start(t, visitsRule)
	request := prompb.WriteRequest{Timeseries: []prompb.TimeSeries{visitBy("ann", 0), visitBy("ann", 0)}}
	inZstd := must(zstd.NewWriter(nil)).EncodeAll(must(request.Marshal()), nil)
	s.write(visitBy("ann", 0)) // the same event in another request counts again
	s.inEveryState(func() {
		s.write(request.Timeseries...)
		s.send(http.MethodPost, "/api/v1/write", inZstd, "Content-Encoding", "zstd").expect(http.StatusNoContent)
		s.expectTable(`count_over_time(visits[1h])`, hoursAfter(longAgo, 1), table{"{}": "3"})
	})
}

func TestAtTheLimitOfIDsWritersArePushedBack(t *testing.T) {
	const rule = "rollups: [{match: visits, kind: event, id: user}]\n"
	s := start(t, rule+"limits: {remembered_ids: 3}")
	s.writeEvents(visitBy("a", 0), visitBy("b", 0))
	tooMany := []prompb.TimeSeries{visitBy("a", 0), visitBy("c", 0), visitBy("d", 0)}
	s.inEveryState(func() {
		s.sendEvents(tooMany...).expect(http.StatusServiceUnavailable, "remembered_ids")
		s.writeEvents(visitBy("b", 0))
		s.write(sampleOf("plain", 0, 1))
		s.expectTable(`count_over_time(visits[1h])`, hoursAfter(longAgo, 1), table{"{}": "2"})
	})
	s.mustReload(rule + "limits: {remembered_ids: 4}")
	s.writeEvents(tooMany...)
	s.expectTable(`count_over_time(visits[1h])`, hoursAfter(longAgo, 1), table{"{}": "4"})
}

func TestTheGreatestVersionWinsInAnyOrder(t *testing.T) {
	// Each is in rising order.
	versions := [][]string{
		{"-1", "9", "10"}, {"-0.5", "0.25", "1e3"}, {"1700000000000000001", "1700000000000000002", "1700000000000000003"},
		{"2024-01-01T12:00:00.1Z", "2024-01-01T12:00:00.25Z", "2024-01-02"},
	}
	orders := [][3]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}
	byEveryProtocol(t, "rollups: [{match: revenue, kind: latest, version: v}]", func(s *instance, send func(...prompb.TimeSeries)) {
		correct := func(shop string, turns ...int) {
			var entries []prompb.TimeSeries
			for i := range len(versions) * len(orders) {
				for _, turn := range turns {
					rank := orders[i%len(orders)][turn]
					entries = append(entries, sampleOf("revenue", time.Duration(i+1)*time.Second, float64(30-10*rank), "shop", shop, "v", versions[i/len(orders)][rank]))
				}
			}
			send(entries...)
		}
		correct("together", 0, 1, 2)
		for turn, between := range []func(){s.compact, s.restart, func() {}} {
			correct("apart", turn)
			between()
		}
		s.inEveryState(func() {
			for query, want := range map[string]string{`count_over_time(revenue[1h])`: "24", `max_over_time(revenue[1h])`: "10", `quantile_over_time(1, revenue[1h])`: "10"} {
				s.expectTable(query, hoursAfter(longAgo, 1), table{`{shop="together"}`: want, `{shop="apart"}`: want})
			}
			correct("apart", 0)
		})
		s.tryWrite(sampleOf("revenue", 0, 1, "v", "soon"), sampleOf("revenue", 0, 1)).expect(http.StatusBadRequest, "refused 2", "version")
	})
}

func TestLateEventsJoinTheirRowsAndOutliveThem(t *testing.T) {
	skipIfShort(t)
	for _, exact := range []string{"false", "true"} {
		byEveryProtocol(t, "rollups: [{match: visits, kind: event, unique: [user], exact: "+exact+"}]", func(s *instance, send func(...prompb.TimeSeries)) {
			send(visitBy("ann", 0), visitBy("bob", time.Hour))
			s.compact()
			send(visitBy("ann", time.Second), visitBy("cat", time.Hour-time.Millisecond), visitBy("cat", time.Hour))
			check := func() {
				s.expectTotals(hoursAfter(longAgo, 2), map[string]string{
					`count_over_time(visits[1h])`: "3 2", `increase(visits[2h])`: "3 5",
					`unique_count(visits[1h], "user")`: "2 2", `unique_count(visits[2h], "user")`: "2 3",
					`unique_intersection(visits[1h], visits[1h] offset 1h, "user")`: "0 1",
				})
			}
			s.inEveryState(check)
			s.roll()
			s.inEveryState(check)
			s.expectTotals(hoursAfter(longAgo, 2), map[string]string{`increase(visits[30m])`: "1.5 1", `rate(visits[30m]) * 3600`: "3 2"})
			s.expectTable(`unique_count(visits[30m], "user")`, hoursAfter(longAgo, 2), table{"{}": "2 2"}).expect(http.StatusOK, `"infos"`)
			s.tryWrite(visitBy("dan", time.Minute)).expect(http.StatusBadRequest, "retention")
		})
	}
}

func TestQueriesJoinTheDataOfEveryRuleThereHasBeen(t *testing.T) {
	byEveryProtocol(t, "", func(s *instance, send func(...prompb.TimeSeries)) {
		for i, settings := range []string{"", "unique: [user]", "unique: [user], exact: true, granularity: 5m", "unique: [user, tab], granularity: 1s", ""} {
			if s.mustReload(""); settings != "" {
				s.mustReload("rollups: [{match: visits, kind: event, " + settings + "}]")
			}
			after := time.Duration(10*i+1) * time.Minute
			send(visitBy("ann", after, "url", "/"), visitBy("u"+strconv.Itoa(i), after, "url", "/"), sampleOf("visits", after, float64(i), "url", "/x"))
		}
		s.inEveryState(func() {
			steps := grid{longAgo.Add(10 * time.Minute), 10 * time.Minute, 5}
			s.expectTotals(steps, map[string]string{
				`unique_count(visits[1h], "user")`:                                 "2 3 4 5 6",
				`count(count by (user) (count_over_time(visits{url="/"}[1h])))`:    "2 3 4 5 6",
				`unique_intersection(visits[10m], visits[10m] offset 10m, "user")`: "0 1 1 1 1",
				`sum(count_over_time(visits[1h]))`:                                 "3 6 9 12 15",
			})
			s.expectTable(`avg_over_time(visits{url="/x"}[1h])`, steps, table{`{url="/x"}`: "0 0.5 1 1.5 2"})
			s.expectTable(`visits{url="/x"}`, grid{longAgo.Add(5 * time.Minute), 10 * time.Minute, 5}, table{`visits{url="/x"}`: "0 1 2 3 4"})
			s.queryRange(`count_over_time(visits{user="ann"}[1h])`, steps).expect(http.StatusBadRequest, "rule")
		})
	})
}

func TestFoldedValuesAreInNoFileLogOrAnswer(t *testing.T) {
	const secret = "s3cr3t"
	s := start(t, `rollups: [{match: visits, kind: event, unique: [user], drop: [referrer], id: id},
  {match: requests, kind: counter, unique: [user], keep: [url], exact: true}, {match: revenue, kind: latest, version: id, keep: [url]}]`)
	s.shutDown()
	opts := s.opts
	log := must(os.Create(filepath.Join(opts.DataDir, "output")))
	t.Cleanup(func() { _ = log.Close() })
	opts.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s.launch(opts)

	var said []string
	for _, metric := range []string{"visits", "requests", "revenue"} {
		for i, after := range []time.Duration{0, time.Minute, 1000 * time.Hour} {
			entry := series(samples(longAgo.Add(after), 1, 2), "__name__", metric, "user", secret+"-user", "referrer", secret+"-referrer", "id", secret+strconv.Itoa(i), "url", "/public")
			entry.Exemplars = []prompb.Exemplar{{Labels: entry.Labels[1:2], Timestamp: entry.Samples[0].Timestamp}}
			twice := series(entry.Samples, "__name__", metric, "user", secret+"a", "user", secret+"b", "id", secret+"\xff")
			said = append(said, s.tryWrite(entry).body, s.tryWrite(twice).expect(http.StatusBadRequest).body, s.sendEvents(entry).body,
				s.converse("put "+metric+" "+seconds(longAgo.Add(after))+" 1 user="+secret+" id="+secret+"\nput "+metric+" 1 x user="+secret+" "+secret+"\n"))
		}
	}
	s.inEveryState(func() {
		texts := append([]string{s.get("series", "match[]", `{url="/public"}`).expect(http.StatusOK, "visits", "requests").body,
			s.get("status/tsdb").body, s.send(http.MethodGet, "/metrics", nil).body}, said...)
		for _, text := range texts {
			if strings.Contains(text, secret) {
				t.Errorf("an answer gives a value away: %s", text)
			}
		}
		folder := os.DirFS(opts.DataDir)
		for _, name := range must(fs.Glob(folder, "*")) {
			// Sealing may have removed the file.
			if content, _ := fs.ReadFile(folder, name); bytes.Contains(content, []byte(secret)) {
				t.Errorf("%s gives a value away: %.1000q", name, content)
			}
		}
	})
}
