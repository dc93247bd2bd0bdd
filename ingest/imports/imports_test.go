package imports

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/events"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

func importFile(ctx context.Context, s *ingesttest.Store, opts Options, src io.Reader) error {
	imp, err := New(Into(s.DB, s.Ingester)).Begin(ctx, opts)
	if err != nil {
		return err
	}
	defer imp.Close()
	if _, err = imp.Add(ctx, "f", src); err == nil {
		_, err = imp.Commit(ctx)
	}
	return err
}

func importText(t *testing.T, opts Options, text string) (*ingesttest.Store, error) {
	s := ingesttest.Open(t)
	return s, importFile(t.Context(), s, opts, strings.NewReader(text))
}

var asEvents = Options{Metric: "m", Fields: events.Fields{Value: "n"}}

func TestFilesAsPeopleSaveThemGiveTheCleanResult(t *testing.T) {
	utf16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	changes := map[string]func(string) string{
		"clean":           func(s string) string { return s },
		"CRLF":            strings.NewReplacer("\n", "\r\n").Replace,
		"CR":              strings.NewReplacer("\n", "\r").Replace,
		"blank lines":     func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n\n") },
		"trailing spaces": strings.NewReplacer("\n", " \n").Replace,
		"no last newline": strings.TrimSpace,
		"BOM":             func(s string) string { return "\ufeff" + s },
		"UTF-16":          utf16,
	}
	const samples, rows = `{__name__="m", city="Zürich"} 1.5@1600000020000 2@1600000080000`, `{__name__="m", city="Zürich"} 1.5@1600000080000 2@1600000140000`
	for _, c := range []struct {
		opts       Options
		text, want string
	}{
		{Options{}, "put m 1600000020 1.5 city=Zürich\nput m 1600000080 2 city=Zürich\n", samples},
		{Options{}, "# dumped\nm 1600000020000 1.5 city=Zürich\nm\t1600000080\t2\tcity=Zürich\n", samples},
		{Options{}, "m{city=\"Zürich\"} 1.5 1600000020000\nm{city=\"Zürich\"} 2e0 1600000080000\n", samples},
		{Options{}, "# TYPE m gauge\n{\"m\",city=\"Zürich\"} 1.5 1600000020\n{\"m\",city=\"Zürich\"} 2 1600000080.000\n# EOF\n", samples},
		{asEvents, `{"timestamp":1600000020,"n":1.5,"city":"Zürich"}` + "\n" + `{"timestamp":1600000080,"n":2,"city":"Zürich"}` + "\n", rows},
		{asEvents, "Report 2020\n;;\nTimestamp;n;city\n13.09.2020 12:27;1,5;Zürich\n;;\n13 Sep 2020 12:28;2;Zürich\n", rows},
	} {
		for name, change := range changes {
			s, err := importText(t, c.opts, change(c.text))
			if err != nil {
				t.Fatalf("%s of %q: %v", name, c.text, err)
			}
			s.Want(c.want)
		}
	}
}

