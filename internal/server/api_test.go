package server

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
)

const (
	earliest  = "-292273086-05-16T16:47:06Z"
	latest    = "292277025-08-18T07:12:54.999999999Z"
	truncated = `,"warnings":["results truncated due to limit"]`
)

// startWithSeries holds three series at 100 s, and one ten days later.
func startWithSeries(t *testing.T) *instance {
	s := start(t, "")
	s.write(
		series(samples(time.Unix(100, 0), 1), "__name__", "up", "job", "db"),
		series(samples(time.Unix(100, 0), 0), "__name__", "up", "job", "web"),
		series(samples(time.Unix(100, 0), 0.25, 1e-7), "__name__", "sys.cpu", "host.name", `a"é`),
		series(samples(time.Unix(864_100, 0), 1), "__name__", "up", "job", "batch"),
	)
	return s
}

func TestGrafanaCanStartOnAnEmptyStore(t *testing.T) {
	s := start(t, "")
	s.post("query", "query", "1+1", "time", "4").expectData(`{"resultType":"scalar","result":[4,"2"]}`)
	if r := s.get("status/buildinfo").expect(http.StatusOK, `"version":"3.`); strings.Contains(r.body, "features") {
		t.Errorf("Grafana would take %s for Mimir", r.body)
	}
	s.post("query_exemplars", "query", "test", "start", "1798894165000", "end", "1798895965000").expectData(`[]`)
	s.get("metadata", "limit", "40000").expectData(`{}`)
	for _, endpoint := range []string{"label/__name__/values", "labels", "series"} {
		s.get(endpoint, "start", "1798894165", "end", "1798895965", "limit", "40000", "match[]", `{__name__!=""}`).expectData(`[]`)
	}
	for endpoint, data := range map[string]string{
		"rules":            `{"groups":[]}`,
		"alerts":           `{"alerts":[]}`,
		"alertmanagers":    `{"activeAlertmanagers":[],"droppedAlertmanagers":[]}`,
		"scrape_pools":     `{"scrapePools":[]}`,
		"targets":          `{"activeTargets":[],"droppedTargets":[],"droppedTargetCounts":{}}`,
		"targets/metadata": `[]`,
	} {
		s.get(endpoint).expectData(data)
	}
	s.get("status/tsdb").expect(http.StatusOK, `"numSeries":0`, `"seriesCountByMetricName":[]`)
	s.send(http.MethodOptions, "/api/v1/query", nil).expect(http.StatusNoContent)
	s.post("label/job/values").expect(http.StatusMethodNotAllowed)
	s.get("no_such_thing").expect(http.StatusNotFound)
}

func TestQueriesTakePrometheusParameters(t *testing.T) {
	s := startWithSeries(t)
	const db = `{"metric":{"__name__":"up","job":"db"},`
	s.get("query", "query", `up{job="db"}`, "time", "1970-01-01T01:01:40.05+01:00").expectData(`{"resultType":"vector","result":[` + db + `"value":[100.050,"1"]}]}`)
	s.get("query", "query", `{"sys.cpu"}[1m]`, "time", "101").
		expectData(`{"resultType":"matrix","result":[{"metric":{"__name__":"sys.cpu","host.name":"a\"é"},"values":[[100,"0.25"],[101,"1e-07"]]}]}`)
	s.get("query", "query", `"text"`, "time", "-1.5").expectData(`{"resultType":"string","result":[-1.500,"text"]}`)
	s.get("query", "query", `up`, "time", "400").expectData(`{"resultType":"vector","result":[]}`)
	s.get("query", "query", `count(up)`, "time", "400", "lookback_delta", "6m").expect(http.StatusOK, `[400,"2"]`)
	s.get("query", "query", `time() > bool 1.7e9`).expect(http.StatusOK, `,"1"]`)
	s.post("query?time=100", "query", `sort_desc(up)`, "limit", "1").expectData(`{"resultType":"vector","result":[` + db + `"value":[100,"1"]}]}` + truncated)
	s.post("query_range", "query", "up", "start", "99.5", "end", "101.2", "step", "0.75", "limit", "1").
		expectData(`{"resultType":"matrix","result":[` + db + `"values":[[100.250,"1"],[101,"1"]]}]}` + truncated)
	s.get("query", "query", `quantile(2, up)`, "time", "100").expect(http.StatusOK, `"warnings":["PromQL warning: quantile value`)
	s.get("query", "query", `rate({"sys.cpu"}[1m])`, "time", "101").expect(http.StatusOK, `"infos":["PromQL info: metric might not be a counter`)
	s.send(http.MethodPost, "/api/v1/query", []byte("--b\r\nContent-Disposition: form-data; name=\"query\"\r\n\r\n42\r\n--b--\r\n"),
		"Content-Type", "multipart/form-data; boundary=b").expect(http.StatusOK, `"42"`)

	r := s.get("query", "query", `sum(last_over_time(up[1m]))`, "time", "100", "stats", "all").
		expect(http.StatusOK, `"timings":{"evalTotalTime":`, `"totalQueryableSamples":2,`, `"sources":{"rawSamples":2,`)
	if !json.Valid([]byte(r.body)) {
		t.Errorf("not JSON: %s", r.body)
	}
}

