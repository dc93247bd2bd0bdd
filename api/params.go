package api

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rollcall-tsdb/rollcall/api/internal/promtime"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
)

const minTime, maxTime = promtime.Min, promtime.Max

var parseTime, parseDuration = promtime.ParseTime, promtime.ParseDuration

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
func (p *params) orderedBounds() (start, end int64) { return p.ordered(p.bounds()) }

func (p *params) ordered(start, end int64) (int64, int64) {
	if end < start {
		p.reject("end", errors.New("end timestamp must not be before start time"))
	}
	return start, end
}

// timestamp returns a field of a message in milliseconds, or the fallback if it is absent.
func (p *params) timestamp(name string, t *timestamppb.Timestamp, fallback int64) int64 {
	ms, err := rollcallv1.Millis(t, fallback)
	if err != nil {
		p.reject(name, err)
	}
	return ms
}

// period is orderedBounds for the fields of a message.
func (p *params) period(start, end *timestamppb.Timestamp) (int64, int64) {
	return p.ordered(p.timestamp("start", start, minTime), p.timestamp("end", end, maxTime))
}

// limit returns the most results wanted, or 0 for all.
func (p *params) limit() int {
	limit := param(p, "limit", 0, strconv.Atoi)
	if limit < 0 {
		p.reject("limit", errors.New("limit must be non-negative"))
	}
	return min(limit, math.MaxInt32)
}

func parsePositiveDuration(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d <= 0 {
		err = fmt.Errorf("it must be positive, got %s", d)
	}
	return d, err
}
