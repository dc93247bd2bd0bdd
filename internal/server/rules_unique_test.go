package server

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/prompb"
)

// number returns the one value of a query at the end of the day that begins longAgo.
func (s *instance) number(query string) (float64, response) {
	s.t.Helper()
	r := s.post("query", "query", query, "time", seconds(longAgo.Add(24*time.Hour))).expect(http.StatusOK)
	var answer struct{ Data struct{ Result model.Vector } }
	if err := json.Unmarshal([]byte(r.body), &answer); err != nil || len(answer.Data.Result) != 1 {
		s.t.Fatalf("%s: %s: %v", query, r.body, err)
	}
	return float64(answer.Data.Result[0].Value), r
}

// writeCrowd sends a visit by each of some numbered users, whose number decides its time of day.
func (s *instance) writeCrowd(site string, users []int) {
	s.t.Helper()
	for part := range slices.Chunk(users, 50_000) {
		body := []byte("timestamp,site,user\n")
		for _, user := range part {
			body = fmt.Appendf(body, "%d,%s,u%d\n", longAgo.Unix()+int64(user%86400), site, user)
		}
		s.send(http.MethodPost, "/api/v1/events?metric=visits", body).expect(http.StatusNoContent)
	}
}

func TestAUserCountsOnceAcrossDaysAndInstances(t *testing.T) {
	byEveryProtocol(t, visitsRule, func(s *instance, send func(...prompb.TimeSeries)) {
		send(visitBy("a", time.Hour, "instance", "1"), visitBy("a", 2*time.Hour, "instance", "1"), visitBy("a", 24*time.Hour, "instance", "1"),
			visitBy("b", 30*time.Hour, "instance", "1"), visitBy("b", 30*time.Hour, "instance", "2"))
		s.inEveryState(func() {
			s.expectTotals(grid{longAgo.Add(24 * time.Hour), 24 * time.Hour, 2}, map[string]string{
				`unique_count(visits[1d], "user")`: "1 2", `unique_count(visits[2d], "user")`: "1 2",
				`unique_union(visits[1d], visits[1d] offset 1d, "user")`:        "1 2",
				`unique_intersection(visits[1d], visits[1d] offset 1d, "user")`: "0 1",
				`unique_difference(visits[1d], visits[1d] offset 1d, "user")`:   "1 1",
			})
		})
	})
}

func TestUsersCountWhenTheyWereStampedAndStaleMarkersNever(t *testing.T) {
	s, now := start(t, visitsRule), time.Now().Truncate(time.Second)
	for user := range 10 {
		s.write(visitBy(strconv.Itoa(user), time.Minute))
	}
	s.write(series(samples(now, staleMarker), "__name__", "visits", "user", "10"))
	s.inEveryState(func() {
		s.expectTable(`unique_count(visits[1h], "user")`, hoursAfter(longAgo, 1), table{"{}": "10"})
		s.expectTable(`unique_count(visits[1h], "user") or count_over_time(visits[1h])`, at(now.Add(time.Minute)), table{})
	})
}

func TestEachSketchedLabelIsCountedApartAndBlanksAreNoValues(t *testing.T) {
	for _, rule := range []string{"", "unique: [user, tab, __value__]", "unique: [tab, user, __value__], exact: true"} {
		if rule != "" {
			rule = "rollups: [{match: visits, kind: event, " + rule + "}]"
		}
		s := start(t, rule)
		s.write(visitBy("ann", time.Second, "tab", "1", "url", "/"), visitBy("ann", time.Second, "tab", "2", "url", "/"), visitBy("", time.Second, "tab", "3", "url", "/"),
			visitBy("bob", time.Second, "url", "/", "site", "b"), sampleOf("visits", time.Second, 7, "url", "/anonymous"))
		s.inEveryState(func() {
			hour := hoursAfter(longAgo, 1)
			s.expectTotals(hour, map[string]string{
				`unique_count(visits[1h], "user")`: "2", `unique_count(visits[1h], "tab")`: "3",
				`unique_count(visits[1h], "__value__")`: "2", `unique_count(visits[1h], "site")`: "1",
			})
			s.expectTable(`unique_count(visits[1h], "user", "url", "site")`, hour, table{`{url="/"}`: "1", `{site="b", url="/"}`: "1"})
		})
	}
}

func TestEstimatesDependOnNeitherOrderNorCompaction(t *testing.T) {
	const users = 200_000
	configuration := visitsRule + keySetting(t, "a secret that both stores have")
	var first float64
	for order := range uint64(2) {
		s, shuffled := start(t, configuration), rand.New(rand.NewPCG(order, 0)).Perm(users)
		s.writeCrowd("a", shuffled[:users/2])
		if order == 1 {
			s.compact()
		}
		s.writeCrowd("a", shuffled[users/2:])
		s.inEveryState(func() {
			got, _ := s.number(`unique_count(visits[1d], "user")`)
			if first == 0 {
				first = got
			}
			if got != first || got != math.Trunc(got) || math.Abs(got/users-1) > 3*0.0081 {
				t.Errorf("got %v, and at first %v; want one whole number near %d", got, first, users)
			}
		})
	}
}

