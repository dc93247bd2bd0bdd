package server

import (
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
	writev2 "github.com/prometheus/prometheus/prompb/io/prometheus/write/v2"
)

const (
	requestsRule = "rollups: [{match: requests, kind: counter, unique: [user], keep: []}]\n"
	replicaLabel = "replicas: {label: replica}\n"
)

// requestsOf is a user's counter at one target, read each minute from some time after longAgo.
func requestsOf(user string, after time.Duration, values ...float64) prompb.TimeSeries {
	readings := samples(longAgo, values...)
	for i := range readings {
		readings[i].Timestamp = longAgo.Add(after + time.Duration(i)*time.Minute).UnixMilli()
	}
	return series(readings, "__name__", "requests", "job", "web", "instance", "a", "user", user)
}

func (s *instance) expectIncrease(want string) {
	s.t.Helper()
	s.expectTable(`sum(increase(requests[1h]))`, hoursAfter(longAgo, 1), table{"{}": want})
}

func TestOnlyUsersWhoseCountersRoseAreActive(t *testing.T) {
	byEveryProtocol(t, requestsRule, func(s *instance, send func(...prompb.TimeSeries)) {
		var first, second []prompb.TimeSeries
		for user := range 100 {
			first = append(first, requestsOf(strconv.Itoa(user), 57*time.Minute, 40, 41, 43))
			last := 43.0
			if user < 5 {
				last++
			}
			second = append(second, requestsOf(strconv.Itoa(user), time.Hour, 43, 43, last, last))
		}
		send(first...)
		s.restart()
		s.inEveryState(func() {
			send(second...)
			s.expectTotals(hoursAfter(longAgo, 2), map[string]string{`unique_count(requests[1h], "user")`: "100 5", `increase(requests[1h])`: "300 5"})
			s.expectTable(`rate(requests[1m]) * 60`, grid{longAgo.Add(61 * time.Minute), time.Minute, 5}, table{"{}": "0 0 5 0 _"})
		})
	})
}

func TestEachInputRisesAndResetsByItself(t *testing.T) {
	s := start(t, requestsRule)
	s.write(requestsOf("reset", 0, 100, 110, 3, 5), requestsOf("steady", 0, 7, 8, 9, 10), requestsOf("stale", 0, 50, staleMarker, 50, 52))
	s.inEveryState(func() {
		s.write(requestsOf("steady", 3*time.Minute, 99), requestsOf("reset", 30*time.Second, 1, 500))
		s.expectIncrease("20")
	})
}

func TestASampleOlderThanAnIdleOneAddsNothing(t *testing.T) {
	s := start(t, requestsRule)
	s.write(requestsOf("ann", 0, 1000, 1001, 1001, 1001))
	s.inEveryState(func() {
		s.write(requestsOf("ann", 90*time.Second, 1000))
		s.expectIncrease("1")
	})
}

func TestAHeldBackBatchCountsAsIfOnTimeAndOnce(t *testing.T) {
	readings := scrapes(longAgo, 2*time.Hour, 15*time.Second, func(elapsed float64) float64 { return 1000 + elapsed/15 })
	counter := func(readings []prompb.Sample) prompb.TimeSeries {
		return series(readings, "__name__", "requests", "user", "ann")
	}
	byEveryProtocol(t, requestsRule, func(s *instance, send func(...prompb.TimeSeries)) {
		send(counter(readings[:230]))
		s.compact()
		send(counter(readings[230:250]))
		send(counter(readings[230:250]))
		send(counter(readings[250:]))
		s.inEveryState(func() {
			s.expectTable(`increase(requests[1h])`, hoursAfter(longAgo, 3), table{"{}": "238 240 1"})
			send(counter(readings[229:251]))
		})
	})
}

func TestAFirstSampleIsABaselineUnlessItsTargetWasWatched(t *testing.T) {
	up := func(instance string, values ...float64) prompb.TimeSeries {
		return series(requestsOf("", 0, values...).Samples, "__name__", "up", "job", "web", "instance", instance)
	}
	for name, c := range map[string]struct {
		earlier prompb.TimeSeries
		want    string
	}{
		"five minutes up":      {up("a", 1, 1, 1, 1, 1), "41"},
		"five of another user": {requestsOf("bob", 0, 9, 9, 9, 9, 9), "41"},
		"four minutes":         {requestsOf("bob", time.Minute, 9, 9, 9, 9), "1"},
		"down for a while":     {up("a", 1, 0, 0, 0, 1), "1"},
		"another instance":     {up("b", 1, 1, 1, 1, 1), "1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, requestsRule)
			s.write(c.earlier)
			s.restart()
			s.write(requestsOf("ann", 5*time.Minute, 40, 41))
			s.expectIncrease(c.want)
		})
	}
}

