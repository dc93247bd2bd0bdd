// Package promtime reads times and durations as the Prometheus API spells them.
package promtime

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
)

// Times are clamped to these milliseconds, 73 million years away, so that adding
// a duration to one or subtracting two cannot overflow.
const (
	Min = -1 << 61
	Max = 1 << 61
)

// Prometheus's clients spell "no bound" with these, whose years time.Parse refuses.
const (
	minText = "-292273086-05-16T16:47:06Z"
	maxText = "292277025-08-18T07:12:54.999999999Z"
)

// ParseTime reads seconds or RFC 3339, and returns milliseconds.
func ParseTime(text string) (int64, error) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(seconds) {
		if math.Abs(seconds) > Max/1000 {
			return int64(math.Copysign(Max, seconds)), nil
		}
		whole, fraction := math.Modf(seconds)
		return int64(whole)*1000 + int64(math.Round(fraction*1000)), nil
	}
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return t.UnixMilli(), nil
	}
	switch text {
	case minText:
		return Min, nil
	case maxText:
		return Max, nil
	}
	return 0, fmt.Errorf("cannot parse %q to a valid timestamp", text)
}

// ParseDuration reads seconds or PromQL's form, such as 1h30m.
func ParseDuration(text string) (time.Duration, error) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		if ns := math.Round(seconds * 1e9); math.Abs(ns) < math.MaxInt64 {
			return time.Duration(ns), nil
		}
		return 0, fmt.Errorf("cannot parse %q to a valid duration. It overflows int64", text)
	}
	if d, err := model.ParseDuration(text); err == nil {
		return time.Duration(d), nil
	}
	return 0, fmt.Errorf("cannot parse %q to a valid duration", text)
}