func TestASmallCohortInALargeCrowdIsBoundedAndDoubtedUnlessExact(t *testing.T) {
	skipIfShort(t)
	for exact, size := range map[bool]int{false: 1_000_000, true: 50_000} {
		s := start(t, fmt.Sprintf("rollups: [{match: visits, kind: event, unique: [user], granularity: 1h, exact: %t}]", exact))
		crowd := rand.New(rand.NewPCG(1, 0)).Perm(size)
		s.writeCrowd("crowd", crowd)
		s.writeCrowd("cohort", crowd[:100])
		s.inEveryState(func() {
			cohort, _ := s.number(`unique_count(visits{site="cohort"}[1d], "user")`)
			for function, want := range map[string]float64{"unique_intersection": 100, "unique_difference": 0} {
				got, r := s.number(function + `(visits{site="cohort"}[1d], visits{site="crowd"}[1d], "user")`)
				if got < 0 || got > cohort || exact && got != want || strings.Contains(r.body, "exact: true") == exact {
					t.Errorf("%s of a cohort of %v, exact %t: %s", function, cohort, exact, r.body)
				}
			}
			_, r := s.number(`unique_difference(visits{site="crowd"}[1d], visits{site="cohort"}[1d], "user")`)
			r.expectNoWarning()
		})
	}
}

// startWithFoldedLabels has three users of two URLs, as events and as counters. A fourth counter is idle.
func startWithFoldedLabels(t *testing.T) *instance {
	s := start(t, `rollups: [{match: visits, kind: event, unique: [user, tab], drop: [referrer]}, {match: requests, kind: counter, unique: [user]},
  {match: clicks, kind: event, unique: [user], keep: [url]}]`)
	for _, pair := range [][2]string{{"ann", "/1"}, {"ann", "/2"}, {"bob", "/1"}, {"cat", "/1"}} {
		s.write(visitBy(pair[0], 0, "url", pair[1], "tab", "1", "referrer", "r"), sampleOf("clicks", 0, 1, "user", pair[0], "url", pair[1], "referrer", "r"),
			series(samples(longAgo, 5, 6), "__name__", "requests", "user", pair[0], "url", pair[1]))
	}
	s.write(series(samples(longAgo, 5, 5), "__name__", "requests", "user", "dan", "url", "/3"))
	return s
}

func TestTheStockSpellingIsAnsweredFromSketches(t *testing.T) {
	s, hour := startWithFoldedLabels(t), hoursAfter(longAgo, 1)
	s.inEveryState(func() {
		for _, op := range []string{"count", "group", "sum", "max"} {
			for _, inner := range []string{
				"(count_over_time(visits[1h]))", "(present_over_time(clicks[1h]))", "(increase(requests[1h]) > 0)", "(rate(requests[1h]) > 0)", "(increase(requests[1h])) > 0",
			} {
				if strings.HasSuffix(inner, "> 0") && (op == "count" || op == "group") {
					// Without the rule, this would count idle users too.
					s.expectTable("count("+op+" by (user) "+inner+")", hour, table{"{}": "3"}).expect(http.StatusOK, `"warnings"`, "rose")
					continue
				}
				s.expectTable("count("+op+" by (user) "+inner+")", hour, table{"{}": "3"}).expectNoWarning()
				s.expectTable("count("+op+" by (url, user) "+inner+")", hour, table{"{}": "4"})
				s.expectTable("count by (url) ("+op+" by (url, user) "+inner+")", hour, table{`{url="/1"}`: "3", `{url="/2"}`: "1"}).expectNoWarning()
			}
		}
	})
}

