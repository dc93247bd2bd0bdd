package grafana

import (
	"encoding/json"
	"testing"
	"time"
)

func TestStepChangesAtGrafanasWidths(t *testing.T) {
	for _, c := range []struct {
		span   time.Duration
		pixels int
		want   time.Duration
	}{
		{time.Hour, 1000, 15 * time.Second},
		{7 * day, 576, 20 * time.Minute},
		{7 * day, 577, 15 * time.Minute},
		{30 * day, 960, time.Hour},
		{30 * day, 961, 30 * time.Minute},
	} {
		if got := Step(c.span, c.pixels); got != c.want {
			t.Errorf("%v at %d pixels: step %v, want %v", c.span, c.pixels, got, c.want)
		}
	}
}

func TestDaysBeginAtLocalMidnight(t *testing.T) {
	var panel Panel
	if err := json.Unmarshal([]byte(`{"interval":"1d","targets":[{"expr":"${x:raw}[$__range]"}]}`), &panel); err != nil {
		t.Fatal(err)
	}
	from := time.Unix(100_000, 0)
	queries, err := panel.Queries(View{From: from, To: from.Add(day), Offset: 5*time.Hour + 30*time.Minute, Variables: map[string]string{"x": "y"}})
	want := `query_range?end=153000&query=y[86400s]&start=66600&step=86400`
	if err != nil || len(queries) != 1 || queries[0].Request.String() != want {
		t.Errorf("got %v, %v; want %s", queries, err, want)
	}
}

func TestQueriesAreFilledInAndAligned(t *testing.T) {
	var dashboard Panel
	model := `{"panels":[{"panels":[{"targets":[{"expr":"rate(x{job=\"$job\"}[$__rate_interval])"}]}]}]}`
	if err := json.Unmarshal([]byte(model), &dashboard); err != nil {
		t.Fatal(err)
	}
	view := View{From: time.Unix(2000, 0), To: time.Unix(2000, 0).Add(30 * day)}
	if _, err := dashboard.Queries(view); err == nil {
		t.Error("a variable without a value was accepted")
	}
	view.Variables = map[string]string{"job": "node"}
	queries, err := dashboard.Queries(view)
	want := `query_range?end=2593800&query=rate(x{job="node"}[30m15s])&start=1800&step=1800`
	if err != nil || len(queries) != 1 || queries[0].Request.String() != want {
		t.Errorf("got %v, %v; want %s", queries, err, want)
	}
}
