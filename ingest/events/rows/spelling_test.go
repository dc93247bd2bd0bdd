package rows

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

var layouts = []string{
	time.RFC3339, time.RFC3339Nano, time.RFC1123Z, time.RFC822Z, time.DateTime, time.DateOnly,
	"2006-01-02 15:04:05.999999999 -0700 MST", "2006-01-02t15:04:05,000-07", "2006-01-02T15:04", "2006/1/2 3:04:05 PM",
	"20060102", "20060102150405", "20060102T150405Z0700", "02.01.2006 15:04:05", "2-Jan-06", "02/Jan/2006:15:04:05 -0700",
	"January 2, 2006 at 3:04pm", "Monday, 2 January 2006, 15:04 UTC", "Mon Jan 02 2006 15:04:05 GMT-0700 (MST)",
}

func TestTimesMatchTheStandardLibrary(t *testing.T) {
	rng := ingesttest.Rand(t)
	for range 2000 {
		at := time.Unix(2e8+rng.Int64N(28e8), rng.Int64N(1e9)).In(time.FixedZone("CET", (rng.IntN(49)-24)*1800))
		spellings := map[string]int64{
			strconv.FormatInt(at.Unix(), 10):                         at.Unix() * 1000,
			strconv.FormatInt(at.Unix(), 10) + at.Format(".0000000"): at.UnixMilli(),
			strconv.FormatInt(at.UnixMicro(), 10):                    at.UnixMilli(),
			strconv.FormatInt(at.UnixNano(), 10):                     at.UnixMilli(),
		}
		if at.Year() > 1976 { // Earlier ones may read as dates.
			spellings[strconv.FormatInt(at.UnixMilli(), 10)] = at.UnixMilli()
		}
		for _, layout := range layouts {
			want, err := time.Parse(layout, at.Format(layout))
			if err != nil {
				t.Fatal(err)
			}
			spellings[at.Format(layout)] = want.UnixMilli()
		}
		for text, want := range spellings {
			if got, err := parseTime([]byte(text), 0, false); got != want || err != nil {
				t.Fatalf("%s: got %d, %v; want %d", text, got, err, want)
			}
		}
	}
}

func TestTimesAreNotGuessed(t *testing.T) {
	for text, want := range map[string]error{
		"01/02/2024": errAmbiguousDate, "1-2-2024 10:00": errAmbiguousDate, "24/03/15": errAmbiguousDate,
		"2024-02-01 10:00 CST": errZoneName, "45323.5": errSmallTime, "0": errSmallTime, "1.70679E+12": errRoundedTime,
		"202402011504": errDigitsTime, "2023-02-29": errNoSuchTime, "13/13/2024": errNoSuchTime, "2024-02-01T24:00": errNoSuchTime,
		"Feb 1 15:04:05": errTime, "15:04": errTime, "2024-02": errTime, "-1700000000": errTime, "2024-02-01T10:00Zx": errTime,
		"99999999999999999999": errTime, " ": errTime,
	} {
		if got, err := parseTime([]byte(text), 0, false); !errors.Is(err, want) {
			t.Errorf("%s: got %d, %v; want %v", text, got, err, want)
		}
	}
	for _, test := range []struct {
		text  string
		order DateOrder
		want  string
	}{
		{"01/02/2024", DayFirst, "2024-02-01"}, {"1/2/24", MonthFirst, "2024-01-02"}, {"24/03/2015", 0, "2015-03-24"},
		{"3/24/2015 12:30\u202fAM", 0, "2015-03-24"}, {"2/2/2024", 0, "2024-02-02"}, {"Sept. 3rd, 2024", 0, "2024-09-03"},
		{"1.7E9", 0, "2023-11-14"},
	} {
		got, err := parseTime([]byte(test.text), test.order, true)
		if day := time.UnixMilli(got).UTC().Format(time.DateOnly); day != test.want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", test.text, day, err, test.want)
		}
	}
}

func TestNumbersMatchWhatLocalesPrint(t *testing.T) {
	rng := ingesttest.Rand(t)
	for locale, mark := range map[string]DecimalMark{"en": DecimalPoint, "de-CH": DecimalPoint, "de": DecimalComma, "fr": DecimalComma, "sv": DecimalComma} {
		printer := message.NewPrinter(language.MustParse(locale))
		for range 2000 {
			places := rng.IntN(5)
			want := float64((rng.Int64N(2e12)-1e12)>>rng.IntN(40)) / math.Pow10(places)
			text := printer.Sprintf("%."+strconv.Itoa(places)+"f", want)
			if got, err := parseNumber([]byte(text), mark, false); got != want || err != nil {
				t.Fatalf("%s: %q gave %v, %v", locale, text, got, err)
			}
			if got, err := parseNumber([]byte(text), 0, false); !errors.Is(err, errAmbiguousNumber) && (got != want || err != nil) {
				t.Fatalf("%s: %q was guessed to be %v, %v", locale, text, got, err)
			}
		}
	}
}

func TestNumbersAreNotGuessed(t *testing.T) {
	const ambiguous, bad = "is ambiguous", "is not a finite number"
	for text, want := range map[string]string{
		"a;n\nx;1.234": ambiguous, "a\tn\nx\t1,234": ambiguous, "a,n\nx,\"1,234\"": ambiguous, `{"n":"1,234"}`: ambiguous,
		"a,n\nx,1.234": "1.234@", `{"n":1.234}`: "1.234@", "a;n\nx;0.234": "0.234@", "a;n\nx;1,5": "1.5@", "a;n\nx;1.234,5": "1234.5@",
		"a;n\nx;(12)": "-12@", "a;n\nx;1,5E3": "1500@",
		"a;n\nx;1,23,4": bad, "a;n\nx;12%": bad, "a;n\nx;NaN": bad, "a;n\nx;--1": bad, "a;n\nx;1e999": bad, `{"n":true}`: bad,
	} {
		if got := read(text, Options{ValueField: "n"}); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	wantRows(t, `{"n":1.234} {"n":"1.234"}`, Options{ValueField: "n", Decimal: DecimalComma}, "1.234@5", "1234@5")
}

func FuzzSpellings(f *testing.F) {
	for _, layout := range layouts {
		f.Add(layout)
	}
	f.Add("(1.234,5)")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseTime([]byte(text), 0, true)
		if want, wantErr := time.Parse(time.RFC3339, text); wantErr == nil && want.Format(time.RFC3339Nano) == text && err == nil && got != want.UnixMilli() {
			t.Errorf("time %q: got %d, want %d", text, got, want.UnixMilli())
		}
		v, err := parseNumber([]byte(text), 0, false)
		if want, wantErr := strconv.ParseFloat(text, 64); err == nil && (math.IsNaN(v) || math.IsInf(v, 0) || wantErr == nil && v != want) {
			t.Errorf("number %q: got %v", text, v)
		}
	})
}
