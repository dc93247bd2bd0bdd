package rows

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

// readAll prints all that a Reader tells, and counts the rows that came the quick way if that is tried.
func readAll(text string, opts Options, tryFlat bool) (printed []string, flat int) {
	var r Reader
	for r.Reset(strings.NewReader(text), testOptions(opts)); ; {
		var row *Row
		if tryFlat {
			var spelled []byte
			r.paused = 0
			if spelled, row = r.NextFlat(nil); row != nil {
				AddFlatLabels(&row.Labels, spelled)
				flat++
			}
		}
		if row == nil {
			var err error
			if row, err = r.Next(); err != nil {
				return append(printed, fmt.Sprint(err, r.Untimed())), flat
			}
		}
		if row.Err != nil {
			printed = append(printed, fmt.Sprint(row.Line, row.Err))
		} else {
			printed = append(printed, fmt.Sprintf("%d: %x@%d %q", row.Line, math.Float64bits(row.Value), row.Time, row.Labels))
		}
	}
}

func checkFlat(t *testing.T, text string) (flat int) {
	t.Helper()
	for _, opts := range []Options{{}, {ValueField: "n"}, {TimeField: "t", ValueField: "n", Decimal: DecimalComma}, {TimeField: "n", ValueField: "n"}} {
		want, _ := readAll(text, opts, false)
		got, count := readAll(text, opts, true)
		if flat += count; !slices.Equal(got, want) {
			t.Fatalf("%.500q with %+v:\n got %.500q\nwant %.500q", text, opts, got, want)
		}
	}
	return flat
}

func nearlyFlatObject(rng *rand.Rand) string {
	pick := func(from ...string) string { return from[rng.IntN(1+rng.IntN(len(from)))] }
	var members []string
	for range rng.IntN(5) {
		members = append(members, pick(`"a"`, `"n"`, `"timestamp"`, `"t"`, `"N"`, `"Timestamp"`, `""`, `"\u006e"`)+pick(":", ": ", ":", " :")+pick(
			`1700000000`, `"1700000000"`, `"x, y}"`, `""`, `-0.0`, `"1,5"`, `1.7e9`, `20240201.0`, `007`, `.0`, `-.5`, `-`, `+1`, `"2024-02-01"`,
			`null`, `true`, `NaN`, `"\""`, "\"\r\n\"", `{"n":1}`, `[1]`, ``))
	}
	return "{" + strings.Join(members, pick(",", ", ", ",", ",\n")) + pick("}", "}", "}", "}", " }", "")
}

func TestFlatRowsAreReadAsAnyOthers(t *testing.T) {
	rng, flat := ingesttest.Rand(t), 0
	for range 500 {
		text := "{}\n"
		for range 10 {
			text += nearlyFlatObject(rng) + []string{"\n", "\n", "\r\n", ",\n", "", "x\n"}[rng.IntN(6)]
		}
		flat += checkFlat(t, text) + checkFlat(t, "["+text+"]")
	}
	if flat < 1000 {
		t.Errorf("only %d rows were flat", flat)
	}
	for extra := -2; extra <= 2; extra++ {
		checkFlat(t, "{}\n{"+strings.Repeat(`"a":1,`, maxFields+extra)+`"n":1}`)
		checkFlat(t, `{}`+"\n"+`{"a":"`+strings.Repeat("x", maxRowBytes-len(`{"a":""}`)+extra)+`"}x`[:2+extra&1]+"\n{}")
	}
}

func FuzzFlatRows(f *testing.F) {
	f.Add(`{"timestamp":1700000000, "n": "2","a":"b"}` + "\n" + `{"t":"2024-02-01","n":-1.5}`)
	f.Fuzz(func(t *testing.T, text string) { checkFlat(t, "{}\n"+text) })
}