func TestHugeTimesDoNotOverflow(t *testing.T) {
	s := startWithSeries(t)
	s.inEveryState(func() {
		for _, bounds := range [][2]string{{earliest, latest}, {"-1e300", "1e300"}, {"-Inf", "+Inf"}, {"0", "1798894165000"}, {"0", "9223372036854775807"}} {
			s.get("label/job/values", "start", bounds[0], "end", bounds[1]).expectData(`["batch","db","web"]`)
			s.get("series", "match[]", `up{job="db"}`, "start", bounds[0], "end", bounds[1]).expectData(`[{"__name__":"up","job":"db"}]`)
			s.get("query_exemplars", "query", "up", "start", bounds[0], "end", bounds[1]).expectData(`[]`)
			s.get("query_range", "query", "up", "start", bounds[0], "end", bounds[1], "step", "1h").expect(http.StatusBadRequest, "11,000")
		}
		// The last of these is 100 s after a count of nanoseconds wraps around to 0.
		for _, when := range []string{earliest, latest, "1798894165000", "18446744174"} {
			s.get("query", "query", "up", "time", when).expect(http.StatusBadRequest, "2262")
		}
		for _, query := range []string{"up", "sum(rate(up[5m] offset -1y))", "timestamp(up offset -9223372036s)", "max_over_time(up[5m:1m])"} {
			s.get("query", "query", query, "time", "9223372036").expectData(`{"resultType":"vector","result":[]}`)
		}
	})
}

func TestLookUpsUniteSelectorsWithinTheirPeriod(t *testing.T) {
	s := startWithSeries(t)
	s.inEveryState(func() {
		s.get("labels").expectData(`["__name__","host.name","job"]`)
		s.post("labels", "match[]", "up").expectData(`["__name__","job"]`)
		s.post("labels", "match[]", "up", "match[]", `{"sys.cpu"}`, "limit", "2").expectData(`["__name__","host.name"]` + truncated)
		s.get("label/__name__/values", "limit", "2").expectData(`["sys.cpu","up"]`)
		s.get("label/job/values", "limit", "1").expectData(`["batch"]` + truncated)
		s.get("label/job/values", "end", "200", "limit", "0").expectData(`["db","web"]`)
		s.get("label/job/values", "start", "800000").expectData(`["batch"]`)
		s.get("label/job/values", "match[]", `{job="web"}`, "match[]", `{job=~"db|web"}`).expectData(`["db","web"]`)
		s.get("label/U__host_2e_name/values").expectData(`["a\"é"]`)
		s.get("label/absent/values").expectData(`[]`)
		s.post("series", "match[]", `{job="web"}`, "match[]", "up", "end", "200").expectData(`[{"__name__":"up","job":"db"},{"__name__":"up","job":"web"}]`)
		s.post("series", "match[]", "up", "limit", "1").expectData(`[{"__name__":"up","job":"batch"}]` + truncated)
	})
}

