package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/axiomhq/hyperloglog"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/prompb"
)

type rollupDocument struct {
	Series []struct {
		Labels map[string]string
		Rows   []struct {
			Start    time.Time
			Count    float64
			Sketches map[string]struct {
				HLL, Hashes []byte
				Estimate    string
			}
		}
	}
	Truncated bool
}

func (s *instance) exportRollups(parameters ...string) response {
	s.t.Helper()
	return s.send(http.MethodGet, "/v1/rollups?"+form(parameters...), nil)
}

func (s *instance) mergeRollups(document string, headers ...string) response {
	s.t.Helper()
	return s.send(http.MethodPost, "/v1/rollups", []byte(document), headers...)
}

func (r response) rollups() (document rollupDocument) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.expect(http.StatusOK).body), &document); err != nil {
		r.t.Fatalf("%s: %v in %.500s", r.request, err, r.body)
	}
	return document
}

// expectRollupRows checks each row of page views, spelled as "URL START VIEWS/USERS".
func (r response) expectRollupRows(want ...string) response {
	r.t.Helper()
	var got []string
	for _, series := range r.rollups().Series {
		for _, row := range series.Rows {
			got = append(got, fmt.Sprintf("%s %s %v/%s", series.Labels["url"], row.Start.Format("15:04"), row.Count, row.Sketches["userId"].Estimate))
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("%s:\n got %q\nwant %q", r.request, got, want)
	}
	return r
}

const sketchedPageViews = "rollups: [{match: pageviews, kind: event, id: eventId, unique: [userId]}]\n"

func TestPageViewsMakeSixHourlyRows(t *testing.T) {
	s := start(t, sketchedPageViews)
	s.write(pageViews(t)...)
	s.inEveryState(func() {
		s.exportRollups("match[]", "pageviews").
			expectRollupRows("/1 14:00 3/3", "/1 15:00 2/2", "/1 16:00 2/2", "/2 14:00 2/2", "/2 15:00 2/2", "/3 14:00 1/1").
			expect(http.StatusOK, `"fold":{"kind":"event","granularity":"60s","unique":["userId"],"drop":["eventId"]}`, `"truncated":false`,
				`{"start":"2015-03-24T14:00:00Z","end":"2015-03-24T15:00:00Z","count":3,"sum":3,"min":1,"max":1,"sketches":`)
	})
}

func TestPageViewsMakeThreeRowsWithNoLabelsKept(t *testing.T) {
	s := start(t, "rollups: [{match: pageviews, kind: event, id: eventId, unique: [userId], keep: []}]")
	s.send(http.MethodPost, "/api/v1/events?metric=pageviews", must(os.ReadFile("testdata/pageviews.jsonl")))
	s.inEveryState(func() {
		s.exportRollups().expectRollupRows(" 14:00 6/3", " 15:00 4/3", " 16:00 2/2").expect(http.StatusOK, `"keep":[]`)
		s.exportRollups("resolution", "day").expectRollupRows(" 00:00 12/4")
	})
}

func TestRollupsAreChosenByParameters(t *testing.T) {
	s := start(t, sketchedPageViews)
	s.exportRollups().expectRollupRows()
	s.write(pageViews(t)...)
	s.exportRollups("start", "2015-03-24T15:00:00Z", "end", "2015-03-24T16:00:00Z").expectRollupRows("/1 15:00 2/2", "/2 15:00 2/2")
	s.exportRollups("match[]", `{url="/3"}`, "match[]", `{url=~"/[23]"}`).expectRollupRows("/3 14:00 1/1", "/2 14:00 2/2", "/2 15:00 2/2")
	for limit := 1; limit <= 7; limit++ {
		document, rows := s.exportRollups("limit", strconv.Itoa(limit)).rollups(), 0
		for _, series := range document.Series {
			rows += len(series.Rows)
		}
		if rows != min(limit, 6) || document.Truncated != (limit < 6) {
			t.Errorf("limit %d: %d rows, truncated %v", limit, rows, document.Truncated)
		}
	}
	s.exportRollups("resolution", "week").expect(http.StatusBadRequest, "resolution", "fine")
	s.exportRollups("match[]", `pageviews{userId="u1"}`).expect(http.StatusBadRequest, "userId")
	s.exportRollups("start", "2", "end", "1").expect(http.StatusBadRequest, "end")
}

func TestPlainSeriesHaveRowsToo(t *testing.T) {
	s := start(t, "")
	s.write(series(samples(longAgo.Add(time.Second), 80, math.Inf(1), 30), "__name__", "load"))
	s.inEveryState(func() {
		s.exportRollups().expect(http.StatusOK, `{"labels":{"__name__":"load"},"rows":[`, `"count":3,"sum":"Infinity","min":30,"max":"Infinity","first":80,"last":30,`)
		s.exportRollups("resolution", "fine").expectRollupRows()
	})
	s.mergeRollups(s.exportRollups().body).expect(http.StatusBadRequest, "series[0]", "plain series")
}

// crowd returns a visit by each user from first up to last, within the given hour after longAgo.
func crowd(hour, first, last int) []prompb.TimeSeries {
	var entries []prompb.TimeSeries
	for user := first; user < last; user++ {
		when := longAgo.Add(time.Duration(hour)*time.Hour + time.Duration(user%3600)*time.Second)
		entries = append(entries, series(samples(when, float64(user%7)), "__name__", "visits", "site", "a", "user", strconv.Itoa(user)))
	}
	return entries
}

func TestTheLibraryCountsExportedSketchesAsQueriesDo(t *testing.T) {
	s, sizes := start(t, "rollups: [{match: visits, kind: event, unique: [user]}]"), []int{1, 300, 7000, 7800, 20_000, 9000, 9000}
	for hour, size := range sizes {
		s.write(crowd(hour, 100*hour, 100*hour+size)...)
	}
	s.inEveryState(func() {
		var counts []string
		all := hyperloglog.New14()
		for _, row := range s.exportRollups().rollups().Series[0].Rows {
			var sketch hyperloglog.Sketch
			if err := errors.Join(sketch.UnmarshalBinary(row.Sketches["user"].HLL), all.Merge(&sketch)); err != nil {
				t.Fatal(err)
			}
			counts = append(counts, fmt.Sprint(sketch.Estimate()))
		}
		s.expectTable(`unique_count(visits[1h], "user")`, hoursAfter(longAgo, len(sizes)), table{"{}": strings.Join(counts, " ")})
		s.expectTable(`unique_count(visits[1d], "user")`, at(longAgo.Add(24*time.Hour)), table{"{}": fmt.Sprint(all.Estimate())})
	})
	if r := s.send(http.MethodGet, "/v1/rollups", nil, "Accept-Encoding", "gzip"); r.header.Get("Content-Encoding") != "gzip" {
		t.Errorf("a long answer came with the headers %v", r.header)
	}
}

func TestTwoStoresMergeToTheCountsOfOne(t *testing.T) {
	skipIfShort(t)
	for _, c := range []struct {
		resolution string
		exact      bool
		step       time.Duration
	}{{"hour", false, time.Hour}, {"fine", false, 20 * time.Minute}, {"hour", true, time.Hour}, {"fine", true, 20 * time.Minute}} {
		t.Run(fmt.Sprint(c.resolution, " exact ", c.exact), func(t *testing.T) {
			configuration := keySetting(t, "one secret for all three") + fmt.Sprintf("rollups: [{match: visits, kind: event, unique: [user, __value__], exact: %v}]", c.exact)
			east, west, whole := start(t, configuration), start(t, configuration), start(t, configuration)
			for store, visits := range map[*instance][]prompb.TimeSeries{
				east: slices.Concat(crowd(0, 0, 9000), crowd(1, 0, 50)),
				west: slices.Concat(crowd(0, 6000, 11_000), crowd(1, 20, 90), crowd(2, 0, 5)),
			} {
				store.write(visits...)
				whole.write(visits...)
			}
			document := east.exportRollups("resolution", c.resolution).expect(http.StatusOK).body
			west.mergeRollups(document, "Idempotency-Key", "east").expect(http.StatusOK, `"duplicates":0`)
			west.inEveryState(func() {
				west.mergeRollups(document, "Idempotency-Key", "east").expect(http.StatusOK, `"merged":0`)
				steps := grid{longAgo.Add(c.step), c.step, int(3 * time.Hour / c.step)}
				for _, query := range []string{
					`unique_count(visits[W], "user", "site")`, `unique_count(visits[3h], "user")`, `unique_count(visits[W], "__value__")`,
					`sum(count_over_time(visits[W]))`, `sum(sum_over_time(visits[W]))`, `max(max_over_time(visits[W]))`, `count_over_time(visits[W])`,
				} {
					query = strings.ReplaceAll(query, "W", model.Duration(c.step).String())
					want, _, _ := strings.Cut(whole.queryRange(query, steps).expect(http.StatusOK, `"values"`).body, "]}]}")
					west.queryRange(query, steps).expect(http.StatusOK, want+"]}]}")
				}
			})
		})
	}
}

func TestTheRisesOfCountersMerge(t *testing.T) {
	key := keySetting(t, "one secret for both stores")
	source, s := start(t, key+"rollups: [{match: requests_total, kind: counter, unique: [user], exact: true}]"), start(t, key)
	for user, values := range map[string][]float64{"ann": {1, 4, 2}, "bob": {5, 6, 6}, "idle": {9, 9, 9}} {
		source.write(series(samples(longAgo.Add(time.Minute), values...), "__name__", "requests_total", "user", user))
	}
	exported := source.exportRollups()
	if hashes := exported.rollups().Series[0].Rows[0].Sketches["user"].Hashes; len(hashes) != 2*8 {
		t.Errorf("two users have the hashes %x", hashes)
	}
	s.mergeRollups(exported.body).expect(http.StatusOK, `{"merged":1,"duplicates":0,"refused":0}`)
	s.inEveryState(func() {
		s.expectTable(`increase(requests_total[1h])`, hoursAfter(longAgo, 1), table{"{}": "6"})
		s.expectTable(`unique_count(requests_total[1h], "user")`, hoursAfter(longAgo, 1), table{"{}": "2"})
	})
}

func TestADocumentWithAMistakeMergesNothing(t *testing.T) {
	key := keySetting(t, "one secret for both stores")
	source, s := start(t, key+sketchedPageViews), start(t, key)
	source.write(pageViews(t)...)
	good := source.exportRollups().body
	// inLast spoils the last match, so that good rows come before it.
	inLast := func(pattern, replacement string) string {
		found := regexp.MustCompile(pattern).FindAllStringIndex(good, -1)
		last := found[len(found)-1]
		return good[:last[0]] + replacement + good[last[1]:]
	}
	for document, cause := range map[string]string{
		"":                 "got nothing",
		good[:len(good)/2]: "unexpected EOF",
		good + good:        "there is more",
		source.exportRollups("resolution", "day").body:                        "resolution=hour",
		inLast(`"keyId":"[^"]*",`, ""):                                        "sketch_key_file",
		inLast(`"hll":"[^"]*"`, `"hll":"AAAAAAAAAAAA"`):                       `series[2]: rows[0]: sketch of \"userId\": hll is malformed`,
		inLast(`"hll":"[^"]*"`, `"hll":"?"`):                                  "bytes field hll",
		inLast(`"sketches":\{"userId"`, `"sketches":{"u"`):                    "not in the fold's unique",
		inLast(`,"sketches":.*?\}\}`, ""):                                     "needs a sketch",
		inLast(`"count":1`, `"count":-1`):                                     "count is -1",
		inLast(`"count":1`, `"cuont":1`):                                      "cuont",
		inLast(`"min":1`, `"min":2`):                                          "min is greater",
		inLast(`T14:00:00Z`, `T14:07:00Z`):                                    "must divide",
		inLast(`"start":"[^"]*T15:00:00Z"`, `"start":"2015-03-24T15:30:00Z"`): "equally wide",
		inLast(`"kind":"event"`, `"kind":"latest"`):                           "kind",
		inLast(`"kind":"event"`, `"kind":"event","exact":true`):               "hashes is missing",
		inLast(`"url":`, `"userId":"ann","url":`):                             "does not keep",
	} {
		s.mergeRollups(document).expect(http.StatusBadRequest, cause)
	}
	start(t, "").mergeRollups(good).expect(http.StatusBadRequest, "keyId", "share a sketch_key_file")
	s.mergeRollups(good, "Content-Encoding", "br").expect(http.StatusUnsupportedMediaType)
	s.mergeRollups(strings.Repeat(" ", 32<<20+1)).expect(http.StatusRequestEntityTooLarge, "32 MiB")
	s.exportRollups().expectRollupRows()

	// A row that only the store can fault hurts only itself.
	s.mergeRollups(inLast(`"url":`, `"__where__":`)).expect(http.StatusBadRequest, "refused 1 and stored 5", "reserved")
	s.exportRollups().expectRollupRows("/1 14:00 3/3", "/1 15:00 2/2", "/1 16:00 2/2", "/2 14:00 2/2", "/2 15:00 2/2")
}
