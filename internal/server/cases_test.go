package server

// These are faults that users of other systems have reported, each with the right result.

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
)

// https://github.com/thanos-io/thanos/issues/1115
func TestAShortRateWorksOnRolledData(t *testing.T) {
	s := start(t, "")
	s.write(series(scrapes(longAgo, 6*time.Hour, 15*time.Second, func(elapsed float64) float64 { return 1000 + 2*elapsed }), "__name__", "c"))
	s.roll()
	s.inEveryState(func() {
		s.expectTable(`round(rate(c[5m]), 0.01)`, hoursAfter(longAgo, 6), table{"{}": repeated("2", 6)}).expect(http.StatusOK, `"infos":[`)
	})
}

// https://github.com/thanos-io/thanos/issues/7456
func TestThereIsNoHoleBetweenRolledAndRawData(t *testing.T) {
	const span = 72 * time.Hour
	from := time.Now().Truncate(time.Hour).Add(-span)
	s := start(t, "")
	s.write(series(scrapes(from, span, time.Minute, fixed(7)), "__name__", "g"))
	s.roll()
	s.inEveryState(func() {
		for _, step := range []time.Duration{time.Minute, 30 * time.Minute, 6 * time.Hour} {
			steps := int((span-time.Hour)/step) + 1
			s.expectTable(`g`, grid{from.Add(time.Hour), step, steps}, table{"g": repeated("7", steps)}).expect(http.StatusOK, `"infos":[`)
		}
		s.expectTable(`count_over_time(g[1h])`, hoursAfter(from, 72), table{"{}": repeated("60", 72)})
	})
}

// https://github.com/thanos-io/thanos/issues/922
func TestRolledGaugesAggregateAsRawOnesDo(t *testing.T) {
	s := start(t, "")
	for _, id := range []string{"a", "b", "c"} {
		s.write(series(scrapes(longAgo, 3*time.Hour, 30*time.Second, fixed(4)), "__name__", "g", "id", id))
	}
	s.roll()
	each := func(values string) table { return table{`{id="a"}`: values, `{id="b"}`: values, `{id="c"}`: values} }
	hours := hoursAfter(longAgo, 3)
	s.inEveryState(func() {
		s.expectTable(`sum(g)`, hours, table{"{}": "12 12 12"})
		s.expectTable(`count(g)`, hours, table{"{}": "3 3 3"})
		s.expectTable(`count_over_time(g[1h])`, hours, each("120 120 120"))
		s.expectTable(`sum_over_time(g[1h])`, hours, each("480 480 480"))
		s.queryRange(`sum_over_time(g[1h])`, hours, "stats", "all").expect(http.StatusOK, `"sources":{"rawSamples":0,"rollupRows":9,"rollupSamples":1080}`)
	})
}

// https://github.com/OpenTSDB/opentsdb/issues/476
func TestACounterResetMakesNoSpikeOnceRolled(t *testing.T) {
	const reset = 5400
	s := start(t, "")
	s.write(series(scrapes(longAgo, 3*time.Hour, 15*time.Second, func(elapsed float64) float64 {
		if elapsed >= reset {
			return elapsed - reset
		}
		return 1e9 + elapsed
	}), "__name__", "c"))
	s.roll()
	s.inEveryState(func() {
		s.expectTable(`round(rate(c[5m]), 0.02)`, hoursAfter(longAgo, 3), table{"{}": "1 1 1"})
		s.expectTable(`round(rate(c[1h]), 0.02)`, hoursAfter(longAgo, 3), table{"{}": "1 1 1"})
		// Grafana's window widens to two hours, which the series fills from its second hour on.
		s.expectTable(`round(rate(c[1h0m15s]), 0.02)`, hoursAfter(longAgo.Add(time.Hour), 2), table{"{}": "1 1"})
		s.expectTable(`resets(c[1h])`, hoursAfter(longAgo, 3), table{"{}": "0 1 0"})
	})
}

// https://github.com/thanos-io/thanos/issues/7908
func TestAnUnfinishedHourIsRolledUpBeforeItExpires(t *testing.T) {
	s := start(t, "")
	s.write(series(scrapes(longAgo, 20*time.Minute, time.Minute, fixed(3)), "__name__", "g"))
	s.roll()
	s.inEveryState(func() {
		s.expectTable(`count_over_time(g[1h])`, hoursAfter(longAgo, 1), table{"{}": "20"})
		s.expectTable(`sum_over_time(g[1h])`, hoursAfter(longAgo, 1), table{"{}": "60"})
	})
}

// https://github.com/VictoriaMetrics/VictoriaMetrics/issues/436
func TestAPointWrittenIntoAHoleShowsAtOnce(t *testing.T) {
	yesterday := time.Now().Truncate(time.Hour).Add(-24 * time.Hour)
	point := func(n int) prompb.TimeSeries {
		return series(samples(yesterday.Add(time.Duration(n)*10*time.Minute), float64(n)), "__name__", "g")
	}
	steps := grid{yesterday.Add(10 * time.Minute), 10 * time.Minute, 4}
	s := start(t, "")
	s.write(point(1), point(4))
	s.expectTable(`g`, steps, table{"g": "1 _ _ 4"})
	s.write(point(2))
	s.inEveryState(func() { s.expectTable(`g`, steps, table{"g": "1 2 _ 4"}) })
	s.write(point(3))
	s.inEveryState(func() {
		s.expectTable(`g`, steps, table{"g": "1 2 3 4"})
		s.expectTable(`sum_over_time(g[1h])`, hoursAfter(yesterday, 1), table{"{}": "10"})
	})
}

