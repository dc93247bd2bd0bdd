package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	viewsFile = "../../ingest/events/testdata/pageviews.jsonl"
	viewsRule = "rollups: [{match: views, kind: event, unique: [userId], drop: [eventId]}]"
	viewsEnd  = 1427216400 // 2015-03-24T17:00Z
)

// newImportStore also moves to an empty folder, which has the example's page views.
func newImportStore(t *testing.T) *store {
	views, err := os.ReadFile(viewsFile)
	check(t, err)
	t.Chdir(t.TempDir())
	writeFile(t, "views.jsonl", string(views))
	return newStore(t)
}

func (s *store) replaceFlags() string {
	token, err := os.ReadFile(filepath.Join(s.data, "admin.token"))
	check(s.t, err)
	return "--replace --token=" + strings.TrimSpace(string(token))
}

// instant returns the answer to a query as "labels value", or with a range as "labels [time value]...".
func (s *store) instant(expr string, seconds int64) string {
	reply, err := http.PostForm(s.url+"/api/v1/query", url.Values{"query": {expr}, "time": {fmt.Sprint(seconds)}})
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric             map[string]string
				Value              []json.RawMessage
				Values, Histograms json.RawMessage
			}
		}
	}
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
		return err.Error()
	}
	var lines []string
	for _, r := range answer.Data.Result {
		if len(r.Value) > 0 {
			r.Values = r.Value[1]
		}
		lines = append(lines, strings.NewReplacer("map[] ", "", "map", "", "__name__:", "", `"`, "").Replace(fmt.Sprintf("%v %s%s", r.Metric, r.Values, r.Histograms)))
	}
	slices.Sort(lines)
	return answer.Error + strings.Join(lines, "\n")
}

func (s *store) expectInstant(expr string, seconds int64, want string) {
	s.t.Helper()
	if got := s.instant(expr, seconds); got != want {
		s.t.Errorf("%s: got\n%s\nwant\n%s", expr, got, want)
	}
}

func gzipped(t *testing.T, text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	check(t, err)
	check(t, w.Close())
	return out.String()
}

func TestImportTellsFormatsByTheirContent(t *testing.T) {
	s := newImportStore(t)
	writeFile(t, "a", "put m 1600000000 1 from=put\n")
	writeFile(t, "b", gzipped(t, "m 1600000000000 2 from=dump\n"))
	writeFile(t, "c", "# TYPE m gauge\nm{from=\"openmetrics\"} 3 1600000000.0 # {trace=\"x\"} 1\n# EOF\n")
	writeFile(t, "d", "m{from=\"text\"} 4 1600000000000\nuntimed 5\n")
	s.expect("import a b c d", "a: 1 sample.\nb: 1 sample.\nc: 1 sample and 1 exemplar.\nd: 2 samples.\n", "d: stored 1 sample without a time")
	s.expectInstant("m[1s]", 1600000000, "[m from:dump] [[1600000000,2]]\n[m from:openmetrics] [[1600000000,3]]\n"+
		"[m from:put] [[1600000000,1]]\n[m from:text] [[1600000000,4]]")
	s.expectInstant("sum(untimed)", time.Now().Unix()+1, "5")

	writeFile(t, "e", `{"at":1600000000,"n":1}`)
	writeFile(t, "f", `[{"at":1600000000,"n":2}]`)
	writeFile(t, "g", "at;n\n13/09/2020 12:26:40;4,000\n")
	cmd := command(t, "", "import", "--url", s.url, "--metric=sold", "--time=at", "--value=n", "--decimal=comma", "e", "f", "g", "-")
	cmd.Stdin = strings.NewReader(gzipped(t, "at\tn\n2020-09-13T12:26:40Z\t8\n"))
	printed, err := cmd.CombinedOutput()
	check(t, err)
	expectText(t, string(printed), "g: 1 event.\nstandard input: 1 event.\n")
	s.expectInstant("sum(sum_over_time(sold[1m]))", 1600000020, "15")
}

