package exposition

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/decimal"
)

// The size of a time tells its unit, from March 1973 on.
const (
	minSeconds      = 1e8
	minMilliseconds = 1e11
	maxMilliseconds = 1 << 53
)

var (
	errShape     = errors.New(`want a series, a value and perhaps a time, such as name{label="value"} 1.5 1700000000000`)
	errTime      = errors.New("is not a number of seconds or milliseconds since 1970")
	errFraction  = errors.New("has a fraction, and Prometheus's format counts whole milliseconds; for seconds, set format=openmetrics")
	errSmallTime = errors.New("is too small to tell seconds from milliseconds; set format=openmetrics or format=prometheus")
)

// readNumbers reads a value, and the time that may follow it.
func (r *reader) readNumbers(text []byte, c *clock) (v float64, t int64, timed bool, err error) {
	valueText, text := cutWord(text)
	timeText, text := cutWord(text)
	if len(valueText) == 0 || len(skipSpace(text)) > 0 {
		return 0, 0, false, errShape
	}
	v, ok := parseValue(valueText)
	if !ok {
		return 0, 0, false, fmt.Errorf("the value %s is not a number such as 1234.5, NaN or +Inf", r.load.Mention(valueText))
	}
	if timed = len(timeText) > 0; timed {
		if t, err = c.read(timeText); err != nil {
			err = fmt.Errorf("the time %s %w", r.load.Mention(timeText), err)
		}
	}
	return v, t, timed, err
}

func parseValue(text []byte) (float64, bool) {
	if v, ok := decimal.Parse(text); ok {
		return v, true
	}
	v, err := strconv.ParseFloat(string(text), 64)
	if math.IsNaN(v) {
		return math.Float64frombits(value.NormalNaN), true
	}
	return v, err == nil && math.IsInf(v, 0)
}

// A clock reads the times of one file.
type clock struct {
	dialect Dialect
	// With Either, these say what sizes it has seen. A small time is taken as in milliseconds.
	small, large bool
}

// read returns milliseconds. Anything finer is cut off.
func (c *clock) read(text []byte) (int64, error) {
	n, ok := decimal.Parse(text)
	if !ok || math.Abs(n) > maxMilliseconds {
		return 0, errTime
	}
	isWhole, inSeconds := n == math.Trunc(n), c.dialect == OpenMetrics
	if c.dialect == Either {
		isSmall := n < minSeconds && isWhole
		c.small, c.large = c.small || isSmall, c.large || !isSmall
		if c.small && c.large {
			return 0, errSmallTime
		}
		inSeconds = !isSmall && n < minMilliseconds
	}
	switch {
	case inSeconds && isWhole:
		return int64(n) * 1000, nil
	case inSeconds:
		// The nearest float may lie just below the millisecond that is spelled.
		ms := math.Round(n * 1000)
		if ms/1000 > n {
			ms--
		}
		return int64(ms), nil
	case c.dialect == Prometheus && bytes.IndexByte(text, '.') >= 0:
		return 0, errFraction
	}
	return int64(n), nil
}

// confirm checks, at the end of the file, the unit that small times were taken in.
func (c *clock) confirm(isOpenMetrics bool) error {
	if c.small && isOpenMetrics {
		return errors.New(`the times were taken as milliseconds, but the file ends in "# EOF" as OpenMetrics does; set format=openmetrics or format=prometheus`)
	}
	return nil
}