// https://github.com/VictoriaMetrics/VictoriaMetrics/issues/2473
func TestTheLastWriteWins(t *testing.T) {
	first, second := series(samples(longAgo.Add(time.Minute), 80), "__name__", "g"), series(samples(longAgo.Add(time.Minute), 30), "__name__", "g")
	for name, send := range map[string]func(*instance){
		"in two requests": func(s *instance) { s.write(first); s.write(second) },
		"in one request":  func(s *instance) { s.write(first, second) },
		"in put lines":    func(s *instance) { s.put(first, second) },
		"after sealing":   func(s *instance) { s.write(first); s.compact(); s.write(second) },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, "")
			send(s)
			checkHour := func() {
				for function, want := range map[string]string{"count": "1", "sum": "30", "max": "30"} {
					s.expectTable(function+`_over_time(g[1h])`, hoursAfter(longAgo, 1), table{"{}": want})
				}
			}
			s.inEveryState(func() {
				checkHour()
				s.post("query", "query", "g[1h]", "time", seconds(longAgo.Add(time.Hour))).
					expect(http.StatusOK, `"values":[[`+seconds(longAgo.Add(time.Minute))+`,"30"]]`)
			})
			s.roll()
			checkHour()
		})
	}
}

// https://github.com/VictoriaMetrics/VictoriaMetrics/issues/9347
func TestANewConstantCounterHasNotIncreased(t *testing.T) {
	s := start(t, "")
	born := longAgo.Add(30 * time.Minute)
	s.write(
		series(scrapes(born, 90*time.Minute, 15*time.Second, fixed(1)), "__name__", "c", "id", "a"),
		series(scrapes(born, 90*time.Minute, 15*time.Second, fixed(40)), "__name__", "c", "id", "b"),
	)
	check := func() {
		s.expectTable(`increase(c[1h])`, hoursAfter(longAgo, 2), table{`{id="a"}`: "0 0", `{id="b"}`: "0 0"})
	}
	s.inEveryState(check)
	s.roll()
	s.inEveryState(check)
}

// https://github.com/ClickHouse/ClickHouse/issues/43844
func TestAStaleMarkerEndsASeriesAndEntersNoSum(t *testing.T) {
	s := start(t, "")
	s.write(series(samples(longAgo.Add(58*time.Minute), 2, 4, math.Float64frombits(value.StaleNaN)), "__name__", "g"))
	check := func() {
		s.expectTable(`sum_over_time(g[1h])`, hoursAfter(longAgo, 2), table{"{}": "6 _"})
		s.expectTable(`count_over_time(g[1h])`, hoursAfter(longAgo, 2), table{"{}": "2 _"})
		s.expectTable(`g`, grid{longAgo.Add(time.Hour), time.Minute, 90}, table{})
	}
	s.inEveryState(check)
	s.roll()
	s.inEveryState(check)
}

// https://github.com/prometheus/prometheus/issues/12006
func TestASampleFromNextYearIsRefusedAndExpiresNothing(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	s := start(t, "retention: {raw: 1d, rollups: 30d}")
	s.tryWrite(series(samples(now.AddDate(1, 0, 0), 1), "__name__", "g")).expect(http.StatusBadRequest, "ahead")
	s.write(series(samples(now.Add(-2*time.Hour), 2), "__name__", "g"), series(samples(now, 3), "__name__", "g"))
	check := func() {
		s.expectTable(`g`, grid{now.Add(-2 * time.Hour), time.Hour, 3}, table{"g": "2 _ 3"})
		s.expectTable(`g`, at(now.AddDate(1, 0, 0)), table{})
	}
	s.inEveryState(check)
	s.roll()
	check()
}

// https://github.com/prometheus/prometheus/issues/11505
func TestLabelsMayComeInAnyOrderButOnlyOnce(t *testing.T) {
	s := start(t, "")
	s.write(
		series(samples(longAgo.Add(time.Minute), 1), "__name__", "g", "a", "1", "b", "2"),
		series(samples(longAgo.Add(2*time.Minute), 2), "b", "2", "__name__", "g", "a", "1"),
	)
	s.tryWrite(series(samples(longAgo.Add(time.Minute), 4), "__name__", "g", "twice", "1", "b", "2", "twice", "3")).expect(http.StatusBadRequest, "twice")
	s.inEveryState(func() {
		s.expectTable(`sum_over_time(g[1h])`, hoursAfter(longAgo, 1), table{`{a="1", b="2"}`: "3"})
	})
}

