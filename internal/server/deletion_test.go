package server

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func (s *instance) adminDelete(request string) response {
	s.t.Helper()
	return s.send(http.MethodPost, "/v1/admin/delete", []byte(request), bearer(s.token())...)
}

func (s *instance) deleteSeries(method string, parameters ...string) response {
	s.t.Helper()
	return s.send(method, "/api/v1/admin/tsdb/delete_series?"+form(parameters...), nil, bearer(s.token())...)
}

func TestADeletedSeriesLeavesRollupsAndLabelLists(t *testing.T) {
	for _, rolled := range []bool{false, true} {
		s := start(t, "")
		for _, host := range []string{"gone", "kept"} {
			s.write(series(scrapes(longAgo, 2*time.Hour, time.Minute, fixed(1)), "__name__", "load", "host", host, host, "1"))
		}
		if rolled {
			s.roll()
		}
		const report = `{"series":1,"samples":"120","examples":["{__name__=\"load\", gone=\"1\", host=\"gone\"}"],"notes":[]}`
		s.adminDelete(`{"match":["load{host=\"gone\"}"],"dryRun":true}`).expect(http.StatusOK, report)
		s.get("label/host/values").expectData(`["gone","kept"]`)
		s.adminDelete(`{"match":["load{host=\"gone\"}","{gone=\"1\"}"]}`).expect(http.StatusOK, report)
		s.inEveryState(func() {
			s.expectTable("sum by (host) (count_over_time(load[1h]))", hoursAfter(longAgo, 2), table{`{host="kept"}`: "60 60"})
			s.get("label/host/values").expectData(`["kept"]`)
			s.get("labels").expectData(`["__name__","host","kept"]`)
			if got := s.exportRollups().rollups().Series; len(got) != 1 {
				t.Errorf("the rollups are %v", got)
			}
		})
	}
}

func TestADeletedPeriodCanBeWrittenAgain(t *testing.T) {
	s, first, last := start(t, ""), longAgo.Add(time.Second), longAgo.Add(3*time.Second)
	for _, name := range []string{"ours", "post", "put"} {
		s.write(series(samples(longAgo, 1, 2, 4, 8, 16), "__name__", name, "by", name))
	}
	// Our end is left out, and Prometheus's is not.
	s.adminDelete(fmt.Sprintf(`{"match":["ours"],"start":%q,"end":%q}`, first.Format(time.RFC3339), last.Format(time.RFC3339))).expect(http.StatusOK, `"samples":"2"`)
	s.deleteSeries(http.MethodPost, "match[]", "post", "start", seconds(first), "end", seconds(last)).expect(http.StatusNoContent)
	s.deleteSeries(http.MethodPut, "match[]", "put", "start", seconds(last)).expect(http.StatusNoContent)
	s.write(series(samples(first, 100), "__name__", "post", "by", "post"))
	check := func() {
		s.expectTable(`sum_over_time({by!=""}[2h])`, hoursAfter(longAgo, 1), table{`{by="ours"}`: "25", `{by="post"}`: "117", `{by="put"}`: "7"})
	}
	check()
	for _, method := range []string{http.MethodPost, http.MethodPut} {
		s.send(method, "/api/v1/admin/tsdb/clean_tombstones", nil, bearer(s.token())...).expect(http.StatusNoContent)
	}
	s.inEveryState(check)
}

func TestADeletionTakesJSONAFormOrParameters(t *testing.T) {
	s := start(t, "")
	s.write(series(samples(longAgo, 1, 2, 4), "__name__", "load"))
	from := longAgo.Add(time.Second)
	parameters := form("match[]", "load", "start", seconds(from))
	for query, body := range map[string]string{
		"":                           parameters + "&dryRun=true",
		"dry_run=1":                  parameters,
		"dry_run=true":               fmt.Sprintf(`{"match":["load"],"start":%q}`, from.Format(time.RFC3339)),
		parameters + "&dry_run=true": "",
	} {
		s.send(http.MethodPost, "/v1/admin/delete?"+query, []byte(body), bearer(s.token())...).expect(http.StatusOK, `"samples":"2"`)
	}
	s.adminDelete(parameters).expect(http.StatusOK, `"samples":"2"`)
	s.expectTable("sum_over_time(load[2h])", hoursAfter(longAgo, 1), table{"{}": "1"})
}

func TestCompactionHeedsExpireInItsBody(t *testing.T) {
	s := start(t, "")
	for _, body := range []string{"expire=now", `{"expire":"now"}`} {
		s.send(http.MethodPost, "/v1/admin/compact", []byte(body)).expect(http.StatusUnauthorized)
		s.send(http.MethodPost, "/v1/admin/compact", []byte(body), bearer(s.token())...).expect(http.StatusOK)
	}
}