func TestCardinalityListsTheLargestFirst(t *testing.T) {
	s, now := start(t, ""), samples(time.Now(), 1)
	s.write(series(now, "__name__", "load"))
	for _, job := range []string{"a", "b", "c"} {
		s.write(series(now, "__name__", "up", "job", job))
	}
	s.get("status/tsdb", "limit", "1").expect(http.StatusOK, `"numSeries":4`,
		`"seriesCountByMetricName":[{"name":"up","value":3}]`, `"labelValueCountByLabelName":[{"name":"job","value":3}]`)
}

func TestCardinalityNamesTheLabelToFold(t *testing.T) {
	s, now := start(t, "rollups: [{match: clicks, kind: event, unique: [visitor]}]"), time.Now()
	entries := []prompb.TimeSeries{series(samples(now.Add(-3*time.Hour), 1), "__name__", "requests_total", "user_id", "long gone")}
	for i := range 40 {
		id := strconv.Itoa(i)
		entries = append(entries,
			series(samples(now, 1), "__name__", "requests_total", "path", strconv.Itoa(i%3), "user_id", id),
			series(samples(now, 1), "__name__", "logins_total", "user_id", strconv.Itoa(100+i%5)),
			series(samples(now, 1), "__name__", "clicks", "visitor", id))
	}
	s.write(entries...)
	s.inEveryState(func() {
		s.get("status/tsdb", "limit", "3").expect(http.StatusOK, `"numSeries":46`,
			`"seriesCountByMetricName":[{"name":"requests_total","value":40},{"name":"logins_total","value":5},{"name":"clicks","value":1}]`,
			`"labelValueCountByLabelName":[{"name":"user_id","value":45},`,
			`"labelValueCountByMetricAndLabelName":[{"metric":"requests_total","name":"user_id","value":40},`+
				`{"metric":"logins_total","name":"user_id","value":5},{"metric":"requests_total","name":"path","value":3}]`)
	})
}

func TestMetadataAndExemplarsReadBack(t *testing.T) {
	entry := series(samples(time.Unix(100, 0), 1), "__name__", "requests_total")
	entry.Exemplars = []prompb.Exemplar{{Labels: []prompb.Label{{Name: "trace_id", Value: "abc"}}, Value: 0.5, Timestamp: 99_500}}
	s := start(t, "")
	s.sendProto("/api/v1/write", writeV1, &prompb.WriteRequest{Timeseries: []prompb.TimeSeries{entry}, Metadata: []prompb.MetricMetadata{
		{MetricFamilyName: "requests_total", Type: prompb.MetricMetadata_COUNTER, Help: "Requests."},
		{MetricFamilyName: "heap", Type: prompb.MetricMetadata_GAUGE, Unit: "bytes"},
	}}).expect(http.StatusNoContent)
	const heap, requests = `"heap":[{"type":"gauge","unit":"bytes","help":""}]`, `"requests_total":[{"type":"counter","unit":"","help":"Requests."}]`
	s.inEveryState(func() {
		s.get("metadata").expectData("{" + heap + "," + requests + "}")
		s.get("metadata", "limit", "1", "limit_per_metric", "1").expectData("{" + heap + "}")
		s.get("metadata", "limit", "0").expectData("{}")
		s.get("metadata", "metric", "requests_total").expectData("{" + requests + "}")
		s.get("query_exemplars", "query", "sum(rate(requests_total[5m]))").
			expectData(`[{"seriesLabels":{"__name__":"requests_total"},"exemplars":[{"labels":{"trace_id":"abc"},"value":"0.5","timestamp":99.500}]}]`)
		s.get("query_exemplars", "query", "requests_total", "start", "100").expectData(`[]`)
		s.get("query_exemplars", "query", "1").expectData(`[]`)
	})
}

