package server

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// slowQuery takes little memory and far longer than any test: each of a million
// steps looks at a window of a hundred thousand points.
const slowQuery = `max_over_time(stddev_over_time(vector(time())[100000s:1s])[1000000s:1s])`

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	s := startWithSeries(t)
	const week = "query_range?start=0&end=604800&"
	for _, c := range []struct{ endpoint, query, cause string }{
		{"query", "", "no expression"},
		{"query", "sum(up", "unclosed left parenthesis"},
		{"query", "nonesuch(up)", "unknown function"},
		{"query", strings.Repeat("(", 100_000) + "1" + strings.Repeat(")", 100_000), "nest"},
		{"format_query", strings.Repeat("(", 100_000) + "1" + strings.Repeat(")", 100_000), "nest"},
		{"parse_query", "1" + strings.Repeat("+1", 100_000), "nest"},
		{"query", "max_over_time(vector(1)[100y:1ms])", "subquer"},
		{"query", strings.Repeat(" ", 11<<20), "too large"},
		{"query?time=100", `up{__where__="job >"}`, "__where__"},
		{"query?time=noon", "1", `parameter \"time\": cannot parse \"noon\"`},
		{"query?time=NaN", "1", "valid timestamp"},
		{"query?timeout=0", "1", "positive"},
		{"query?timeout=1e30", "1", "overflows"},
		{"query?lookback_delta=long", "1", "valid duration"},
		{"query?limit=-1", "1", "non-negative"},
		{"query?time=%zz", "1", "escape"},
		{"query_range?end=1&step=1", "1", `\"start\": it is required`},
		{"query_range?start=2&end=1&step=1", "1", "before start"},
		{week + "step=0", "1", "zero or negative"},
		{week + "step=0.0001", "1", "1ms"},
		{week + "step=54", "1", "11,000"},
		{week + "step=1h", "up[5m]", "range"},
		{"query_exemplars", "{", "parse error"},
		{"series", "", "match[]"},
		{"series?" + form("match[]", `{job=~".*"}`), "", "non-empty matcher"},
		{"labels?" + form("match[]", `sum(up)`), "", "parse error"},
	} {
		s.post(c.endpoint, "query", c.query).expect(http.StatusBadRequest, `{"status":"error","errorType":"bad_data","error":"`, c.cause)
	}
	s.get("query", "query", strings.Repeat("1", 140<<10)).expect(http.StatusRequestHeaderFieldsTooLarge)
	s.get("label/%ff/values").expect(http.StatusBadRequest, "invalid label name")
	s.get("metadata", "limit", "some").expect(http.StatusBadRequest, "limit")
	s.get("status/tsdb", "limit", "0").expect(http.StatusBadRequest, "limit")
	s.post("query", "query", "up + on () up", "time", "100").expect(http.StatusUnprocessableEntity, `"errorType":"execution"`, "duplicate series")
	s.expectTable(`count(up)`, at(time.Unix(100, 0)), table{"{}": "2"})
}

func TestASlowQueryTimesOut(t *testing.T) {
	start(t, "").post("query", "query", slowQuery, "timeout", "50ms").expect(http.StatusServiceUnavailable, `"errorType":"timeout"`)
	start(t, "query: {timeout: 50ms}").post("query", "query", slowQuery, "timeout", "1h").expect(http.StatusServiceUnavailable, `"errorType":"timeout"`)
}

func TestAQueryOverItsMemoryIsRefused(t *testing.T) {
	s := start(t, "query: {max_memory: 1MiB, lookback: 1d}")
	for i := range 100 {
		s.write(series(samples(longAgo, 1), "__name__", "g", "id", strconv.Itoa(i)))
	}
	s.inEveryState(func() {
		for _, query := range []string{"g", "timestamp(g)"} {
			s.queryRange(query, grid{longAgo, time.Second, 10_000}).expect(http.StatusUnprocessableEntity, `"errorType":"execution"`, "memory")
		}
		s.expectTable("sum(g)", hoursAfter(longAgo, 2), table{"{}": "100 100"})
	})
}

func TestTooManyQueriesAtOnceAreRefusedUntilTheirClientsLeave(t *testing.T) {
	const clients = 300 // more than may run or wait
	s := start(t, "query: {max_concurrent: 1}")
	ctx, leave := context.WithCancel(t.Context())
	statuses := make(chan int, clients)
	var wg sync.WaitGroup
	for range clients {
		wg.Go(func() {
			request := must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.Addr()+"/api/v1/query?"+form("query", slowQuery), nil))
			if reply, err := s.client.Do(request); err == nil {
				reply.Body.Close()
				statuses <- reply.StatusCode
			}
		})
	}
	if status := <-statuses; status != http.StatusServiceUnavailable {
		t.Errorf("the first answer has status %d", status)
	}
	s.post("query", "query", "1").expect(http.StatusServiceUnavailable, `"errorType":"unavailable"`, "too many")
	leave()
	wg.Wait()
	for range 1000 {
		if s.post("query", "query", "1").status == http.StatusOK {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Error("queries are still refused after their clients have left")
}