func TestDeletedEventsLeaveTheirSketches(t *testing.T) {
	s := start(t, sketchedPageViews)
	s.write(pageViews(t)...)
	s.adminDelete(`{"match":["pageviews"],"start":"2015-03-24T14:00:00Z","end":"2015-03-24T15:00:00Z"}`).expect(http.StatusOK, `"series":3,"samples":"6"`)
	s.inEveryState(func() {
		s.exportRollups().expectRollupRows("/1 15:00 2/2", "/1 16:00 2/2", "/2 15:00 2/2")
		s.get("label/url/values").expectData(`["/1","/2"]`)
	})
}

func TestADeletionThatIsInDoubtDeletesNothing(t *testing.T) {
	s := start(t, sketchedPageViews+"replicas: {label: replica}")
	s.write(pageViews(t)...)
	for _, path := range []string{"/v1/admin/delete", "/api/v1/admin/tsdb/delete_series?match[]=pageviews", "/api/v1/admin/tsdb/clean_tombstones"} {
		s.send(http.MethodPost, path, []byte(`{"match":["pageviews"]}`)).expect(http.StatusUnauthorized, "admin.token")
	}
	for request, cause := range map[string]string{
		`{}`:                                       "at least one",
		`{"match":["{}"]}`:                         "non-empty",
		`{"match":["pageviews","rate("]}`:          "parse error",
		`{"match":["pageviews{userId=\"u1\"}"]}`:   "userId",
		`{"match":["pageviews{replica=\"a\"}"]}`:   "replica",
		`{"match":"pageviews"}`:                    "want {match: [string], start: ",
		`match[]=pageviews&end=`:                   "empty",
		`match[]=pageviews&dryrun=true`:            "dryrun",
		`{"match":["pageviews"],"dry-run":true}`:   "dry-run",
		`{"match":["pageviews"],"end":"tomorrow"}`: "tomorrow",
		`{"match":["pageviews"],"start":"2016-01-01T00:00:00Z","end":"2015-01-01T00:00:00Z"}`: "before start",
	} {
		s.adminDelete(request).expect(http.StatusBadRequest, cause)
	}
	for parameters, cause := range map[string]string{"dry-run=true": "dry-run", "dry_run": "empty", "start=1;dry_run=true": "semicolon", "end=1": "twice"} {
		s.send(http.MethodPost, "/v1/admin/delete?"+parameters, []byte(`{"match":["pageviews"],"end":"2016-01-01T00:00:00Z"}`), bearer(s.token())...).expect(http.StatusBadRequest, cause)
	}
	s.deleteSeries(http.MethodPost).expect(http.StatusBadRequest, "match[]")
	s.deleteSeries(http.MethodPost, "match[]", "pageviews", "end", "soon").expect(http.StatusBadRequest, "soon")
	s.deleteSeries(http.MethodPost, "match[]", "pageviews", "dry_run", "true").expect(http.StatusBadRequest, "dry_run")
	s.deleteSeries(http.MethodGet, "match[]", "pageviews").expect(http.StatusMethodNotAllowed)
	s.exportRollups("resolution", "day").expectRollupRows("/1 00:00 7/4", "/2 00:00 4/4", "/3 00:00 1/1")
}

func TestAReplacementTellsOfTheWholeHoursThatItTakes(t *testing.T) {
	s, hour := start(t, ""), longAgo.Add(time.Hour)
	s.write(series(scrapes(longAgo, 3*time.Hour, time.Minute, fixed(1)), "__name__", "g"))
	s.send(http.MethodPost, "/api/v1/events?metric=e", fmt.Appendf(nil, `{"timestamp": %d}`, hour.Unix())).expect(http.StatusNoContent)
	s.roll()
	replace := func(query, format string, from time.Time) {
		s.send(http.MethodPost, "/v1/imports?replace=true"+query, fmt.Appendf(nil, format, hour.Add(5*time.Minute).UnixMilli()), "Authorization", "Bearer "+s.token()).
			expect(http.StatusOK, `"start":"`+from.Format(time.RFC3339Nano)+`","end":"`+from.Add(time.Hour).Format(time.RFC3339Nano))
	}
	replace("", "g 7 %d\n", hour.Add(time.Millisecond))
	replace("&metric=e", `{"timestamp": %d}`, hour)
	s.expectTable("sum_over_time(g[1h])", hoursAfter(longAgo, 3), table{"{}": "60 7 60"})
}
