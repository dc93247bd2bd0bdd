package server

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/prometheus/prompb"
)

// senders are the ways to write that must store the same.
var senders = map[string]func(*instance, ...prompb.TimeSeries){"remote write": (*instance).write, "put lines": (*instance).put}

func pageViews(t *testing.T) []prompb.TimeSeries {
	t.Helper()
	var entries []prompb.TimeSeries
	for line := range bytes.Lines(must(os.ReadFile("testdata/pageviews.jsonl"))) {
		var view struct {
			Timestamp            time.Time
			EventID, UserID, URL string
		}
		if err := json.Unmarshal(line, &view); err != nil {
			t.Fatal(err)
		}
		entries = append(entries, series(samples(view.Timestamp, 1), "__name__", "pageviews", "eventId", view.EventID, "url", view.URL, "userId", view.UserID))
	}
	return entries
}

func TestPageViewsAreCountedExactly(t *testing.T) {
	skipIfShort(t)
	hours := hoursAfter(time.Date(2015, 3, 24, 14, 0, 0, 0, time.UTC), 3)
	byURL := table{`{url="/1"}`: "3 2 2", `{url="/2"}`: "2 2 _", `{url="/3"}`: "1 _ _"}
	for name, c := range map[string]struct {
		rule, labels, rows string
	}{
		"sketched users":  {"unique: [userId], drop: [eventId]", `["__name__","url"]`, "3 2 1"},
		"users as labels": {"drop: [eventId]", `["__name__","url","userId"]`, "6 4 2"},
		"no labels kept":  {"unique: [userId], keep: []", `["__name__"]`, "1 1 1"},
		"no rule":         {"", `["__name__","eventId","url","userId"]`, "6 4 2"},
	} {
		for protocol, send := range senders {
			t.Run(name+" by "+protocol, func(t *testing.T) {
				configuration, hours := "rollups: [{match: pageviews, kind: event, "+c.rule+"}]", hours
				if c.rule == "" {
					// A plain sample on the hour belongs to the hour before, as in Prometheus.
					configuration, hours.start = "", hours.start.Add(-time.Millisecond)
				}
				s := start(t, configuration)
				send(s, pageViews(t)...)
				s.inEveryState(func() {
					s.get("labels").expectData(c.labels)
					s.expectTable(`count(count_over_time(pageviews[1h]))`, hours, table{"{}": c.rows})
					s.expectTable(`sum(count_over_time(pageviews[1h]))`, hours, table{"{}": "6 4 2"})
					s.expectTable(`unique_count(pageviews[1h], "userId")`, hours, table{"{}": "3 3 2"})
					s.expectTable(`unique_count(pageviews[3h], "userId")`, hours, table{"{}": "3 4 4"})
					if c.labels != `["__name__"]` {
						s.expectTable(`sum by (url) (count_over_time(pageviews[1h]))`, hours, byURL)
						s.expectTable(`unique_count(pageviews[1h], "userId", "url")`, hours, byURL)
					}
				})
			})
		}
	}
}

func TestAMatcherOnAFoldedLabelIsAnError(t *testing.T) {
	s := start(t, "rollups: [{match: pageviews, kind: event, unique: [userId], drop: [eventId]}]")
	s.write(pageViews(t)...)
	s.inEveryState(func() {
		s.post("query", "query", `count_over_time(pageviews{userId="u1"}[1h])`, "time", "2015-03-24T15:00:00Z").expect(http.StatusBadRequest, "userId")
	})
}

func TestDistinctValuesAreCounted(t *testing.T) {
	for i, configuration := range []string{"", "rollups: [{match: ware_hits, kind: event, unique: [__value__]}]"} {
		t.Run(strconv.Itoa(i)+" rules", func(t *testing.T) {
			s := start(t, configuration)
			s.put(series(samples(longAgo.Add(time.Second), 1, 2, 3, 1, 2, 3, 4, 5, 6), "__name__", "ware_hits", "ware_id", "7"))
			s.inEveryState(func() {
				s.expectTable(`count_over_time(ware_hits[1h])`, hoursAfter(longAgo, 1), table{`{ware_id="7"}`: "9"})
				s.expectTable(`unique_count(ware_hits[1h], "__value__", "ware_id")`, hoursAfter(longAgo, 1), table{`{ware_id="7"}`: "6"})
			})
		})
	}
}

func TestEventsAtOneTimeAddUp(t *testing.T) {
	s := start(t, "rollups: [{match: stock, kind: event}]")
	s.write(series(samples(longAgo, 3), "__name__", "stock"))
	s.write(series(samples(longAgo, -1), "__name__", "stock"))
	s.inEveryState(func() {
		s.expectTable(`sum_over_time(stock[1h])`, hoursAfter(longAgo, 1), table{"{}": "2"})
		s.expectTable(`count_over_time(stock[1h])`, hoursAfter(longAgo, 1), table{"{}": "2"})
	})
}