func TestImportingTwiceCountsOnce(t *testing.T) {
	s := newImportStore(t)
	s.configure(viewsRule)
	views, err := os.ReadFile("views.jsonl")
	check(t, err)
	writeFile(t, "copy.gz", gzipped(t, string(views)))
	const again = ": imported before, so it does not count again.\n"
	s.expect("import --metric views views.jsonl copy.gz", "views.jsonl: 12 events.\ncopy.gz"+again, "--replace")
	s.expect("import --metric views --time Timestamp --decimal point --dates dmy copy.gz", "copy.gz"+again, "--replace")
	s.expectInstant("sum(count_over_time(views[3h]))", viewsEnd, "12")

	s.configure("rollups: [{match: other, kind: event, id: eventId}]")
	writeFile(t, "overlap", string(views)+`{"timestamp": "2015-03-24T16:00:00Z", "eventId": "new"}`)
	s.expect("import --metric other views.jsonl", "views.jsonl: 12 events.\n")
	s.expect("import --metric other overlap", "overlap: 13 events.\n", "dropped 12 duplicate events")
	s.expectInstant("sum(count_over_time(other[3h]))", viewsEnd, "13")
}

func TestAFailedImportStoresNothing(t *testing.T) {
	s := newImportStore(t)
	s.configure(viewsRule)
	many := "timestamp,userId\n" + strings.Repeat("1427205600,alice\n", 50_000)
	writeFile(t, "bad.csv", many+"yesterday,alice\n1427205600,alice\n1,2,alice\n")
	writeFile(t, "cut.gz", gzipped(t, many)[:200])
	writeFile(t, "bad.put", "put views 1427205600 1 userId=alice\nput views 99999999999999 1 userId=alice\n")
	for args, cause := range map[string]string{
		"--metric views views.jsonl bad.csv": "bad.csv: line 50002: the time <hidden> is neither",
		"--metric views bad.csv":             "bad.csv: line 50004: the header on line 1 has 2 cells",
		"--metric views views.jsonl cut.gz":  "cut.gz: the gzip is damaged or cut short",
		"--metric views views.jsonl gone":    "no such file",
		"bad.put":                            "bad.put: line 2: the timestamp must be",
		"views.jsonl":                        "--metric",
		"--metric views bad.put":             "names its own metrics",
		"--replace bad.put":                  "admin token",
		"--start 0 bad.put":                  "--replace",
		"":                                   "name the files",
	} {
		s.expectFailure("import "+args, cause)
	}

	cmd := command(t, "", "import", "--url", s.url, "--metric=views", "-")
	pipe, err := cmd.StdinPipe()
	check(t, err)
	check(t, cmd.Start())
	_, err = io.WriteString(pipe, many)
	check(t, err)
	check(t, cmd.Process.Kill())
	_ = cmd.Wait() // It was killed.

	s.expect("import --metric views views.jsonl", "views.jsonl: 12 events.\n")
	s.expectInstant("sum(count_over_time(views[3h]))", viewsEnd, "12")
	check(t, fs.WalkDir(os.DirFS(s.data), ".", func(path string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(filepath.Join(s.data, path)); bytes.Contains(content, []byte("alice")) {
			t.Errorf("%s has a folded value", path)
		}
		return err
	}))
}

func TestQueriesSeeTheOldOrTheNewOfAReplacement(t *testing.T) {
	s := newImportStore(t)
	version := func(name string, hosts, value int) {
		var text strings.Builder
		for i := range hosts * 100 {
			fmt.Fprintf(&text, "m %d %d host=%d\n", 1600000000+i/hosts*3600, value, i%hosts)
		}
		writeFile(t, name, text.String())
	}
	version("old", 300, 1)
	version("new", 200, 2)
	writeFile(t, "around", "m 1500000000 7 host=0\nother 1600000000 7 host=0\n")
	s.expect("import old around", "old: 30000 samples.\naround: 2 samples.\n")

	const total, at = "sum(sum_over_time(m[10y]))", 1700000000
	var seen []string
	var reader sync.WaitGroup
	done := make(chan struct{})
	reader.Go(func() {
		for last := false; !last; {
			select {
			case <-done:
				last = true
			default:
			}
			seen = append(seen, s.instant(total, at))
		}
	})
	s.expect("import new "+s.replaceFlags(), "new: 20000 samples.\nReplaced m from 2020-09-13T12:26:40Z until 2020-09-17T15:26:40.001Z.\n")
	close(done)
	reader.Wait()
	if seen = slices.Compact(seen); !slices.Equal(seen, []string{"30007", "40007"}) {
		t.Errorf("queries saw %q", seen)
	}

	s.expectFailure("import new --end 2020-09-14 "+s.replaceFlags(), "outside the period")
	s.expect("import new --start 2017-01-01 --end 2021-01-01 "+s.replaceFlags(), "new: 20000 samples.\nReplaced m from 2017-01-01T00:00:00Z until 2021-01-01T00:00:00Z.\n")
	s.expectInstant(total, at, "40000")
	s.expectInstant("sum(other)", 1600000000, "7")
}

