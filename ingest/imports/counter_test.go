package imports

import (
	"fmt"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const minute = 60_000

func counterStore(t *testing.T) *ingesttest.Store {
	rule := ingesttest.EventRule("requests", "user")
	rule.Kind = downsample.KindCounter
	return ingesttest.Open(t, rule)
}

// readings returns a user's counter as text, a minute apart from so many minutes ago.
func readings(user string, ago int64, values ...float64) *strings.Reader {
	var text strings.Builder
	for i, v := range values {
		fmt.Fprintf(&text, "requests{user=%q} %v %d\n", user, v, ingesttest.Now-(ago-int64(i))*minute)
	}
	return strings.NewReader(text.String())
}

func sendLive(t *testing.T, s *ingesttest.Store, user string, ago int64, values ...float64) {
	t.Helper()
	w := s.NewWriter(ingest.RemoteWrite2)
	var ls ingest.Labels
	ls.AddMetricName([]byte("requests"))
	ls.Add([]byte("user"), []byte(user))
	w.BeginStored(ls)
	for i, v := range values {
		_ = w.Add(0, ingesttest.Now-(ago-int64(i))*minute, v) // the result tells
	}
	if result, err := w.Commit(); err != nil || result.Refused > 0 {
		t.Fatal(result, err)
	}
}

func expectRise(t *testing.T, s *ingesttest.Store, want float64) {
	t.Helper()
	var got float64
	err := s.DB.Rollups(t.Context(), 0, ingesttest.Now, downsample.Hour, nil, func(_ labels.Labels, _ *downsample.Fold, rows []tsdb.Row) error {
		for _, row := range rows {
			got += row.Sum
		}
		return nil
	})
	if err != nil || got != want {
		t.Errorf("the counters rose by %v, %v; want %v", got, err, want)
	}
}

func TestHistoryOfOtherCountersDoesNotClashWithLiveOnes(t *testing.T) {
	s := counterStore(t)
	imp, err := New(Into(s.DB, s.Ingester)).Begin(t.Context(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer imp.Close()
	if _, err := imp.Add(t.Context(), "f", readings("past", 500, 1, 1, 4)); err != nil {
		t.Fatal(err)
	}
	sendLive(t, s, "present", 5, 7, 7, 9)
	if _, err := imp.Commit(t.Context()); err != nil {
		t.Fatal(err)
	}
	expectRise(t, s, 3+2)
}

func TestLiveCountersGoOnFromTheNewerOfTheirOwnAndAReplacingReading(t *testing.T) {
	s := counterStore(t)
	replace := func(ago int64, values ...float64) {
		t.Helper()
		if err := importFile(t.Context(), s, Options{ImportOptions: tsdb.ImportOptions{Replace: true}}, readings("a", ago, values...)); err != nil {
			t.Fatal(err)
		}
	}
	sendLive(t, s, "a", 30, 100, 110)
	replace(30, 100, 110, 150, 200)
	sendLive(t, s, "a", 26, 205)
	expectRise(t, s, 105)
	replace(30, 100, 110, 150)
	sendLive(t, s, "a", 25, 206)
	expectRise(t, s, 106)
}
