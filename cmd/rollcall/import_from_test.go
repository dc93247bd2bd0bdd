package main

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/value"
)

// Here the source is another Rollcall. The tests with a real Prometheus are in the bench module.

func TestCopyTakesEachSelectedSampleOnce(t *testing.T) {
	source, s := newStore(t), newStore(t)
	const hour = day / 24
	source.write("m", "a", 6*hour-1, 1, math.Copysign(0, -1), 3, math.Float64frombits(value.StaleNaN))
	source.write("m", "b", 900*day, 4)
	source.write("hits", "a", 6*hour-1, 1, 1, 1)
	source.write("hits", "b", 1000, 1)
	source.write("unwanted", "b", 1000, 1)
	source.writeHistogram()
	s.configure("rollups: [{match: hits, kind: event, unique: [host]}]")

	copyAll := "import --from " + source.url + ` m hits {host="a"}`
	s.expect(copyAll+" --start 1 --end 21600.001", source.url+": 6 samples.\nCounts match: 3 samples in 2 metrics on both sides.\n", "not compared: hits (3)")
	stdout, _, err := s.run(copyAll + " --start 1")
	check(t, err)
	expectText(t, stdout, "Going on after 1970-01-01T06:00:00Z", ": 4 samples.\nCounts match: 5 samples in 2 metrics")
	for _, expr := range []string{"m[10y]", "latency[10y]", "sum(m offset 899d17h59m)", "sum(sum_over_time(hits[10y]))"} {
		s.expectInstant(expr, 900*day/1000, source.instant(expr, 900*day/1000))
	}
	s.expectInstant("unwanted[1h]", 1, "")

	// The count does not rest on the receipts.
	source.write("m", "late", 2000, 1)
	s.expectFailure(copyAll, "missing in Rollcall: m (1)")
	s.write("m", "other", 3000, 1)
	_, stderr, err := s.run(copyAll + " --restart")
	check(t, err)
	expectText(t, stderr, "the source has not, as from another sender: m (1)")

	s.expectFailure(copyAll+" "+s.replaceFlags(), "would be lost")
	stdout, _, err = s.run("import m --from " + source.url + " " + s.replaceFlags())
	check(t, err)
	expectText(t, stdout, "Replaced m from 1970-01-01T00:00:02Z", "Counts match: 5 samples in 1 metric")
}

func TestCopyIntoHoursThatExpireComparesWholeHours(t *testing.T) {
	source, s := newStore(t), newStore(t)
	const hour = day / 24
	source.write("m", "a", hour-1, 1, 2, 3, 4)
	s.configure("retention: {raw: 30d}")
	for _, again := range []string{"", " --restart"} {
		stdout, stderr, err := s.run("import --end 5000 --from " + source.url + again)
		check(t, err)
		if expectText(t, stdout, "Counts match"); again != "" {
			expectText(t, stderr, "2 samples at the ends of the period are not compared")
		}
		s.post("/v1/admin/compact?expire=now", nil)
		s.expectInstant("sum(sum_over_time(m[2h]))", 7200, "10")
	}
}

func TestCountersRiseAcrossTheWindowsOfACopy(t *testing.T) {
	source := newImportStore(t)
	var text strings.Builder
	for minute := 30; minute < 150; minute++ {
		fmt.Fprintf(&text, "put c %d %d job=j user=old\n", minute*60, 1000+minute)
		if minute > 61 { // Only the window before shows that this one was born at zero.
			fmt.Fprintf(&text, "put c %d 7 job=j user=new\n", minute*60)
		}
	}
	source.expect("import "+writeFile(t, "c", text.String()), "c: 208 samples.\n")
	for _, replaces := range []bool{false, true} {
		s, flags := newStore(t), ""
		if s.configure("rollups: [{match: c, kind: counter, unique: [user]}]"); replaces {
			flags = s.replaceFlags()
		}
		_, _, err := s.run("import --window 1h --from " + source.url + " " + flags)
		check(t, err)
		s.expectInstant("sum(increase(c[3h]))", 3*3600, "126")
	}
}

func TestCopySendsCredentialsAndNeverPrintsThem(t *testing.T) {
	source, s := newStore(t), newStore(t)
	source.write("m", "a", 1000, 1)
	target, err := url.Parse(source.url)
	check(t, err)
	guarded := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "secret" && r.Header.Get("Authorization") != "Bearer secret" {
			http.Error(w, "bad password "+password, http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	defer guarded.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	with := func(user, address string) string { return strings.Replace(address, "//", "//"+user+"@", 1) }
	for args, want := range map[string]string{
		with("secret:secret", guarded.URL) + "/api/v1/read": "Counts match: 1 sample",
		guarded.URL + " --from-token secret":                "Counts match: 1 sample",
		with("me:secret2", guarded.URL):                     "401",
		with("secret:secret", closed.URL):                   "cannot reach",
		with("me:1/secret", guarded.URL):                    "percent-encoded",
	} {
		stdout, stderr, _ := s.run("import --from " + args)
		if said := stdout + stderr; !strings.Contains(said, want) || strings.Contains(said, "secret") {
			t.Errorf("%s: got %q, want %q", args, said, want)
		}
	}
}
