package api

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
)

// Times are clamped to these milliseconds, 73 million years away, so that adding
// a duration to one or subtracting two cannot overflow.
const (
	minTime = -1 << 61
	maxTime = 1 << 61
)

// Prometheus's clients spell "no bound" with these, whose years time.Parse refuses.
const (
	minTimeText = "-292273086-05-16T16:47:06Z"
	maxTimeText = "292277025-08-18T07:12:54.999999999Z"
)

// params reads the parameters of a request and keeps the first error, so that an
// endpoint can read them all and check once.
type params struct {
	form url.Values
	err  error
}

func (p *params) reject(name string, cause error) {
	if p.err == nil {
		p.err = invalidParameter(name, cause)
	}
}

func (p *params) require(names ...string) {
	for _, name := range names {
		if p.form.Get(name) == "" {
			p.reject(name, errors.New("it is required"))
		}
	}
}

// param returns a parameter parsed, or the fallback if it is absent.
func param[T any](p *params, name string, fallback T, parse func(string) (T, error)) T {
	text := p.form.Get(name)
	if text == "" {
		return fallback
	}
	value, err := parse(text)
	if err != nil {
		p.reject(name, err)
	}
	return value
}

// bounds returns start and end, which default to all of time.
func (p *params) bounds() (start, end int64) {
	return param(p, "start", minTime, parseTime), param(p, "end", maxTime, parseTime)
}

// orderedBounds is bounds for the endpoints that refuse an end before the start.
func (p *params) orderedBounds() (start, end int64) {
	if start, end = p.bounds(); end < start {
		p.reject("end", errors.New("end timestamp must not be before start time"))
	}
	return start, end
}

// limit returns the most results wanted, or 0 for all.
func (p *params) limit() int {
	limit := param(p, "limit", 0, strconv.Atoi)
	if limit < 0 {
		p.reject("limit", errors.New("limit must be non-negative"))
	}
	return min(limit, math.MaxInt32)
}

// parseTime reads seconds or RFC 3339, and returns milliseconds.
func parseTime(text string) (int64, error) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(seconds) {
		if math.Abs(seconds) > maxTime/1000 {
			return int64(math.Copysign(maxTime, seconds)), nil
		}
		whole, fraction := math.Modf(seconds)
		return int64(whole)*1000 + int64(math.Round(fraction*1000)), nil
	}
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil {
		return t.UnixMilli(), nil
	}
	switch text {
	case minTimeText:
		return minTime, nil
	case maxTimeText:
		return maxTime, nil
	}
	return 0, fmt.Errorf("cannot parse %q to a valid timestamp", text)
}

// parseDuration reads seconds or PromQL's form, such as 1h30m.
func parseDuration(text string) (time.Duration, error) {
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

func parsePositiveDuration(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d <= 0 {
		err = fmt.Errorf("it must be positive, got %s", d)
	}
	return d, err
}
