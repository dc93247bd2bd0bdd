package client

import (
	"strings"
	"testing"
	"time"
)

var now = time.Date(2026, 3, 24, 15, 0, 0, 0, time.UTC)

func TestTimesAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"":                          "1970-01-01T00:00:00.007Z",
		"now":                       "2026-03-24T15:00:00Z",
		"now-1h30m":                 "2026-03-24T13:30:00Z",
		"-2d":                       "2026-03-22T15:00:00Z",
		"now+5m":                    "2026-03-24T15:05:00Z",
		"1427209200.123":            "2015-03-24T15:00:00.123Z",
		"2015-03-24":                "2015-03-24T00:00:00Z",
		"2015-03-24 15:04":          "2015-03-24T15:04:00Z",
		"2015-03-24T15:04:05.25":    "2015-03-24T15:04:05.25Z",
		"2015-03-24T15:04:05+02:00": "2015-03-24T13:04:05Z",
	} {
		if got, err := ParseTime("--start", text, now, 7); err != nil || FormatTime(got) != want {
			t.Errorf("%q: got %s and %v, want %s", text, FormatTime(got), err, want)
		}
	}
	for text, want := range map[string]string{
		"1427209200000": "not milliseconds", "1h": "now-1h", "-60": "not a time", "NaN": "not a time", "now-": "not a time", "2015-02-30": "not a time",
	} {
		if _, err := ParseTime("--start", text, now, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	f.Add("now-1h")
	f.Add("2015-03-24 15:04")
	f.Fuzz(func(t *testing.T, text string) {
		if ms, err := ParseTime("", text, now, 0); err == nil && ms >= 0 && ms <= Forever {
			if back, err := ParseTime("", FormatTime(ms), now, 0); err != nil || back != ms {
				t.Errorf("%q is %d, and reads back as %d: %v", text, ms, back, err)
			}
		}
	})
}
