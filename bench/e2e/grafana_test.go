package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/grafana"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// Grafana itself is not run. What it sends, and what it needs back, was read from its source.
func TestGrafanaGetsAllItAsksOfTheDemo(t *testing.T) {
	demo := prepare(t, server.Rollcall)
	demo.Flags = []string{"--demo"}
	must(t, demo.Start(t.Context()))
	cpu, err := demo.CPU()
	must(t, err)
	if cpu > 10*time.Second {
		t.Errorf("the demo took %v of CPU to get ready", cpu)
	}

	t.Run("data source", func(t *testing.T) { replayDataSource(t, demo) })
	for _, name := range []string{"visitors", "hosts"} {
		t.Run(name, func(t *testing.T) {
			dashboard := ourDashboard(t, name)
			for _, v := range []view{{}, {span: 7 * 24 * time.Hour, offset: 5*time.Hour + 30*time.Minute}, {span: time.Hour, offset: -8 * time.Hour}} {
				requireData(t, demo, dashboard, v)
			}
		})
	}
	t.Run("health", func(t *testing.T) { checkHealthDashboard(t, demo) })

	must(t, demo.Configure("retention: {raw: 2d}\n"))
	must(t, demo.Restart(t.Context()))
	must(t, demo.ExpireNow(t.Context()))
	t.Run("after raw samples expire", func(t *testing.T) {
		requireData(t, demo, ourDashboard(t, "visitors"), view{expired: true})
		if hourly := requireData(t, demo, ourDashboard(t, "hosts"), view{expired: true}); hourly == 0 {
			t.Error("no answer says that it is hourly, so nothing has expired")
		}
	})
}

func ourDashboard(t *testing.T, name string) grafana.Dashboard {
	t.Helper()
	dashboard, err := grafana.ReadDashboard(filepath.Join(string(checkout), "grafana", "dashboards", name+".json"))
	must(t, err)
	return dashboard
}

// A view is how a user looks at a dashboard. The zero value is as it opens, in UTC.
type view struct {
	span, offset time.Duration
	end          time.Time
	expired      bool
}

func (v view) queries(t *testing.T, s *server.Server, dashboard grafana.Dashboard) []grafana.Query {
	t.Helper()
	span, err := dashboard.Span()
	must(t, err)
	end := cmp.Or(v.end, time.Now())
	opened, err := dashboard.Open(t.Context(), s.Client, grafana.View{From: end.Add(-cmp.Or(v.span, span)), To: end, Offset: v.offset})
	must(t, err)
	queries, err := dashboard.Queries(opened)
	must(t, err)
	if len(queries) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

var legendLabel = regexp.MustCompile(`{{(\w+)}}`)

// requireData returns how many answers say that they are hourly.
func requireData(t *testing.T, s *server.Server, dashboard grafana.Dashboard, v view) (hourly int) {
	t.Helper()
	for _, q := range v.queries(t, s, dashboard) {
		answer := ask(t, s, q.Request)
		notices := slices.DeleteFunc(slices.Clone(answer.Infos), func(info string) bool { return v.expired && strings.Contains(info, "hourly") })
		if len(notices) < len(answer.Infos) {
			hourly++
		}
		if notices = append(notices, answer.Warnings...); len(notices) > 0 {
			t.Errorf("panel %q shows %q: %v", q.Panel, notices, q.Request)
		}
		if !slices.ContainsFunc(answer.Series, hasNumber) {
			t.Errorf("panel %q has no data: %v", q.Panel, q.Request)
		}
		names := map[string]bool{}
		for _, found := range answer.Series {
			name := legendLabel.ReplaceAllStringFunc(q.Legend, func(label string) string { return found.Labels[strings.Trim(label, "{}")] })
			if name == "" || names[name] {
				t.Errorf("panel %q calls %v %q, which does not tell it apart", q.Panel, found.Labels, name)
			}
			names[name] = true
		}
	}
	return hourly
}

func hasNumber(s series.Series) bool {
	return slices.ContainsFunc(s.Values, func(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) })
}

func checkHealthDashboard(t *testing.T, demo *server.Server) {
	// The counter of failed writes appears with the first.
	if _, err := demo.Call(t.Context(), http.MethodPost, "/api/v1/events", ""); err == nil {
		t.Fatal("events without a metric were accepted")
	}
	must(t, demo.Await(t.Context(), "the demo's second look at its own metrics", 200*time.Millisecond, func(ctx context.Context) (bool, error) {
		answer, err := demo.Ask(ctx, promapi.Instant(`rate(rollcall_ingest_failed_requests_total[1m])`, time.Now()))
		return !answer.Empty(), err
	}))
	// Grafana would show these samples at its next step.
	dashboard, soon := ourDashboard(t, "health"), view{end: time.Now().Add(15 * time.Second)}
	requireData(t, demo, dashboard, soon)

	// Where a query falls back on zero, a misspelled name would go unnoticed.
	stored := ask(t, demo, promapi.LabelValues(series.NameLabel, time.Now().Add(-time.Hour), time.Now())).Strings
	for _, q := range soon.queries(t, demo, dashboard) {
		for _, name := range regexp.MustCompile(`\brollcall_\w+`).FindAllString(q.Expr, -1) {
			if !slices.Contains(stored, name) {
				t.Errorf("panel %q asks for %s, which the server does not have", q.Panel, name)
			}
		}
	}
}