func TestStartTimesTellBirthsAndResets(t *testing.T) {
	type reading struct{ start, at, value float64 } // in seconds after longAgo
	for name, c := range map[string]struct {
		readings []reading
		want     string
	}{
		"born just now":          {[]reading{{50, 60, 4}, {50, 70, 5}}, "5"},
		"born long ago":          {[]reading{{-1e6, 60, 4}, {-1e6, 70, 5}}, "1"},
		"reset and overtaken":    {[]reading{{-1e6, 60, 4}, {65, 70, 5}}, "5"},
		"the start is not known": {[]reading{{60, 60, 1000}, {60, 70, 1001}}, "1"},
	} {
		t.Run(name, func(t *testing.T) {
			s, entry := start(t, requestsRule), writev2.TimeSeries{LabelsRefs: []uint32{1, 2}}
			for _, r := range c.readings {
				entry.Samples = append(entry.Samples, writev2.Sample{
					StartTimestamp: longAgo.UnixMilli() + int64(1000*r.start), Timestamp: longAgo.UnixMilli() + int64(1000*r.at), Value: r.value,
				})
			}
			request := writev2.Request{Symbols: []string{"", "__name__", "requests"}, Timeseries: []writev2.TimeSeries{entry}}
			s.sendProto("/api/v1/write", writeV2, &request).expect(http.StatusNoContent)
			s.expectIncrease(c.want)
		})
	}
}

func TestACounterRuleThatComesAndGoesCountsNoRiseTwice(t *testing.T) {
	s := start(t, "")
	// Each stretch is level at its ends, so nothing rises unseen between them.
	changed := "rollups: [{match: requests, kind: counter, unique: [user], exact: true}]"
	for i, configuration := range []string{"", requestsRule, changed, "", requestsRule} {
		s.mustReload(configuration)
		base := float64(1000 + 10*i)
		s.write(requestsOf("ann", time.Duration(10*i)*time.Minute+time.Second, slices.Concat(slices.Repeat([]float64{base}, 5), slices.Repeat([]float64{base + 10}, 5))...),
			requestsOf("idle", time.Duration(10*i)*time.Minute+time.Second, slices.Repeat([]float64{500}, 10)...))
	}
	s.inEveryState(func() {
		s.expectTotals(grid{longAgo.Add(10 * time.Minute), 10 * time.Minute, 5}, map[string]string{
			`round(sum(increase(requests[10m])), 5)`: "10 10 10 10 10",
		})
		s.expectTable(`unique_count(requests[1h], "user")`, hoursAfter(longAgo, 1), table{"{}": "1"})
	})
}

func TestAtTheLimitOfInputsNewOnesAreRefusedAloud(t *testing.T) {
	s := start(t, requestsRule+"limits: {counter_inputs: 3}")
	s.write(requestsOf("ann", 0, 1))
	for i := range 5 {
		s.tryWrite(requestsOf(strconv.Itoa(i), 0, 1000))
	}
	s.tryWrite(requestsOf("ann", time.Minute, 2, 3, 4, 5, 6, 7), requestsOf("bob", 0, slices.Repeat([]float64{1000}, 7)...)).expect(http.StatusBadRequest, "counter_inputs")
	s.inEveryState(func() { s.expectIncrease("6") })

	// An input that was refused was not born when it is let in.
	s.mustReload(requestsRule)
	s.write(requestsOf("bob", 7*time.Minute, 1000, 1001))
	s.expectIncrease("7")
}

