package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/grafana"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// The long ranges have steps of 10 and 30 minutes, and the short one of 15 s.
var (
	shortRange = time.Hour
	longRanges = []time.Duration{7 * 24 * time.Hour, 30 * 24 * time.Hour}
)

func TestDashboardEqualsPrometheus(t *testing.T) {
	recording := hostRecording(t)
	prometheus := startWith(t, server.Prometheus, recording)
	var expected []expectation
	for _, span := range append([]time.Duration{shortRange}, longRanges...) {
		queries := dashboardQueries(t, recording, span)
		withData := 0
		for _, q := range queries {
			e := expectation{q.Request, ask(t, prometheus, q.Request), promapi.Rounding(0)}
			// Where the dashboard subtracts computed values, they are percentages at most.
			if strings.Contains(q.Expr, " - ") {
				e.near = promapi.Rounding(100)
			}
			if !e.answer.Empty() {
				withData++
			}
			expected = append(expected, e)
		}
		requireMostHaveData(t, span, withData, len(queries))
	}
	prometheus.Kill()
	requireAnswers(t, startWith(t, server.Rollcall, recording), expected)
}

func TestDashboardOutlivesRawSamples(t *testing.T) {
	recording := hostRecording(t)
	rollcall := startWith(t, server.Rollcall, recording)
	must(t, rollcall.Compact(t.Context()))
	var hadData []grafana.Query
	for _, span := range longRanges {
		queries := dashboardQueries(t, recording, span)
		total := len(queries)
		queries = slices.DeleteFunc(queries, func(q grafana.Query) bool { return ask(t, rollcall, q.Request).Empty() })
		requireMostHaveData(t, span, len(queries), total)
		hadData = append(hadData, queries...)
	}

	must(t, rollcall.Configure("retention: {raw: 1h}\n"))
	must(t, rollcall.Restart(t.Context()))
	must(t, rollcall.ExpireNow(t.Context()))

	hourly := 0
	for _, q := range hadData {
		answer := ask(t, rollcall, q.Request)
		if answer.Empty() {
			t.Errorf("panel %q is empty now: %v", q.Panel, q.Request)
		}
		if len(answer.Infos) > 0 {
			hourly++
		}
	}
	// Without this, a server that expired nothing would pass.
	if 2*hourly < len(hadData) {
		t.Errorf("only %d of %d answers say that they are hourly", hourly, len(hadData))
	}
}

// requireMostHaveData guards against comparing nothing with nothing. Not all
// can have data: the recorded host lacks sensors, systemd and much else.
func requireMostHaveData(t *testing.T, span time.Duration, withData, total int) {
	t.Helper()
	t.Logf("over %v, %d of %d queries have data", span, withData, total)
	if 2*withData <= total {
		t.Fatal("that is too few to prove anything")
	}
}

// dashboardQueries opens Node Exporter Full as a user would have just after the
// recorded host's last scrape.
func dashboardQueries(t *testing.T, recording series.Set, span time.Duration) []grafana.Query {
	t.Helper()
	dashboard, err := grafana.ReadDashboard(dataFile(t, "node-exporter-full.json"))
	must(t, err)
	hosts := slices.DeleteFunc(slices.Clone(recording), func(s series.Series) bool {
		return s.Labels[series.NameLabel] != "node_uname_info"
	})
	if len(hosts) == 0 {
		t.Fatal("the recording has no node exporter")
	}
	_, last := hosts.Span()
	now := time.UnixMilli(last).Add(1234 * time.Millisecond)
	queries, err := dashboard.Queries(grafana.View{
		From: now.Add(-span), To: now,
		Variables: map[string]string{"job": hosts[0].Labels["job"], "node": hosts[0].Labels["instance"]},
	})
	must(t, err)
	return queries
}