// replayDataSource makes the calls of the Prometheus data source that belong to no panel.
func replayDataSource(t *testing.T, s *server.Server) {
	const get, post, getOrPost = "GET", "POST", "GET POST"
	now := time.Now()
	start := now.Add(-30 * 24 * time.Hour)
	span := fmt.Sprintf("start=%d&end=%d", start.Unix(), now.Unix())
	for _, c := range []struct{ why, methods, path, params, want string }{
		{"health check", getOrPost, "query", "query=1%2B1&time=4", `"result":\[4,"2"\]`},
		{"kind of server", get, "status/buildinfo", "", `"version":"3\.\d+\.\d+"`},
		{"on load", get, "rules", "", `"groups":\[\]`},
		{"on load, in milliseconds", getOrPost, "query_exemplars", fmt.Sprintf("query=test&start=%d&end=%d", start.UnixMilli(), now.UnixMilli()), `^\[\]$`},
		{"metric browser", get, "label/__name__/values", span + "&limit=40000", `"node_load1".*"pageviews"`},
		{"metric browser of old versions", getOrPost, "series", span + `&match[]={__name__!=""}&limit=40000`, `"__name__":"pageviews"`},
		{"help texts", get, "metadata", "limit=40000", `"node_cpu_seconds_total":\[\{"type":"counter"`},
		{"one help text", get, "metadata", "metric=rollcall_tsdb_blocks", `^\{"rollcall_tsdb_blocks":\[\{"type":"gauge"`},
		{"label names", getOrPost, "labels", span + "&limit=0", `"demo".*"instance"`},
		{"a metric's label names", getOrPost, "labels", span + `&limit=40000&match[]={__name__="pageviews"}`, `^\["__name__","country","demo","device","url"\]$`},
		{"label values", get, "label/device/values", span + "&limit=40000&match[]=pageviews", `^\["desktop","mobile"\]$`},
		{"values of an escaped label", get, "label/U__dem_6f_/values", span, `^\["generated"\]$`},
		{"variable of a bare selector", getOrPost, "series", span + "&match[]=node_uname_info", `"nodename":"web-1"`},
		{"variable of query_result", getOrPost, "query", fmt.Sprintf(`query=count(up{job="node"})&time=%d.123`, now.Unix()), `\[\d+\.123,"6"\]`},
		{"step off the ladder, with a timeout", post, "query_range", span + "&query=sum(rate(node_cpu_seconds_total[30m15s]))&step=1815&timeout=60s", `"values":\[\[\d+,"\d`},
		{
			"stock spelling under an ad hoc filter", post, "query",
			`query=count(count by (userId) (count_over_time(pageviews{country="DE"}[1d])))`, `"value":\[[\d.]+,"\d{3,}"\]`,
		},
	} {
		for method := range strings.FieldsSeq(c.methods) {
			status, reply := callAsGrafana(t, s, method, c.path, c.params)
			if status != http.StatusOK || reply.Status != "success" || len(reply.Warnings) > 0 || !regexp.MustCompile(c.want).Match(reply.Data) {
				t.Errorf("%s, by %s: got %d, %q %q and %.300s; want %s", c.why, method, status, reply.Error, reply.Warnings, reply.Data, c.want)
			}
		}
	}
	if _, reply := callAsGrafana(t, s, get, "status/buildinfo", ""); strings.Contains(string(reply.Data), `"features"`) {
		t.Errorf("Grafana would take this for Mimir: %s", reply.Data)
	}
	// Grafana shows the cause of an error only under these statuses.
	for _, query := range []string{"sum(", `pageviews{userId="a"}`} {
		status, reply := callAsGrafana(t, s, post, "query", "query="+query)
		if !slices.Contains([]int{400, 422, 503}, status) || reply.ErrorType == "" || reply.Error == "" {
			t.Errorf("%s: got %d and %+v", query, status, reply)
		}
	}
}

type grafanaReply struct {
	Status, ErrorType, Error string
	Data                     json.RawMessage
	Warnings                 []string
}

func callAsGrafana(t *testing.T, s *server.Server, method, path, params string) (status int, reply grafanaReply) {
	t.Helper()
	values, err := url.ParseQuery(params)
	must(t, err)
	target, body := s.URL()+"/api/v1/"+path, values.Encode()
	if method == http.MethodGet {
		target, body = target+"?"+body, ""
	}
	request, err := http.NewRequestWithContext(t.Context(), method, target, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "Bearer ") // as provisioned, where there is no token
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	must(t, json.NewDecoder(response.Body).Decode(&reply))
	return response.StatusCode, reply
}
