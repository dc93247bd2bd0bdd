package rows

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

func randomText(rng *rand.Rand) string {
	pieces := []string{"a", "b", "7", " ", ",", ";", "\t", "|", `"`, `\`, "\n", "\r\n", "{", "]", "é", "😀", "<", "\x01", "\u2028"}
	var text strings.Builder
	for range rng.IntN(6) {
		text.WriteString(pieces[rng.IntN(len(pieces))])
	}
	return text.String()
}

func randomObject(rng *rand.Rand, depth int) map[string]any {
	object := map[string]any{}
	for range rng.IntN(6) {
		values := []any{randomText(rng), randomText(rng), rng.Int64(), rng.NormFloat64() * 1e20, true, nil, []any{}, []any{randomText(rng), 1}}
		if depth < 3 {
			values = append(values, randomObject(rng, depth+2))
		}
		object["k"+randomText(rng)] = values[rng.IntN(len(values))]
	}
	return object
}

var wholeNumber = regexp.MustCompile(`^(-?\d+)\.0+$`)

// slowFields prints the fields of a valid object as encoding/json reads them.
func slowFields(object []byte, prefix string) (printed string) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, _ = decoder.Token()
	for decoder.More() {
		key, _ := decoder.Token()
		var value json.RawMessage
		_ = decoder.Decode(&value)
		name, text := fmt.Sprint(prefix, key), ""
		switch value[0] {
		case '{':
			printed += slowFields(value, name+".")
		case '"', 'n':
			_ = json.Unmarshal(value, &text)
		default:
			var compact bytes.Buffer
			_ = json.Compact(&compact, value)
			text = strings.TrimPrefix(compact.String(), "[]")
			text = wholeNumber.ReplaceAllString(text, "$1")
		}
		if text != "" {
			printed += " " + name + "=" + text
		}
	}
	return printed
}

func TestObjectsMatchEncodingJSON(t *testing.T) {
	rng := ingesttest.Rand(t)
	for range 500 {
		var objects, want []string
		for range 1 + rng.IntN(8) {
			object, _ := json.Marshal(randomObject(rng, 0))
			if rng.IntN(3) == 0 {
				object, _ = json.MarshalIndent(json.RawMessage(object), "", "\t")
			}
			objects, want = append(objects, string(object)), append(want, "1@5"+slowFields(object, ""))
		}
		wantRows(t, strings.Join(objects, "\n"), Options{}, want...)
		wantRows(t, "["+strings.Join(objects, ",")+"]", Options{}, want...)
	}
}

func TestTablesMatchEncodingCSV(t *testing.T) {
	rng := ingesttest.Rand(t)
	for range 2000 {
		var file strings.Builder
		writer := csv.NewWriter(&file)
		writer.Comma, writer.UseCRLF = rune(separators[rng.IntN(len(separators))]), rng.IntN(2) == 0
		_ = writer.Write([]string{"a", "timestamp", "b"})
		for range 1 + rng.IntN(8) {
			_ = writer.Write([]string{strings.TrimSpace(randomText(rng)), "1700000000", strings.TrimSpace(randomText(rng))})
		}
		writer.Flush()
		reader := csv.NewReader(strings.NewReader(file.String()))
		reader.Comma = writer.Comma
		records, err := reader.ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		var want []string
		for _, record := range records[1:] {
			printed := "1@1700000000000"
			for _, i := range []int{0, 2} {
				if record[i] != "" {
					printed += " " + records[0][i] + "=" + record[i]
				}
			}
			want = append(want, printed)
		}
		wantRows(t, file.String(), Options{}, want...)
	}
}

func FuzzReader(f *testing.F) {
	for _, text := range []string{
		`{"a":"\ud83d\ude00\ud83d\n","b":{"":[1, "x"],"c":-1e3}}`, "[{\"timestamp\":1e9},\n7]", "{\n\"a\":}\n{}",
		"Title\ntimestamp;a\r\n1.2.2024;\"x\"\"\r\ny\"\n", "a,\"b,\"\"\",c\n1,2,3", "\xff\xfea\x00",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := read(text, Options{})
		if len(got) > len(text)+1 {
			t.Fatalf("%d rows in %d bytes", len(got), len(text))
		}
		// Rows that are refused or have a time are left to the other tests.
		if strings.HasPrefix(text, "{") && json.Valid([]byte(text)) && utf8.ValidString(text) {
			if len(got) != 1 && len(text) < maxRowBytes && !strings.Contains(got[0], "nesting") {
				t.Fatalf("one object gave %q", got)
			}
			want := "1@5" + slowFields([]byte(text), "")
			if strings.HasPrefix(got[0], "1@5") && got[0] != want && !strings.Contains(strings.ToLower(want), "timestamp") {
				t.Fatalf("got %q, want %q", got[0], want)
			}
		}
		checkFirstCells(t, text)
	})
}

func checkFirstCells(t *testing.T, text string) {
	want, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil || endsLine(text[0]) || len(text) > maxColumns/2 || strings.Count(text, "\r") != strings.Count(text, "\r\n") {
		return
	}
	s := splitter{separator: ','}
	_, err = s.split([]byte(text))
	if err != nil || !slices.EqualFunc(s.cells, want, func(got []byte, want string) bool {
		return string(got) == want || string(got) == strings.TrimSpace(want)
	}) {
		t.Fatalf("got %q, %v; want %q", s.cells, err, want)
	}
}
