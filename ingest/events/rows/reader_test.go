package rows

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func testOptions(opts Options) Options {
	opts.Now, opts.Mention = time.UnixMilli(5), func(text []byte) string { return strconv.Quote(string(text)) }
	return opts
}

// readFrom prints each row, and then the error that ended the input, if any.
func readFrom(src io.Reader, opts Options) (printed []string) {
	var r Reader
	r.Reset(src, testOptions(opts))
	for {
		row, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return printed
		case err != nil:
			return append(printed, "stop: "+err.Error())
		case row.Err != nil:
			printed = append(printed, fmt.Sprintf("line %d: %v", row.Line, row.Err))
			continue
		}
		text := fmt.Sprintf("%v@%d", row.Value, row.Time)
		for _, l := range row.Labels {
			text += fmt.Sprintf(" %s=%s", l.Name, l.Value)
		}
		printed = append(printed, text)
	}
}

func read(text string, opts Options) []string { return readFrom(strings.NewReader(text), opts) }

// wantRows compares rows in full, and errors by how they begin.
func wantRows(t *testing.T, text string, opts Options, want ...string) {
	t.Helper()
	got := read(text, opts)
	if !slices.EqualFunc(got, want, func(got, want string) bool {
		isError := strings.HasPrefix(want, "line") || strings.HasPrefix(want, "stop")
		return got == want || isError && strings.HasPrefix(got, want)
	}) {
		t.Errorf("%.200q:\n got %.200q\nwant %.200q", text, got, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		table  = "timestamp,user,n\n2015-03-24T14:00:00Z,é,2\n2015-03-24T14:00:01Z,7,-3\n"
		first  = `{"timestamp":"2015-03-24T14:00:00Z","user":"\u00e9","n":2}`
		second = `{"timestamp":1427205601,"user":7.0,"n":"-3","none":null,"blank":""}`
	)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(table)
	if err != nil {
		t.Fatal(err)
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(table) }
	for _, text := range []string{
		table, utf16, "\ufeff" + table, strings.TrimSpace(table),
		replace("\n", "\r\n"), replace("\n", "\r"), replace("\n", "\n\n,,\n \n"), replace("\n", ",,\n"),
		replace(",", ";"), replace(",", "\t"), replace(",", " | "), replace(",", ", "), replace("é", ` "é" `),
		replace("timestamp", "TimeStamp", ",n", ",N"),
		replace("timestamp", ",timestamp", "2015", "0,2015"),
		replace("é,2\n", "é,2\ntimestamp,user,n\n"),
		"Report, March\n\n" + table, "Report,,\n,,\n" + table, "sep=;\n" + replace(",", ";"),
		first + "\n" + second, "\ufeff\r\n" + first + "\r\n\r\n" + second + "\r\n", first + second, first + ",\n" + second + ",\n",
		"[" + first + "," + second + "]", " [\n" + first + ",\n" + second + ",\n]\n", "[" + first + "]\n[]\n[" + second + "]",
		strings.NewReplacer("{", "{\n  ", ",", ",\n  ", "}", "\n}\n").Replace(first + second),
	} {
		wantRows(t, text, Options{ValueField: "n"}, "2@1427205600000 user=é", "-3@1427205601000 user=7")
	}
}

func TestTablesWithoutATime(t *testing.T) {
	for _, text := range []string{"a,b\nx,y\n", "a;b\nx;y", "Title\n\na\tb\nx\ty\n", "Title;\na;b\nx;y\n"} {
		wantRows(t, text, Options{}, "1@5 a=x b=y")
	}
	wantRows(t, "a;b\n1,5;x\n2,5;y\n", Options{}, "1@5 a=1,5 b=x", "1@5 a=2,5 b=y")
	wantRows(t, "a,b\nx,\"f()\n{\n}\"\n", Options{}, "1@5 a=x b=f()\n{\n}")
	wantRows(t, "a,b\ntimestamp,y\n", Options{}, "1@5 a=timestamp b=y")
	wantRows(t, "a\nx\ny,z\n", Options{}, "1@5 a=x", "line 3: the header on line 1 has 1 cells")
}

func TestFieldsBecomeLabels(t *testing.T) {
	wantRows(t, `{"value":3,"ok":true,"v":1.10,"page":{"url":"\/a","ref":{},"utm":{"id":1}},"tags":[ "a", 1 ],"none":[]}`,
		Options{}, `1@5 value=3 ok=true v=1.10 page.url=/a page.utm.id=1 tags=["a",1]`)
	wantRows(t, `{"meta":{"at":1700000000},"V":1,"v":2,"timestamp":"x"}`,
		Options{TimeField: "meta.at", ValueField: "v"}, "2@1700000000000 V=1 timestamp=x")
}

func TestBadObjectHurtsOnlyItself(t *testing.T) {
	for line, cause := range map[string]string{
		`{"a":"cut`:                      "invalid JSON",
		`{"a":`:                          "invalid JSON",
		`{"a":1,}`:                       "invalid JSON: want a quoted name",
		`{"a":1},"b":2}`:                 "invalid JSON: want the end of the line",
		`{"a":NaN}`:                      "invalid JSON: a value without quotes",
		`{"a":"\x"}`:                     "invalid JSON: a string has a bad escape",
		`{"a":[x]}`:                      "invalid JSON: an array",
		`{"events":[{"a":1}]}`:           "a field is an array of objects",
		`a title`:                        "an event must be a JSON object",
		`{"timestamp":{"$date":1}}`:      `the time "{`,
		`{"timestamp":1,"timestamp":2}`:  `the time field "timestamp" is repeated`,
		strings.Repeat(`{"a":`, 100):     "invalid JSON: want at most 32 levels",
		`{"` + long(1024) + `":{"a":1}}`: "a field's name is longer",
		`{"a":"` + long(1<<20) + `"}`:    "the row is longer than 256 KiB",

		`{` + strings.Repeat(`"a":1,`, 255) + `"a":1}`: "the row has more than 255 fields",
	} {
		wantRows(t, line+"\r\n{\"a\":1}\r\n\r\n"+line+"\r\n{\"a\":2}", Options{}, "line 1: "+cause, "1@5 a=1", "line 4: "+cause, "1@5 a=2")
	}
	wantRows(t, "{\n \"a\": ,\n \"b\":\n {\"c\":1}\n}\n{\n \"a\":1\n}", Options{}, "line 1: invalid JSON", "1@5 a=1")
	wantRows(t, "[7,\n{\"a\":NaN},\n{\"a\":1}]", Options{}, "line 1: an event must be", "line 2: invalid JSON", "1@5 a=1")
	wantRows(t, "// note\n[\n {\n  \"a\": 1\n }\n]\nend", Options{}, "line 1: an event must be", "1@5 a=1", "line 7: an event must be")
	wantRows(t, `{"a":1}`, Options{TimeField: "at"}, `line 1: the time field "at" is missing`)
	wantRows(t, `{"n":null}`, Options{ValueField: "n"}, `line 1: the value field "n" is missing`)
}

func long(n int) string { return strings.Repeat("x", n) }

func TestBadTableRowHurtsOnlyItself(t *testing.T) {
	for line, cause := range map[string]string{
		`1700000000,,"x`:             "a quoted cell",
		`1700000000,,"x"y`:           "a quoted cell must end at a separator",
		`1700000000,x`:               "the header on line 1 has 3 cells separated by ',', and this row has 2",
		`1700000000,,x,y`:            "the header on line 1 has 3",
		`1700000000,x,y`:             "column 2 has no name",
		`,,x`:                        `the time field "timestamp" is missing`,
		`01/02/2024,,x`:              `the time "01/02/2024" is ambiguous`,
		`1700000000,,` + long(1<<20): "the row is longer",
		strings.Repeat(",", 2000):    "the row has more than 1024 cells",
	} {
		wantRows(t, "timestamp,,a\r\n1700000000,,\"two\r\nlines\"\r\n"+line+"\r\n1700000001,,\"z\"\r\n", Options{},
			"1@1700000000000 a=two\nlines", "line 4: "+cause, "1@1700000001000 a=z")
	}
}

func TestUnusableInput(t *testing.T) {
	for text, cause := range map[string]string{
		" \n":                      "there are no events",
		",,\n":                     "line 1: there are no events",
		"a=1&b=2":                  "line 1: there is a header but no rows",
		"1700000000,x\n1700000001": "line 1: a table needs a header",
		"01/02/2024,x\nx,y":        "line 1: a table needs a header",
		"a,a\n1,2":                 `line 1: column 2 of the header repeats the name "a"`,
		"PK\x03\x04\x00\nx":        "line 1: the header is not UTF-8",
		"[\n{\"a\" 1}]":            "line 2: invalid JSON: want a colon",
		"[":                        "line 1: invalid JSON: the array has no end",
	} {
		wantRows(t, text, Options{}, "stop: "+cause)
	}
	wantRows(t, "a,b\n1,2", Options{ValueField: "n"}, `stop: line 1: the header has no value column "n"`)
	got := readFrom(io.MultiReader(strings.NewReader("a,b\n1,2"), iotest.ErrReader(io.ErrUnexpectedEOF)), Options{})
	if !slices.Equal(got, []string{"stop: unexpected EOF"}) {
		t.Errorf("a failed read gave %q", got)
	}
}

func TestLongInputStreamsInBoundedMemory(t *testing.T) {
	const count = 200_000
	for header, line := range map[string]string{"a,b\r\n": "one,two\r\n", "\r\n": `{"a":"one","b":"two"}` + "\r\n"} {
		var r Reader
		r.Reset(iotest.HalfReader(strings.NewReader(header+strings.Repeat(line, count))), testOptions(Options{}))
		for i := range count {
			if row, err := r.Next(); err != nil || row.Err != nil || row.Line != i+2 || string(row.Labels[1].Value) != "two" {
				t.Fatalf("row %d: %+v, %v", i, row, err)
			}
		}
		if _, err := r.Next(); !errors.Is(err, io.EOF) || r.in.buf.Cap() > 8*maxRowBytes {
			t.Errorf("ended with %v and a buffer of %d bytes", err, r.in.buf.Cap())
		}
	}
}