func TestQueriesCanBeFormattedAndParsed(t *testing.T) {
	s := start(t, "")
	s.post("format_query", "query", `unique_count( a[60m],'u' )`).expectData(`"unique_count(a[1h], \"u\")"`)
	s.post("parse_query", "query", `-(1)`).expectData(`{"expr":{"expr":{"type":"numberLiteral","val":"1"},"type":"parenExpr"},"op":"-","type":"unaryExpr"}`)
	s.post("parse_query", "query", `sum by (job) (rate(a{b=~"c"}[5m] offset 1s)) / on (job) max_over_time(d[1h:1m] @ end())`).expect(http.StatusOK,
		`"type":"binaryExpr"`, `"include":[],"labels":["job"],"on":true`, `"grouping":["job"],"op":"sum","param":null`,
		`"func":{"argTypes":["matrix"],"name":"rate","returnType":"vector","variadic":0}`, `{"name":"b","type":"=~","value":"c"}`,
		`"offset":1000,"offsetExpr":null,"range":300000`, `"startOrEnd":"end","step":60000`)
}

func TestOnlyLargeAnswersAreCompressedAndOnlyOnRequest(t *testing.T) {
	s := start(t, "")
	large := "/api/v1/query_range?" + form("query", "time()", "start", "0", "end", "11000", "step", "1")
	plain := s.send(http.MethodGet, large, nil).expect(http.StatusOK, `[11000,"11000"]]}]}}`)
	for range 2 { // the second time with a used compressor
		r := s.send(http.MethodGet, large, nil, "Accept-Encoding", "br, gzip;q=0.5")
		if r.header.Get("Content-Encoding") != "gzip" || string(must(io.ReadAll(must(gzip.NewReader(strings.NewReader(r.body)))))) != plain.body {
			t.Errorf("the compressed answer differs; its headers are %v", r.header)
		}
	}
	s.send(http.MethodGet, large, nil, "Accept-Encoding", "gzip;q=0").expect(http.StatusOK, plain.body)
	s.send(http.MethodGet, "/api/v1/labels", nil, "Accept-Encoding", "gzip").expectData(`[]`)
}

func TestTheServerReportsOnItself(t *testing.T) {
	s := startWithSeries(t)
	s.send(http.MethodGet, "/-/healthy", nil).expect(http.StatusOK, "Healthy")
	s.send(http.MethodHead, "/-/ready", nil).expect(http.StatusOK)
	s.send(http.MethodGet, "/metrics", nil).expect(http.StatusOK, "go_goroutines",
		`rollcall_ingest_samples_total{protocol="remote_write"} 5`, `rollcall_http_request_duration_seconds_count{code="204",handler="/api/v1/write"} 1`)
}

func TestAMultipartUploadIsNotReadAsRows(t *testing.T) {
	s := start(t, "")
	for _, path := range []string{"/api/v1/events?metric=m", "/v1/imports?metric=m"} {
		s.send(http.MethodPost, path, []byte("--b\r\n\r\nurl\r\n/a\r\n--b--\r\n"), "Content-Type", "multipart/form-data; boundary=b").
			expect(http.StatusUnsupportedMediaType, "--data-binary")
	}
	s.get("labels").expectData("[]")
}

func TestALongHelpIsCutRatherThanLostWithItsType(t *testing.T) {
	s := start(t, "")
	long := prompb.MetricMetadata{MetricFamilyName: "m", Type: prompb.MetricMetadata_COUNTER, Help: strings.Repeat("é", 3000)}
	s.sendProto("/api/v1/write", writeV1, &prompb.WriteRequest{Metadata: []prompb.MetricMetadata{long}}).expect(http.StatusNoContent)
	s.get("metadata").expect(http.StatusOK, `"type":"counter"`, `"`+strings.Repeat("é", 2047)+`"`)
}
