package events

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

func TestTwelvePageViews(t *testing.T) {
	views, err := os.ReadFile("testdata/pageviews.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	byURL := [3]answer{{"/1": 3, "/2": 2, "/3": 1}, {"/1": 2, "/2": 2}, {"/1": 2}}
	table := map[string][3]answer{
		`sum(count_over_time(pageviews[1h]))`:           {{"": 6}, {"": 4}, {"": 2}},
		`sum by (url) (count_over_time(pageviews[1h]))`: byURL,
		`unique_count(pageviews[1h], "userId")`:         {{"": 3}, {"": 3}, {"": 2}},
		`unique_count(pageviews[1h], "userId", "url")`:  byURL,
		`unique_count(pageviews[3h], "userId")`:         {{"": 3}, {"": 4}, {"": 4}},
	}
	for name, unique := range map[string][]string{"sketched": {"userId"}, "as a label": nil} {
		t.Run(name, func(t *testing.T) {
			rule := ingesttest.EventRule("pageviews", unique...)
			rule.ID = "eventId"
			s := newServer(t, rule)
			s.inHeadAndBlocks(func() {
				for range 2 {
					s.post("metric=pageviews", string(views), 204, "")
					for expr, answers := range table {
						for i, want := range answers {
							s.want(expr, time.Date(2015, 3, 24, 15+i, 0, 0, 0, time.UTC), want)
						}
					}
				}
			})
		})
	}
}

type edit struct {
	Timestamp     time.Time
	Channel, User string
	Delta         float64
}

type edits []edit

var (
	wikiStart = time.Date(2016, 6, 27, 0, 0, 0, 0, time.UTC)
	wikiEnd   = wikiStart.Add(24 * time.Hour)
)

// serveWikiEdits posts a day of Wikipedia's edits, and returns them as encoding/json reads them.
func serveWikiEdits(t *testing.T, exact bool) (s server, all edits) {
	file, err := os.ReadFile("../../../shared/data/wiki-edits.jsonl.gz")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skipf("the Wikipedia edits are missing: %v", err)
	}
	text, gzipErr := gzip.NewReader(bytes.NewReader(file))
	if err = errors.Join(err, gzipErr); err != nil {
		t.Fatal(err)
	}
	for decoder := json.NewDecoder(text); decoder.More(); {
		var e edit
		if err := decoder.Decode(&e); err != nil {
			t.Fatal(err)
		}
		all = append(all, e)
	}
	rule := ingesttest.EventRule("edits", "user", "page")
	rule.Exact = exact
	s = newServer(t, rule)
	s.post("metric=edits&value=delta", string(file), 204, "")
	return s, all
}

func (all edits) where(keep func(edit) bool) (kept edits) {
	for _, e := range all {
		if keep(e) {
			kept = append(kept, e)
		}
	}
	return kept
}

func (all edits) before(end time.Time, hours int) edits {
	start := end.Add(-time.Duration(hours) * time.Hour)
	return all.where(func(e edit) bool { return !e.Timestamp.Before(start) && e.Timestamp.Before(end) })
}

func (all edits) users() map[string]bool {
	users := map[string]bool{}
	for _, e := range all {
		users[e.User] = true
	}
	return users
}

// wantUsers allows a sketch one or 0.1% up to 7,000, and above that five
// standard errors, since each store hashes with a key of its own.
func (s server) wantUsers(expr string, at time.Time, want answer, exact bool) {
	s.t.Helper()
	got := s.query(expr, at)
	if len(got) != len(want) {
		s.t.Errorf("%s at %v: got %d groups, want %d", expr, at, len(got), len(want))
	}
	for group, users := range want {
		allowed := max(1, 0.001*users)
		if exact {
			allowed = 0
		} else if users > 7000 {
			allowed = 5 * 0.0081 * users
		}
		if math.Abs(got[group]-users) > allowed {
			s.t.Errorf("%s at %v: got %v users in %q, want %v", expr, at, got[group], group, users)
		}
	}
}

// wantWindow checks counts, sums and users, in all and by channel.
func (s server) wantWindow(all edits, end time.Time, hours int, exact bool) {
	s.t.Helper()
	within := all.before(end, hours)
	counts, sums, users, total := answer{}, answer{}, answer{}, answer{}
	for _, e := range within {
		counts[e.Channel]++
		sums[e.Channel] += e.Delta
	}
	for channel := range counts {
		users[channel] = float64(len(within.where(func(e edit) bool { return e.Channel == channel }).users()))
	}
	if len(within) > 0 {
		total[""] = float64(len(within.users()))
	}
	s.want(fmt.Sprintf(`sum by (channel) (count_over_time(edits[%dh]))`, hours), end, counts)
	s.want(fmt.Sprintf(`sum by (channel) (sum_over_time(edits[%dh]))`, hours), end, sums)
	s.wantUsers(fmt.Sprintf(`unique_count(edits[%dh], "user", "channel")`, hours), end, users, exact)
	s.wantUsers(fmt.Sprintf(`unique_count(edits[%dh], "user")`, hours), end, total, exact)
}

func TestWikiEditsByHourAndChannel(t *testing.T) {
	for _, exact := range []bool{false, true} {
		t.Run(fmt.Sprint("exact=", exact), func(t *testing.T) {
			s, all := serveWikiEdits(t, exact)
			s.inHeadAndBlocks(func() {
				s.want(`sum(count_over_time(edits[1d]))`, wikiEnd, answer{"": 24_433})
				s.want(`sum(sum_over_time(edits[1d]))`, wikiEnd, answer{"": 11_495_977})
				s.wantUsers(`unique_count(edits[1d], "page")`, wikiEnd, answer{"": 22_383}, exact)
				s.wantWindow(all, wikiEnd, 24, exact)
				for hour := range 24 {
					s.wantWindow(all, wikiStart.Add(time.Duration(hour+1)*time.Hour), 1, exact)
				}
			})
		})
	}
}

func (s server) wantOverlap(selectors string, at time.Time, a, b edits) {
	s.t.Helper()
	left, right, both := a.users(), b.users(), 0
	for user := range left {
		if right[user] {
			both++
		}
	}
	for operation, want := range map[string]int{"intersection": both, "union": len(left) + len(right) - both, "difference": len(left) - both} {
		s.want(fmt.Sprintf(`unique_%s(%s, "user")`, operation, selectors), at, answer{"": float64(want)})
	}
}

func TestWikiEditsOverlapExactly(t *testing.T) {
	s, all := serveWikiEdits(t, true)
	channel := func(name string) edits { return all.where(func(e edit) bool { return e.Channel == name }) }
	s.inHeadAndBlocks(func() {
		s.wantOverlap(`edits{channel="#en.wikipedia"}[1d], edits{channel="#de.wikipedia"}[1d]`, wikiEnd, channel("#en.wikipedia"), channel("#de.wikipedia"))
		s.wantOverlap(`edits[12h], edits[12h] offset 12h`, wikiEnd, all.before(wikiEnd, 12), all.before(wikiEnd.Add(-12*time.Hour), 12))
		for hour := 2; hour <= 21; hour++ {
			end := wikiStart.Add(time.Duration(hour) * time.Hour)
			s.wantOverlap(`edits[1h], edits[1h] offset 1h`, end, all.before(end, 1), all.before(end.Add(-time.Hour), 1))
		}
	})
}