// scrapedBy returns two counters near 50,000 that rise by 1 a second, as a replica reads
// them over a span. Replica b stamps them 80 ms later, yet reads them 1 lower.
func scrapedBy(replica, instance string, after, span time.Duration) (entries []prompb.TimeSeries) {
	from, base := longAgo.Add(after), 50_000+after.Seconds()
	if replica == "b" {
		from, base = from.Add(80*time.Millisecond), base-1
	}
	for _, user := range []string{"ann", "bob"} {
		entries = append(entries, series(scrapes(from, span, 15*time.Second, func(elapsed float64) float64 { return base + elapsed }),
			"__name__", "requests", "instance", instance, "job", "web", "replica", replica, "user", user))
	}
	return entries
}

func TestAPairIsStoredOnceThroughAFailover(t *testing.T) {
	skipIfShort(t)
	// The second sends each series' samples in one piece, as a sender does that catches up.
	for name, span := range map[string]time.Duration{"scrape by scrape": 15 * time.Second, "in one piece": 10 * time.Minute} {
		for protocol, send := range senders {
			t.Run(name+" by "+protocol, func(t *testing.T) {
				plain, folded := start(t, replicaLabel), start(t, replicaLabel+requestsRule)
				for _, s := range []*instance{plain, folded} {
					for after := time.Duration(0); after < 10*time.Minute; after += span {
						if after < 5*time.Minute {
							send(s, scrapedBy("a", "x", after, min(span, 5*time.Minute))...)
						}
						if after == 4*time.Minute {
							s.restart()
						}
						send(s, scrapedBy("b", "x", after, span)...)
					}
				}
				hour := hoursAfter(longAgo, 1)
				folded.inEveryState(func() { folded.expectIncrease("1168") })
				plain.inEveryState(func() {
					plain.get("labels").expectData(`["__name__","instance","job","user"]`)
					plain.expectTotals(hour, map[string]string{
						`sum(resets(requests[1h]))`: "0", `count(count_over_time(requests{replica="c"}[1h]) >= 39 <= 40)`: "2",
					})
					plain.expectTable(`round(avg(rate(requests[5m])), 0.1)`, grid{longAgo.Add(5 * time.Minute), time.Minute, 5}, table{"{}": repeated("1", 5)})
				})
			})
		}
	}
}

func TestEachTargetFollowsItsOwnReplica(t *testing.T) {
	for configuration, want := range map[string]table{
		replicaLabel: {`{instance="x"}`: "50060", `{instance="y"}`: "50059"},
		"replicas: {label: replica, target: [job]}": {`{instance="x"}`: "50060", `{instance="y"}`: "50060"},
	} {
		s := start(t, configuration)
		for _, turn := range [][2]string{{"a", "x"}, {"b", "y"}, {"b", "x"}, {"a", "y"}} {
			s.write(scrapedBy(turn[0], turn[1], 0, time.Minute)...)
		}
		s.send(http.MethodGet, "/metrics", nil).expect(http.StatusOK, `rollcall_ingest_standby_samples_total{protocol="remote_write"} 16`)
		s.inEveryState(func() {
			s.write(scrapedBy("b", "x", 0, time.Minute)...)
			s.expectTable(`max by (instance) (requests)`, at(longAgo.Add(2*time.Minute)), want)
			s.expectTable(`sum(count_over_time(requests[1h]))`, hoursAfter(longAgo, 1), table{"{}": "16"})
		})
	}
}

func TestABacklogIsNotStoredAgainAfterTwoFailovers(t *testing.T) {
	s := start(t, replicaLabel)
	for i, replica := range []string{"a", "b", "a"} {
		s.write(scrapedBy(replica, "x", time.Duration(i)*5*time.Minute, 5*time.Minute)...)
	}
	s.write(scrapedBy("b", "x", 0, 5*time.Minute)...)
	s.expectTable(`sum(resets(requests[1h]))`, hoursAfter(longAgo, 1), table{"{}": "0"})
}

func TestASampleFromTheFutureDoesNotKeepTheStandbyOut(t *testing.T) {
	s := start(t, replicaLabel)
	s.write(scrapedBy("a", "x", 0, 5*time.Minute)...)
	s.write(scrapedBy("a", "x", time.Since(longAgo)+18*time.Hour, 15*time.Second)...)
	s.write(scrapedBy("b", "x", time.Hour+time.Minute, 5*time.Minute)...)
	s.expectTable(`group(count_over_time(requests[1h]))`, hoursAfter(longAgo, 2), table{"{}": "1 1"})
}
