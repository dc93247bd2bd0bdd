package server

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func (s *instance) dryRun(request string) response {
	s.t.Helper()
	return s.send(http.MethodPost, "/v1/admin/dry-run", []byte(request))
}

func TestADryRunForetellsWhatARuleMakes(t *testing.T) {
	const request = `{"rules":[{"match":"pageviews{userId=\"u1\"}","keep":[]},{"match":"pageviews","unique":["userId"],"drop":["eventId"]}]}`
	s := start(t, "")
	s.write(pageViews(t)...)
	s.inEveryState(func() {
		s.dryRun(`{"rules":[{"match":"pageviews","unique":["userId","usreId"],"drop":["eventId"]},{"match":"{url=\"/3\"}"}]}`).expect(http.StatusOK,
			`"rules":[{"seriesNow":12,"seriesAfter":3,"shadowed":0,"alreadyFolded":0,"labels":[{"name":"eventId","fate":"dropped","values":12},`+
				`{"name":"userId","fate":"sketched","values":4},{"name":"url","fate":"kept","values":3},{"name":"usreId","fate":"sketched","values":0}]},`+
				`{"seriesNow":0,"seriesAfter":0,"shadowed":1,"alreadyFolded":0,"labels":[]}]`)
	})
	s.mustReload(sketchedPageViews)
	s.write(pageViews(t)...)
	// A matcher on a label that is folded by now would be an error in a query.
	s.dryRun(request).expect(http.StatusOK, `"series":15`, `"seriesAfter":1,`, `"alreadyFolded":3`)

	s.dryRun(`{"rules":[{"match":"rate("}]}`).expect(http.StatusBadRequest, "parse error")
	s.dryRun(`{"ruels":[]}`).expect(http.StatusBadRequest, "ruels")
}

func TestADryRunForetellsWhatRetentionDrops(t *testing.T) {
	const request = `{"retentions":[{"match":"{env=\"dev\"}","raw":"86400s","rollups":"172800s"},{"raw":"86400s"}]}`
	s := start(t, "")
	for _, env := range []string{"dev", "prod"} {
		s.write(series(scrapes(longAgo, 2*time.Hour, time.Minute, fixed(1)), "__name__", "ended", "env", env))
		s.write(series(samples(time.Now(), 1), "__name__", "recent", "env", env))
	}
	const none = `{"series":0}`
	twoHours := fmt.Sprintf(`{"series":1,"from":%q,"through":%q}`, longAgo.Format(time.RFC3339), longAgo.Add(2*time.Hour).Format(time.RFC3339))
	expect := func(raw string) {
		t.Helper()
		s.dryRun(request).expect(http.StatusOK, fmt.Sprintf(
			`"retentions":[{"series":2,"raw":%s,"rollups":%s,"vanishing":1},{"series":2,"raw":%s,"rollups":%s,"vanishing":0}]`, raw, twoHours, raw, none))
	}
	s.inEveryState(func() { expect(twoHours) })
	s.roll()
	expect(none)

	s.mustReload(`retention: {raw: 1d, overrides: [{match: '{env="dev"}', rollups: 2d}]}`)
	s.send(http.MethodPost, "/v1/admin/compact?expire=now", nil, "Authorization", "Bearer "+s.token()).expect(http.StatusOK)
	s.dryRun(request).expect(http.StatusOK, `"series":3,`, `{"series":1,"raw":`+none+`,"rollups":`+none+`,"vanishing":0}`)
}