func TestReplacingIndexesAgainUnderANewRule(t *testing.T) {
	s := newImportStore(t)
	s.configure("rollups: [{match: views, kind: event, id: eventId, drop: [userId]}]")
	s.expect("import --metric views views.jsonl", "views.jsonl: 12 events.\n")
	s.configure("rollups: [{match: views, kind: event, id: eventId, unique: [userId]}]")
	for range 2 {
		stdout, stderr, err := s.run("import --metric views views.jsonl " + s.replaceFlags())
		check(t, err)
		expectText(t, stdout+stderr, "views.jsonl: 12 events.\nReplaced views from 2015-03-24T14:00:00Z until 2015-03-24T16:")
		s.expectInstant("sum(count_over_time(views[3h]))", viewsEnd, "12")
		s.expectInstant(`unique_count(views[3h], "userId")`, viewsEnd, "4")
	}
}

func TestHistoryOlderThanALiveCounterNeedsReplace(t *testing.T) {
	s := newImportStore(t)
	s.configure("replicas: {label: replica}\nrollups: [{match: c, kind: counter, unique: [user]}]")
	live := func(seconds, value int) {
		body := fmt.Sprintf(`{"metric":"c","timestamp":%d,"value":%d,"tags":{"user":"u","job":"j","replica":"a"}}`, seconds, value)
		if status, text := post(t, s.url+"/api/put", body); status != http.StatusNoContent {
			t.Fatal(status, text)
		}
	}
	live(1700000000, 100)
	// The replica that is the standby now is the one whose history there is.
	writeFile(t, "past", "c 1600000000 10 user=u job=j replica=b\nc 1600000060 15 user=u job=j replica=b\n")
	s.expect("import past", "past: 2 samples.\n", "2 samples of folded counters added nothing", "--replace")
	_, _, err := s.run("import past " + s.replaceFlags())
	check(t, err)
	live(1700000060, 101)
	s.expectInstant("sum(increase(c[1h]))", 1600002000, "5")
	s.expectInstant("sum(increase(c[1h]))", 1700002000, "1")
}

func TestAnExportComesBack(t *testing.T) {
	source, s := newImportStore(t), newStore(t)
	source.write("m", "a", 1000, 0.1, 2)
	source.writeHistogram()
	for _, args := range []string{"-o all.jsonl", "-o all.csv", "-o lake --format parquet"} {
		_, _, err := source.run("export m latency " + args)
		check(t, err)
	}
	s.expectFailure("import all.csv", "export again as JSON Lines")
	s.expectFailure("import lake/date=1970-01-01/samples.parquet", "export again as JSON Lines")
	s.expect("import all.jsonl", "all.jsonl: 3 samples.\n")
	s.expectInstant(`{host="a"}[1h]`, 2, source.instant(`{host="a"}[1h]`, 2))
}

func TestCurlImportsABodyAndListsReceipts(t *testing.T) {
	s := newImportStore(t)
	for _, c := range []struct {
		query, body string
		status      int
		want        string
	}{
		{"metric=views&name=march.csv", gzipped(t, "timestamp\n1427205600\n"), 200, `"format":"events","repeat":false,"samples":"1"`},
		{"metric=views", "timestamp\n1427205600\n", 200, `"repeat":true`},
		{"metric=views", "timestamp\n1427205600\nnever\n", 400, "the body: line 3: "},
		{"metrik=views", "", 400, "metrik"},
		{"format=xml", "", 400, "xml"},
		{"replace=true", "m 1", 401, "admin token"},
	} {
		if status, text := post(t, s.url+"/v1/imports?"+c.query, c.body); status != c.status || !strings.Contains(text, c.want) {
			t.Errorf("%s: got %d %s", c.query, status, text)
		}
	}
	reply, err := http.Get(s.url + "/v1/imports")
	check(t, err)
	defer reply.Body.Close()
	var list struct{ Imports []struct{ Name, Rows string } }
	check(t, json.NewDecoder(reply.Body).Decode(&list))
	if got := fmt.Sprint(list.Imports); got != "[{march.csv 1} { 0}]" {
		t.Errorf("the receipts are %s", got)
	}
}
