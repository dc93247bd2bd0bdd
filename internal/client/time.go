package client

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// Forever is the last millisecond that RFC 3339 can spell.
const Forever = 253402300800000 - 1

var layouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

// ParseTime returns the milliseconds of a flag's value, or the fallback if it is empty.
// It takes "now", an offset ("now-1h" or "-1h"), Unix seconds, and a date with or
// without a time, which is in UTC unless it names a zone.
func ParseTime(flag, text string, now time.Time, fallback int64) (int64, error) {
	switch text {
	case "":
		return fallback, nil
	case "now":
		return now.UnixMilli(), nil
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 {
		if seconds > Forever/1000 {
			return 0, fmt.Errorf("%s: %s is past the year 9999; a number is in seconds, not milliseconds", flag, text)
		}
		return int64(math.Round(seconds * 1000)), nil
	}
	if offset := strings.TrimPrefix(text, "now"); offset[0] == '-' || offset[0] == '+' {
		if d, err := model.ParseDuration(offset[1:]); err == nil {
			if offset[0] == '-' {
				d = -d
			}
			return now.Add(time.Duration(d)).UnixMilli(), nil
		}
	}
	for _, layout := range layouts {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t.UnixMilli(), nil
		}
	}
	return 0, fmt.Errorf("%s: %q is not a time, such as now, now-1h, 2026-03-24, 2026-03-24T15:00:00Z or Unix seconds", flag, text)
}

// FormatTime spells milliseconds for the server and for messages.
func FormatTime(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339Nano) }