func TestLinesWithoutLabelsAreToldByWhereTheTimeIs(t *testing.T) {
	for text, want := range map[string]string{
		"m 1600000000 5":                             "5@1600000000000",
		"m 5 1600000000000":                          "5@1600000000000",
		"m 1600000000 1600000001\nm 1600000002 5":    "1.600000001e+09@1600000000000 5@1600000002000",
		"m 5 7\n# EOF":                               "5@7000",
		"# TYPE m gauge\nm 1600000000 1600000001000": "1.6e+09@1600000001000",
	} {
		s, err := importText(t, Options{}, text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		s.Want(`{__name__="m"} ` + want)
	}
}

func TestWhatCannotBeReadGetsItsCause(t *testing.T) {
	for _, c := range []struct {
		opts       Options
		text, want string
	}{
		{Options{}, " \n", "f: the file is empty"},
		{Options{}, "m 1600000000 1600000001", "set format=opentsdb or format=prometheus"},
		{Options{}, "m 1 2", "set format=opentsdb or format=prometheus"},
		{Options{}, "Dump of Monday\nput m 1600000000 1 a=b", "f: line 1: "},
		{Options{}, "put m 1600000000 1,5 a=b", `f: line 1: the value must be a finite decimal number, not "1,5"`},
		{Options{}, "m 1600000000 1,5 a=b", `f: line 1: the value must be a finite decimal number, not "1,5"`},
		{Options{}, "put m 2020-09-13 1 a=b", "f: line 1: the timestamp must be"},
		{Options{}, `m{a="b"} 1,5`, `f: line 1: the value "1,5"`},
		{Options{}, "# Monday\n" + `{"rollcall":"export","version":1}`, "f: line 1: "},
		{Options{}, "a,b\n1,2", "--metric"},
		{Options{}, "metric,host,timestamp,value,histogram\r\nm,a,1970-01-01T00:00:01.000Z,1,\r\n", "export again as JSON Lines"},
		{Options{}, `[{"rollcall":"export","version":1},{"rollcall":"end"}]`, "one object a line"},
		{asEvents, "[\r\n  {\r\n    \"keyId\": \"a\",\r\n    \"rollcall\": \"export\"", "one object a line"},
		{Options{Format: Export}, "{\n  \"rollcall\": \"export\",\n", "one object a line"},
		{Options{}, `{"metric":{"__name__":"up"},"values":[1],"timestamps":[1600000000000]}`, "VictoriaMetrics"},
		{Options{Metric: "m"}, `{"metric":{"__name__":"up"},"timestamps":[1600000000000],"values":["1"]}`, "VictoriaMetrics"},
		{Options{}, "PAR1\x15\x04", "this is Parquet"},
		{asEvents, "PK\x03\x04", "save the sheet as CSV"},
		{asEvents, "timestamp,n\n01/02/2020,1", "f: line 2: the time \"01/02/2020\" is ambiguous"},
		{asEvents, "\x1f\x8b\x08", "the gzip is damaged"},
		{Options{Fields: events.Fields{Time: "at"}}, "at\n1", "--metric"},
		{Options{Format: RemoteWrite}, "\x05ab", "breaks off"},
	} {
		s, err := importText(t, c.opts, c.text)
		if !errors.Is(err, ingest.ErrMalformed) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
		s.Want()
	}
}

func TestAnUploadThatBreaksOffIsNotTakenForItsEnd(t *testing.T) {
	for _, size := range []int{0, 1, 100_000} {
		s := ingesttest.Open(t)
		src := io.MultiReader(strings.NewReader(strings.Repeat("put m 1600000000 1\n", size)), iotest.ErrReader(io.ErrUnexpectedEOF))
		if err := importFile(t.Context(), s, Options{}, src); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("after %d lines: got %v", size, err)
		}
		s.Want()
	}
}

func TestImportsTakeTurns(t *testing.T) {
	s := ingesttest.Open(t)
	importer := New(Into(s.DB, s.Ingester))
	begin := func(patience time.Duration) (*Import, error) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		return importer.Begin(ctx, Options{})
	}
	var running []*Import
	for range maxRunning {
		imp, err := begin(time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		running = append(running, imp)
	}
	for range maxWaiting + 1 {
		if _, err := begin(time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("one too many got %v", err)
		}
	}
	for _, imp := range running {
		time.AfterFunc(time.Millisecond, func() { _ = imp.Close() })
		next, err := begin(time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		defer next.Close()
	}
}

func FuzzAFileIsStoredOrRefused(f *testing.F) {
	for _, text := range []string{"put m 1 1 a=b", "m 1600000000 1", "# TYPE m gauge\nm{} 1 1\n# EOF", "n\n1", "\x1f\x8b", "\xff\xfem\x00"} {
		f.Add(text, byte(0))
	}
	f.Add("n\n1", byte(1))
	f.Add("\x17\x0a\x15\x0a\x0d\x0a\x08__name__\x12\x01m\x12\x04\x10\x01\x10\x02", byte(2))
	f.Fuzz(func(t *testing.T, text string, choice byte) {
		s, err := importText(t, []Options{{}, asEvents, {Format: RemoteWrite}}[choice%3], text)
		if stored := s.Dump(); err != nil && (len(stored) > 0 || !errors.Is(err, ingest.ErrMalformed)) {
			t.Errorf("got %v, and stored %q", err, stored)
		}
	})
}
