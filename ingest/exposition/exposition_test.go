package exposition

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/linescan"
)

const now = ingesttest.Now

func load(s *ingesttest.Store, dialect Dialect, text string) error {
	return Load(s.NewLoad(s.DB, ""), strings.NewReader(text), dialect, time.UnixMilli(now))
}

func TestTimesAreReadInTheirUnit(t *testing.T) {
	for _, c := range []struct {
		dialect Dialect
		text    string
		want    int64
	}{
		{Either, "m 1 1600000000", 1600000000000},
		{Either, "m 1 1600000000123", 1600000000123},
		{Either, "m 1 1.600000000123e9", 1600000000123},
		{Either, "m 1 1600000000.1239", 1600000000123},
		{Either, "m 1 1.001", 1001}, // 1.001 * 1000 is below 1001
		{Either, "m 1 5000", 5000},
		{Either, "m 1", now},
		{OpenMetrics, "m 1 5000\n# EOF", 5000000},
		{Prometheus, "m 1 1600000000", 1600000000},
	} {
		s := ingesttest.Open(t)
		if err := load(s, c.dialect, c.text); err != nil {
			t.Fatalf("%s: %v", c.text, err)
		}
		s.Want(fmt.Sprintf(`{__name__="m"} 1@%d`, c.want))
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	for _, c := range []struct {
		dialect    Dialect
		text, want string
	}{
		{Either, "m 1\n\nm 1,5\nm\n", "line 3: the value \"1,5\" is not a number such as 1234.5, NaN or +Inf\nline 4: want a series, a value"},
		{Either, "m{a=b} 1\nm x", "line 1: want a series such as name{label=\"value\"}: expected label value\nline 2"},
		{Either, `m{a="1",a="2"} 1`, `line 1: label "a" is repeated`},
		{Either, "m 1 1600000000\nm 1 16000", `line 2: the time "16000" is too small`},
		{Either, "m 1 5\n# EOF\n", "set format=openmetrics"},
		{Either, "m 1 2024-01-01", "line 1: the time \"2024-01-01\" is not a number"},
		{Either, "m 1 99999999999", "line 1: the time 99999999999000 ms is more than a day ahead"},
		{Either, "m 1\nm 1 # note", "line 2: what follows a #"},
		{Either, "m 1\nm 1 # {a=1} 1", "line 2: what follows a #"},
		{Either, "# TYPE\u00a0m histogram", "line 1: bad metadata: it has a no-break space"},
		{Either, "# TYPE m dial", `line 1: bad metadata: invalid metric type "dial"`},
		{Either, "m 1\nm" + strings.Repeat("m", linescan.MaxBytes) + " 1", "line 2: the line is longer"},
		{Either, strings.Repeat("m 1\n", 300_000) + "m", "line 300001: "},
		{OpenMetrics, "m 1 5\n", "cut short"},
		{Prometheus, "m 1 5.5\n", "has a fraction"},
	} {
		if err := load(ingesttest.Open(t), c.dialect, c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestErrorsHideFoldedValues(t *testing.T) {
	for _, line := range []string{
		`m{user="alice" 1`, `m{user=alice} 1`, `m{user="alice"} 1 -5`, `m{user="alice",user="alice"} 1`, `m alice`, `m 1 alice`,
		`{user="alice"} 1`, `m{"alice"} 1`, "m{user=\"alice\xff\"} 1", `m{user="alice"} 1 # {user=alice} 1`,
	} {
		s := ingesttest.Open(t, ingesttest.EventRule("m", "user"))
		err := load(s, Either, line)
		if err == nil {
			t.Fatalf("%s was taken", line)
		}
		s.WantNowhere("alice", err.Error())
	}
}

func TestMetadataAndExemplarsAreKept(t *testing.T) {
	s := ingesttest.Open(t)
	err := load(s, OpenMetrics, `# HELP wait_seconds A \"long\"\nwait.
# TYPE wait_seconds histogram
# UNIT wait_seconds seconds
wait_seconds_bucket{le="1",path="#}"} 2 100 # {trace="a}"} 0.5 99.5
wait_seconds_bucket{le="1",path="#}"} 3 200 # {} 0.25
#  TYPE  other untyped
# HELP other Anything.
# EOF
`)
	if err != nil {
		t.Fatal(err)
	}
	s.Want(`{__name__="wait_seconds_bucket", le="1.0", path="#}"} 2@100000 3@200000`)
	exemplars, _, err := s.DB.Exemplars(t.Context(), 0, now, []*labels.Matcher{labels.MustNewMatcher(labels.MatchEqual, "le", "1.0")})
	if err != nil || len(exemplars) != 1 {
		t.Fatal(exemplars, err)
	}
	got := fmt.Sprint(exemplars[0].Exemplars, s.DB.Metadata())
	if want := "[{{trace=\"a}\"} 0.5 99500 true} {{} 0.25 200000 true}] map[other:[{unknown  Anything.}] wait_seconds:[{histogram seconds A \"long\"\nwait.}]]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// scrape is the oracle: what Prometheus's parser makes of a whole text, as Store.Dump prints it.
func scrape(text string) ([]string, error) {
	samples := map[string]map[int64]float64{}
	parser := textparse.NewPromParser([]byte(text), nil, false)
	for entry, err := parser.Next(); !errors.Is(err, io.EOF); entry, err = parser.Next() {
		if err != nil {
			return nil, err
		}
		if entry != textparse.EntrySeries {
			continue
		}
		var ls labels.Labels
		parser.Labels(&ls)
		name := ls.WithoutEmpty().String()
		if samples[name] == nil {
			samples[name] = map[int64]float64{}
		}
		if _, t, v := parser.Series(); t != nil {
			samples[name][*t] = v
		} else {
			samples[name][now] = v
		}
	}
	var dump []string
	for name, values := range samples {
		for _, t := range slices.Sorted(maps.Keys(values)) {
			name += " " + ingesttest.Float(0, t, values[t])
		}
		dump = append(dump, name)
	}
	return dump, nil
}

func randomText(random *rand.Rand, lines int) string {
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	var text strings.Builder
	for range lines {
		if random.IntN(20) == 0 {
			text.WriteString(pick("# TYPE m histogram", "# TYPE m summary", "# TYPE m gauge", "# HELP n x", "", "# m{} 1", "#TYPE m summary") + "\n")
		}
		set := pick("le", "quantile", `"a.b"`) + pick("=", " = ") + pick(`"1"`, `"1.0"`, `"1e3"`, `"+Inf"`, `""`, `"}"`, `"# {"`, `"\"} \\"`, `"é\n"`) + pick("", ",")
		series := pick("m", "n:o", "m{}", "m{"+set+"}", "m {"+set+"}", `{"m.x",`+set+"}")
		for range 1 + random.IntN(3) {
			value := pick("1", "-0", "NaN", "+Inf", "-inf", "1.5e+09", fmt.Sprint(math.Exp(random.NormFloat64()*9)))
			text.WriteString(series + pick(" ", " \t") + value + pick("", fmt.Sprint(" ", random.IntN(1000))) + "\n")
		}
	}
	return text.String()
}

func TestSamplesEqualThoseOfAScrape(t *testing.T) {
	text := randomText(ingesttest.Rand(t), linescan.MaxBytes/20)
	want, err := scrape(text)
	s := ingesttest.Open(t)
	if err = errors.Join(err, load(s, Prometheus, text)); err != nil {
		t.Fatal(err)
	}
	s.Want(want...)
}

func FuzzLoad(f *testing.F) {
	f.Add(randomText(rand.New(rand.NewPCG(1, 0)), 10))
	f.Add("# TYPE m counter\n# UNIT m x\nm_total 1 1.5 # {a=\"b\"} 1 2\n# EOF")
	f.Fuzz(func(t *testing.T, text string) {
		_ = load(ingesttest.Open(t), Either, text)
		s := ingesttest.Open(t)
		err := load(s, Prometheus, text)
		// Prometheus takes a NUL for the end, and does not drop the space around a line.
		padded := slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool { return line != strings.TrimSpace(line) })
		if want, scrapeErr := scrape(text); err == nil && scrapeErr == nil && !padded && !strings.Contains(text, "\x00") {
			s.Want(want...)
		}
	})
}
