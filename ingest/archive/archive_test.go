package archive

import (
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const (
	header = `{"rollcall":"export","version":1,"keyId":"KEY"}` + "\n"
	end    = `{"rollcall":"end"}` + "\n"

	integers   = `{"type":"integer","count":5,"sum":7.5,"schema":0,"zeroThreshold":0,"zeroCount":0,"positiveSpans":[[0,2]],"positiveCounts":[2,3],"resetHint":"gauge"}`
	custom     = `{"type":"float","count":1.5,"sum":-0.0,"schema":-53,"zeroThreshold":0,"zeroCount":0,"positiveSpans":[[1,1]],"positiveCounts":[1.5],"customValues":[0.1],"resetHint":"gauge"}`
	plainHour  = `{"start":0,"end":3600000,"count":2,"sum":10,"min":5,"max":5,"first":5,"last":5,"course":{"firstTime":1,"lastTime":2,"staleTime":3,"m2":0,"resets":0,"dropped":0,"changes":0}}`
	eventsHour = `{"start":0,"end":3600000,"count":2,"sum":3,"min":1,"max":2}`
	minute     = `{"start":0,"end":60000,"count":2,"sum":3,"min":1,"max":2}`
	eventFold  = `"fold":{"kind":"event","granularity":60000}`
)

// everyKind has each kind of line, as an export spells and orders them.
const everyKind = `{"labels":{"__name__":"old"},"expiredThrough":7200000,"rows":[` + plainHour + `],"timestamps":[1,2],"values":[` + integers + `,` + integers + `]}
{"labels":{"__name__":"old_events"},` + eventFold + `,"expiredThrough":3600000,"rows":[` + eventsHour + `]}
{"labels":{"__name__":"a","quote":"\"é\n"},"timestamps":[0,1,2,3,4,5,6],"values":[0.1,-0.0,"NaN","NaN:fff8000000000123","-Infinity","stale",1e+300]}
{"labels":{"__name__":"b"},"timestamps":[5,6,7],"values":[1,` + integers + `,` + custom + `],"starts":[2,0,3]}
{"labels":{"__name__":"b"},"timestamps":[5,5],"values":[1,2],"exemplars":[{"trace":"x"},{}]}
{"labels":{"__name__":"c"},"timestamps":[1,2,3],"values":[1,2,3],"versions":["-2+0.5",null,"1427205600+0.123456789"]}
{"labels":{"__name__":"d"},"fold":{"kind":"counter","granularity":60000,"keep":[],"idle":true},"rows":[` + minute + `]}
`

func loadFrom(t *testing.T, s *ingesttest.Store, src io.Reader) error {
	t.Helper()
	imp, err := s.DB.BeginImport(tsdb.ImportOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer imp.Close()
	if err := Read(t.Context(), s.NewLoad(imp.Stage(), ""), imp, src); err != nil {
		return err
	}
	_, err = imp.Commit(t.Context())
	return err
}

func load(t *testing.T, s *ingesttest.Store, text string) error {
	t.Helper()
	return loadFrom(t, s, strings.NewReader(strings.ReplaceAll(text, "KEY", s.DB.SketchKey().ID())))
}

// export returns the lines of all that is stored.
func export(t *testing.T, s *ingesttest.Store) string {
	t.Helper()
	snapshot, err := s.DB.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	defer snapshot.Close()
	all := [][]*labels.Matcher{{labels.MustNewMatcher(labels.MatchNotEqual, "__name__", "")}}
	e, err := snapshot.Export(view.ExportQuery{Selectors: all, Start: -downsample.Day, End: downsample.Forever})
	var text []byte
	if err == nil {
		err = e.Each(t.Context(), func(p *view.Piece) error {
			text = append(new(Encoder).AppendPiece(text, p), '\n')
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryKindOfLineComesBackAsItWent(t *testing.T) {
	whole := header + everyKind + end
	first, rest, _ := strings.Cut(everyKind, "\n")
	for name, text := range map[string]string{
		"clean":              whole,
		"saved by an editor": byteOrderMark + strings.TrimSpace(strings.ReplaceAll(whole, "\n", " \r\n\r\n")),
		"spaced":             strings.NewReplacer(`":`, `" : `, `,`, ` , `).Replace(whole),
		"joined":             header + first + "\n" + end + header + rest + end,
	} {
		s := ingesttest.Open(t)
		if err := load(t, s, text); err != nil || !Detect([]byte(text)) {
			t.Errorf("%s: %v, detected: %v", name, err, Detect([]byte(text)))
		} else if got := export(t, s); got != everyKind {
			t.Errorf("%s: got\n%swant\n%s", name, got, everyKind)
		}
	}
}

func TestTheManualsExampleIsAnArchive(t *testing.T) {
	page, err := os.ReadFile("../../docs/command-line.md")
	_, example, _ := strings.Cut(string(page), "```json\n")
	example, _, _ = strings.Cut(example, "```")
	s := ingesttest.Open(t)
	if err := errors.Join(err, load(t, s, example)); err != nil {
		t.Fatal(err)
	}
	if lines := export(t, s); lines == "" || !strings.Contains(example, lines) || len(s.DB.Metadata()) != 1 {
		t.Errorf("it comes back as\n%s", lines)
	}
}

func TestOnlyExportsAndTheirPartsAreDetected(t *testing.T) {
	for line := range strings.Lines(everyKind + `{"metadata":{"metric":"m","type":"gauge"}}` + "\n") {
		if !Detect([]byte(line)) {
			t.Errorf("would be taken for an event: %s", line)
		}
	}
	for _, text := range []string{"", `{"timestamp":1,"rollcall":"yes"}`, `{"labels":"a","values":1}`, `{"a":1}` + "\n" + header, "put m 1 1"} {
		if Detect([]byte(text)) {
			t.Errorf("taken for an export: %s", text)
		}
	}
}

func TestAMistakeIsNamedWithItsLineAndStoresNothing(t *testing.T) {
	const m, secret = `{"labels":{"__name__":"m"},`, "4711"
	const sketched = m + `"fold":{"kind":"event","granularity":60000,"unique":["u"]},"rows":[`
	for line, cause := range map[string]string{
		m + `"timestamps":[1],"values":[1],"colour":1}`:                                                   `"colour" is unknown`,
		m + `"timestamps":[1,2],"values":[1]}`:                                                            "2 timestamps, but 1 values",
		m + `"timestamps":[1],"values":[1],"values":[1]}`:                                                 "twice",
		m + `"timestamps":[1.5],"values":[1]}`:                                                            "item 1 is not a whole number",
		m + `"timestamps":[1],"values":["4711"]}`:                                                         "want a number",
		m + `"timestamps":[1],"values":["NaN:1"]}`:                                                        "want a number",
		m + `"timestamps":[-1],"values":[1]}`:                                                             "before 1970",
		m + `"timestamps":[1],"values":[1],"versions":["4711x"]}`:                                         "a version is",
		m + `"timestamps":[1],"values":[1]} {}`:                                                           "the end of the line",
		m + `"timestamps":[1],"values":[4711`:                                                             "cut short",
		m + `"timestamps":[1],"values":[{"type":"float"}]}`:                                               "resetHint",
		m + `"timestamps":[1],"values":[` + strings.Replace(integers, `"count":5`, `"count":1`, 1) + `]}`: "invalid histogram",
		m + `"timestamps":[` + strings.Repeat("1,", maxItems) + `1]}`:                                     "split the line",
		`{"labels":{"user":"4711"},"timestamps":[1],"values":[1]}`:                                        "no metric name",
		`{"labels":{"__name__":"m","user":4711},"timestamps":[1],"values":[1]}`:                           "must be a string",
		`{"metadata":{"metric":"m","type":"dial"}}`:                                                       "type is one of",
		m + `"rows":[` + minute + `]}`:                                                                    "need a fold",
		m + eventFold + `,"rows":[` + eventsHour + `]}`:                                                   "must span 60000 ms",
		m + `"fold":{"kind":"event"},"rows":[` + minute + `]}`:                                            "granularity",
		m + `"expiredThrough":3600000,"rows":[` + eventsHour + `]}`:                                       "first, last and course",
		m + `"expiredThrough":0,"rows":[` + plainHour + `]}`:                                              "has not expired",
		m + `"expiredThrough":3600000,"rows":[` + plainHour + `],"timestamps":[0],"values":[1]}`:          "within the rows",
		sketched + minute + `]}`:                                                                          "0 sketches",
		sketched + strings.Replace(minute, "}", `,"sketches":{"u":{"hll":"AAAA"}}}`, 1) + `]}`:            "hll is malformed",
		strings.TrimSpace(header):                                                                         "another export begins here",
	} {
		s := ingesttest.Open(t, ingesttest.EventRule("visits", "user"))
		err := load(t, s, header+m+`"timestamps":[9],"values":[9]}`+"\n\n"+line+"\n"+end)
		if err == nil || !strings.HasPrefix(err.Error(), "line 4: ") || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), secret) {
			t.Errorf("%.200s: got %v, want %q", line, err, cause)
		}
		s.Want()
	}
}

func TestTheHeaderDecidesWhetherAnExportCanBeRead(t *testing.T) {
	const sketches = `{"labels":{"__name__":"m"},"fold":{"kind":"event","granularity":60000,"unique":["u"]},"rows":[` + minute + "]}\n"
	otherKey := strings.Replace(header, "KEY", "other", 1)
	for text, cause := range map[string]string{
		everyKind + end: "must begin with its header",
		strings.Replace(header, ":1,", ":2,", 1) + end:     "version 2",
		string(AppendHeader(nil, "", "hour")) + "\n" + end: "--rollups",
		otherKey + sketches + end:                          "sketch_key_file",
	} {
		if err := load(t, ingesttest.Open(t), text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	if err := load(t, ingesttest.Open(t), otherKey+everyKind+end); err != nil {
		t.Errorf("without sketches the key matters: %v", err)
	}
}

func TestAnExportThatIsCutAnywhereIsRefused(t *testing.T) {
	s, whole := ingesttest.Open(t), strings.TrimSpace(header+everyKind+end)
	for size := 1; size < len(whole); size++ {
		if size%7 != 0 && whole[size] != '\n' {
			continue
		}
		if err := load(t, s, whole[:size]); err == nil || !strings.Contains(err.Error(), "incomplete") {
			t.Fatalf("after %d bytes: %v", size, err)
		}
	}
	broken := errors.New("the disk broke")
	if err := loadFrom(t, s, io.MultiReader(strings.NewReader(whole[:100]), iotest.ErrReader(broken))); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	s.Want()
}

func TestRulesApplyToRawSamples(t *testing.T) {
	latest := ingesttest.EventRule("price")
	latest.Kind, latest.Version = downsample.KindLatest, "rev"
	s := ingesttest.Open(t, ingesttest.EventRule("visits", "user"), latest)
	err := load(t, s, header+`{"labels":{"__name__":"visits","user":"alice"},"timestamps":[1,2],"values":[1,2]}
{"labels":{"__name__":"price"},"timestamps":[1,2],"values":[10,20],"versions":["5",null]}
{"labels":{"__name__":"price","rev":"4"},"timestamps":[1,2],"values":[11,21]}
`+end)
	if err != nil {
		t.Fatal(err)
	}
	s.Want(`{__name__="visits"} 3@60000`, `{__name__="price"} 10@1 21@2`)
	s.WantNowhere("alice")
}

func TestNoTwoFloatsOrVersionsAreSpelledAlike(t *testing.T) {
	random := ingesttest.Rand(t)
	for range 20_000 {
		for _, v := range [...]float64{
			math.Float64frombits(random.Uint64()), math.Float64frombits(random.Uint64() | 0x7ff<<52),
			float64(random.Int64() >> random.IntN(64)), float64(random.IntN(2000)-1000) / 100,
		} {
			text := appendFloat(nil, v)
			if got, err := parseFloat(text); err != nil || math.Float64bits(got) != math.Float64bits(v) {
				t.Fatalf("%016x is spelled %s, and read as %016x, %v", math.Float64bits(v), text, math.Float64bits(got), err)
			}
		}
		text := string(appendFloat(nil, float64(random.Int32()-1<<30))) + "+" + string(appendFloat(nil, float64(random.IntN(999)+1)/1000))
		if version, err := ingest.ParseStoredVersion(text); err != nil || ingest.FormatStoredVersion(version) != text {
			t.Fatalf("%s is read as %x, %v", text, version, err)
		}
	}
}

// Whatever is accepted must export again, as something that is accepted too.
func FuzzRead(f *testing.F) {
	for line := range strings.Lines(everyKind) {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		s := ingesttest.Open(t)
		if load(t, s, header+lines+"\n"+end) != nil {
			return
		}
		exported := export(t, s)
		if err := load(t, ingesttest.Open(t), header+exported+end); err != nil && !strings.Contains(err.Error(), "sketch_key_file") {
			t.Fatalf("%s: %v", exported, err)
		}
	})
}