func TestAQueryThatNeedsAFoldedLabelIsAnErrorThatNamesTheRule(t *testing.T) {
	s := startWithFoldedLabels(t)
	s.inEveryState(func() {
		for _, query := range []string{
			`visits{user!="ann"}`, `visits{referrer=""}`, `increase(requests{user=~"a.*"}[1h])`, `rate(clicks{referrer="r"}[1h])`, `rate(visits{__where__="tab < 5"}[1h])`,
			`sum by (user) (visits)`, `sum by (referrer) (rate(clicks[1h]))`, `topk by (user) (1, rate(requests[1h]))`,
			`sum by (user) (max_over_time(rate(visits[5m])[1h:1m]))`, `sum by (user) (2 * rate(visits[1h]))`,
			`sum by (referrer) (2 * rate(clicks[1h]))`, `count(count by (referrer) (count_over_time(clicks[1h]) > 0))`,
			`rate(visits[1h]) and on (user) rate(requests[1h])`, `label_replace(rate(visits[1h]), "who", "$1", "user", "(.*)")`,
			`count(count by (user) (increase(requests[1h])))`, `count(count by (user) (increase(requests[1h]) > 1))`,
			`count(sum by (user) (count_over_time(visits[1h])) > 1)`, `count(count by (user, tab) (count_over_time(visits[1h])))`,
			`count by (user) (count by (user) (count_over_time(visits[1h])))`,
			`unique_count(visits[1h], "referrer")`, `unique_count(visits[1h], "user", "tab")`, `unique_count(visits[1h], "__value__")`,
			`unique_union(visits[1h], clicks[1h], "tab")`, `sum by (user) (sum without (url) (rate(visits[1h])))`,
		} {
			if r := s.queryRange(query, hoursAfter(longAgo, 1)); r.status/100 != 4 || !strings.Contains(r.body, "rule") {
				t.Errorf("%s: %d %s", query, r.status, r.body)
			}
		}
	})
}

func TestFunctionsThatRowsCannotAnswerSuggestIncrease(t *testing.T) {
	s := startWithFoldedLabels(t)
	queries := []string{`requests`, `sum(requests)`, `requests > 0`}
	for _, function := range []string{"irate(", "delta(", "resets(", "changes(", "deriv(", "last_over_time(", "stddev_over_time(", "quantile_over_time(0.5, "} {
		queries = append(queries, function+"visits[5m])", function+"requests[5m])")
	}
	s.inEveryState(func() {
		for _, query := range queries {
			s.queryRange(query, at(longAgo.Add(time.Minute))).expect(http.StatusUnprocessableEntity, "increase")
		}
	})
}

func TestAnAggregationThatChangedItsMeaningWarns(t *testing.T) {
	s, hour := startWithFoldedLabels(t), hoursAfter(longAgo, 1)
	for _, op := range []string{"count(", "avg(", "topk(1, ", "max(", "quantile(0.5, ", "count without (url) ("} {
		for _, metric := range []string{"visits", "requests"} {
			s.queryRange(op+"rate("+metric+"[1h]))", hour).expect(http.StatusOK, `"warnings"`, "rule")
		}
	}
	s.expectTable(`sum by (url) (increase(requests[1h]))`, hour, table{`{url="/1"}`: "3", `{url="/2"}`: "1", `{url="/3"}`: "0"}).expectNoWarning()
	s.queryRange(`count(sum without (url) (increase(requests[1h])))`, hour).expect(http.StatusOK, `"warnings"`, "rule")
	s.expectTable(`count(sum without (user) (increase(requests[1h])))`, hour, table{"{}": "3"}).expectNoWarning()
	s.queryRange(`sum by (user) (increase(requests[1h]))`, hour).expect(http.StatusBadRequest, "unique: [user]")
	s.expectTable(`max(max_over_time(visits[1h]))`, hour, table{"{}": "1"}).expectNoWarning()
}

func TestAPeriodThatIsIndexedAgainIsFreeOfTheOldRule(t *testing.T) {
	day := func(n int) (rows []byte) {
		for user := range 4 {
			rows = fmt.Appendf(rows, `{"timestamp": %d, "user": "u%d", "url": "/%d"}`+"\n", longAgo.Add(time.Duration(24*n+7*user+2)*time.Hour).Unix(), user, user/2)
		}
		return rows
	}
	s := start(t, "rollups: [{match: visits, kind: event, drop: [user, url]}]")
	s.send(http.MethodPost, "/api/v1/events?metric=visits", slices.Concat(day(0), day(1), day(2))).expect(http.StatusNoContent)
	s.mustReload("rollups: [{match: visits, kind: event, unique: [user]}]")
	s.send(http.MethodPost, "/v1/imports?metric=visits&replace=true", day(1), "Authorization", "Bearer "+s.token()).expect(http.StatusOK)
	check := func() {
		end := at(longAgo.Add(48 * time.Hour))
		for query, want := range map[string]table{
			`unique_count(visits[1d], "user")`:           {"{}": "4"},
			`sum by (url) (count_over_time(visits[1d]))`: {`{url="/0"}`: "2", `{url="/1"}`: "2"},
			`count_over_time(visits{url="/1"}[1d])`:      {`{url="/1"}`: "2"},
		} {
			s.expectTable(query, end, want)
			s.queryRange(strings.Replace(query, "1d", "25h", 1), end).expect(http.StatusBadRequest, "drop: [url, user]")
		}
	}
	s.inEveryState(check)
	s.roll()
	check()
}
