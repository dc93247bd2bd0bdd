package remoteread

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/prompb"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// readNames returns the samples of the metrics that match a pattern, or the status and its reason.
func readNames(t *testing.T, db *tsdb.DB, pattern string) string {
	t.Helper()
	message, err := (&prompb.ReadRequest{Queries: []*prompb.Query{{
		EndTimestampMs: math.MaxInt64, Matchers: []*prompb.LabelMatcher{{Type: prompb.LabelMatcher_RE, Name: "__name__", Value: pattern}},
	}}}).Marshal()
	check(t, err)
	w := httptest.NewRecorder()
	Handler(db.RemoteQuerier, Options{MaxSampleBytes: math.MaxInt, NewClaim: db.NewClaim, Logger: slog.New(slog.DiscardHandler)}).
		ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(snappy.Encode(nil, message))))
	if w.Code != http.StatusOK {
		return fmt.Sprint(w.Code, " ", w.Body)
	}
	message, err = snappy.Decode(nil, w.Body.Bytes())
	check(t, err)
	var response prompb.ReadResponse
	check(t, response.Unmarshal(message))
	var found []string
	for _, series := range response.Results[0].Timeseries {
		for _, sample := range series.Samples {
			found = append(found, fmt.Sprintf("%s=%v@%d", series.Labels[0].Value, sample.Value, sample.Timestamp))
		}
	}
	return strings.Join(found, " ")
}

func TestRowsOfRulesNeverPassForWrittenSamples(t *testing.T) {
	db, err := tsdb.Open(vfs.NewMem(), tsdb.Options{Manual: true})
	check(t, err)
	defer db.Close()
	named := func(name string) []tsdb.Label { return []tsdb.Label{{Name: []byte("__name__"), Value: []byte(name)}} }
	event, counter := (&downsample.Rule{Kind: downsample.KindEvent}).Fold(), (&downsample.Rule{Kind: downsample.KindCounter}).Fold()
	b := db.NewBatch()
	check(t, b.AddEvent(b.EventSeries(named("both"), event), 1, 100, nil))
	check(t, b.Add(b.Series(tsdb.Alias{}, named("both")), 60_000, 7))
	check(t, b.AddEvent(b.EventSeries(named("events"), event), 1, 3, nil))
	check(t, b.AddEvent(b.EventSeries(named("requests"), counter), 1, 5, nil))
	check(t, b.Commit())

	if got, want := readNames(t, db, ".+"), "both=7@60000 events=3@60000"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := readNames(t, db, "requests"); !strings.HasPrefix(got, "400 ") || !strings.Contains(got, "increase(requests[5m])") {
		t.Errorf("got %q for a folded counter", got)
	}
}