// https://github.com/prometheus/prometheus/issues/17181
func TestANativeHistogramByRemoteWrite2ReadsBack(t *testing.T) {
	h := &histogram.Histogram{
		Count: 6, Sum: 10.5, ZeroThreshold: 0.001, ZeroCount: 1,
		PositiveSpans: []histogram.Span{{Offset: 1, Length: 2}}, PositiveBuckets: []int64{2, 1},
	}
	s := start(t, "")
	s.sendProto("/api/v1/write", writeV2, &writev2.Request{
		Symbols:    []string{"", "__name__", "latency"},
		Timeseries: []writev2.TimeSeries{{LabelsRefs: []uint32{1, 2}, Histograms: []writev2.Histogram{writev2.FromIntHistogram(0, 60_000, h)}}},
	}).expect(http.StatusNoContent)
	s.inEveryState(func() {
		s.post("query", "query", "latency", "time", "61").expectData(`{"resultType":"vector","result":[{"metric":{"__name__":"latency"},` +
			`"histogram":[61,{"count":"6","sum":"10.5","buckets":[[3,"-0.001","0.001","1"],[0,"1","2","2"],[0,"2","4","3"]]}]}]}`)
	})
}

// https://github.com/prometheus/prometheus/issues/9214
func TestOneBadSeriesInAHundredHurtsOnlyItself(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	for name, bad := range map[string]struct {
		labels []string
		time   time.Time
	}{
		"with no name":     {[]string{"id", "culprit"}, now},
		"beyond retention": {[]string{"__name__", "g", "id", "culprit"}, longAgo},
	} {
		t.Run(name, func(t *testing.T) {
			symbols, request := writev2.NewSymbolTable(), &writev2.Request{}
			for i := range 100 {
				labels, when := []string{"__name__", "g", "id", strconv.Itoa(i)}, now
				if i == 50 {
					labels, when = bad.labels, bad.time
				}
				entry := writev2.TimeSeries{Samples: []writev2.Sample{{Timestamp: when.UnixMilli(), Value: 1}}}
				for _, text := range labels {
					entry.LabelsRefs = append(entry.LabelsRefs, symbols.Symbolize(text))
				}
				request.Timeseries = append(request.Timeseries, entry)
			}
			request.Symbols = symbols.Symbols()

			s := start(t, "retention: {raw: 1d}")
			r := s.sendProto("/api/v1/write", writeV2, request).expect(http.StatusBadRequest, "culprit")
			if written := r.header.Get("X-Prometheus-Remote-Write-Samples-Written"); written != "99" {
				t.Errorf("the header says that %q samples were written", written)
			}
			s.inEveryState(func() {
				s.expectTable(`count(count_over_time({id!=""}[30d]))`, at(now), table{"{}": "99"})
			})
		})
	}
}

// https://github.com/VictoriaMetrics/VictoriaMetrics/issues/2507
func TestVersionIsAnsweredPromptlyBetweenPutLines(t *testing.T) {
	s := start(t, "")
	conn := must(net.Dial("tcp", s.OpenTSDBAddr()))
	replies := bufio.NewScanner(conn)
	for _, text := range []string{"version\n", "put m 100 7\nversion\n"} {
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		must(io.WriteString(conn, text))
		for _, prefix := range []string{"rollcall ", "Built "} {
			if !replies.Scan() || !strings.HasPrefix(replies.Text(), prefix) {
				t.Fatalf("after %q: got %q and %v", text, replies.Text(), replies.Err())
			}
		}
	}
	conn.Close()
	s.inEveryState(func() { s.expectTable(`m`, at(time.Unix(100, 0)), table{"m": "7"}) })
}

// https://github.com/VictoriaMetrics/VictoriaMetrics/issues/266
func TestAPostToThePortForLinesIsStored(t *testing.T) {
	s := start(t, "")
	s.send(http.MethodPost, "http://"+s.OpenTSDBAddr()+"/api/put", putPoint).expect(http.StatusNoContent)
	s.inEveryState(func() { s.expectTable(`m`, at(time.Unix(1700000000, 0)), table{`m{a="b"}`: "1"}) })
}

// https://github.com/influxdata/telegraf/issues/1098
func TestATagWithASpaceMakesNoTruncatedSeries(t *testing.T) {
	s := start(t, "")
	if reply := s.converse("put m 100 1 host=web 01\nput m 100 2 host=db\n"); strings.Count(reply, "\n") != 1 || !strings.HasPrefix(reply, "put: ") {
		t.Errorf("got %q, want one line of error", reply)
	}
	s.inEveryState(func() { s.expectTable(`m`, at(time.Unix(100, 0)), table{`m{host="db"}`: "2"}) })
}

func TestPutHasEveryPathThatItHasInOpenTSDB(t *testing.T) {
	s := start(t, "")
	for i, path := range []string{"/api/put", "/api/put/", "/api/v1/put"} {
		point := fmt.Appendf(nil, `{"metric": "m", "timestamp": %d, "value": 1, "tags": {"n": %d}}`, longAgo.Unix(), i)
		s.send(http.MethodPost, "http://"+s.OpenTSDBAddr()+path, point).expect(http.StatusNoContent)
	}
	s.expectTable("count(m)", at(longAgo), table{"{}": "3"})
}
