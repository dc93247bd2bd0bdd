package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// promtool is not built with Prometheus, as that would compile all of Kubernetes's client.
func promtool(t *testing.T) string {
	t.Helper()
	binary, err := checkout.Debian(t.Context(), "promtool", "prometheus", "usr/bin/promtool")
	needs(t, "promtool on PATH, or Debian's packages", err)
	return binary
}

func TestPromtoolAcceptsTheAlertsAndTheirTestsPass(t *testing.T) {
	d := newDeployment(t)
	output(t, string(d), promtool(t), "check", "rules", "--lint=all", "--lint-fatal", "alerts.yml")
	output(t, string(d), promtool(t), "test", "rules", "alerts_test.yml")
}

func TestAlertsNameOnlyMetricsThatTheServerExposes(t *testing.T) {
	requireAlertsMetrics(t, start(t, server.Rollcall), "rollcall_cluster_")
}

// requireAlertsMetrics checks those that the alerts name, but for any with a prefix.
func requireAlertsMetrics(t *testing.T, rollcall *server.Server, except string) {
	// Some series appear with the first request of their kind.
	requireStatus(t, http.StatusBadRequest, rollcall.URL()+"/api/v1/write", []byte("not snappy"))
	requireStatus(t, http.StatusOK, rollcall.URL()+"/api/v1/query?query=1", nil)
	metrics, err := rollcall.Call(t.Context(), http.MethodGet, "/metrics", "")
	must(t, err)
	selectors := regexp.MustCompile(`((?:rollcall|process|go)_\w+)(\{.*?\})?`).FindAllStringSubmatch(newDeployment(t).read(t, "alerts.yml"), -1)
	if len(selectors) == 0 {
		t.Fatal("the alerts name no metric")
	}
	for _, selector := range selectors {
		if except != "" && strings.HasPrefix(selector[1], except) {
			continue
		}
		exposed := regexp.MustCompile(`(?m)^` + selector[1] + `[{ ].*`).FindString(string(metrics))
		if exposed == "" {
			t.Errorf("%s is not exposed", selector[1])
		}
		for _, label := range regexp.MustCompile(`\w+=`).FindAllString(selector[2], -1) {
			if label != "job=" && !strings.Contains(exposed, label) {
				t.Errorf("%s: %s has no such label", selector[0], exposed)
			}
		}
	}
}

func TestVMAlertFiresAnAlertAndRecordsASeries(t *testing.T) {
	_, err := checkout.VMAlert(t.Context())
	must(t, err)
	d := newDeployment(t)
	rollcall := d.startRollcall(t)
	t.Parallel()
	asWriter := []string{"Authorization", "Bearer " + d.token(t, "write")}
	requireStatus(t, http.StatusNoContent, rollcall.URL()+"/api/v1/events?metric=pageviews",
		[]byte(`[{"site":"a","userId":"x"},{"site":"a","userId":"y"},{"site":"a","userId":"x"}]`), asWriter...)
	requireStatus(t, http.StatusNoContent, rollcall.URL()+"/api/put",
		fmt.Appendf(nil, `{"metric":"up","timestamp":%d,"value":0,"tags":{"job":"shop","instance":"web01"}}`, time.Now().Unix()), asWriter...)

	notified := make(chan string, 1)
	alertmanager := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var alerts []struct{ Labels, Annotations series.Labels }
		if json.NewDecoder(r.Body).Decode(&alerts) == nil && len(alerts) > 0 {
			select {
			case notified <- alerts[0].Labels["alertname"] + ": " + alerts[0].Annotations["summary"]:
			default:
			}
		}
	}))
	t.Cleanup(alertmanager.Close)
	dir := d.folder(t, "rules.yml", d.read(t, "vmalert/rules.yml", "for: 5m", "for: 1s"),
		"vmalert.sh", d.read(t, "vmalert/vmalert.sh", "rollcall:9201", rollcall.Addr, "http://alertmanager:9093", alertmanager.URL,
			":8880", ":0", "Interval=1m", "Interval=1s", "Delay=30s", "Delay=0s"))
	launch(t, dir, "env", toolsFirst(), "sh", "vmalert.sh", "-remoteWrite.flushInterval=200ms")

	awaitAnswer(t, rollcall, `site:visitors:1h{site="a"} == 2`)
	awaitAnswer(t, rollcall, `ALERTS{alertname="TargetDown", alertstate="firing", instance="web01"}`)
	select {
	case got := <-notified:
		if want := "TargetDown: shop on web01 cannot be scraped."; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	case <-time.After(30 * time.Second):
		t.Error("no alert was sent")
	}
}
