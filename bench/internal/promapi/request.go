// Package promapi asks questions through the Prometheus HTTP API and compares
// the answers.
//
// A [Request] is a value, so one request can go to several servers. Every kind
// of answer decodes to a [series.Set]: an instant vector has one sample a
// series, a scalar has no labels, and a list of series or names has no samples.
// Each count, sum and bucket of native histograms is one more series.
// [Diff] can therefore compare any two, under a [Tolerance].
package promapi

import (
	"net/url"
	"strconv"
	"time"
)

// Request is one call of the API.
type Request struct {
	path   string
	params url.Values
}

// Instant evaluates expr at one time.
func Instant(expr string, at time.Time) Request {
	return Request{"query", url.Values{"query": {expr}, "time": {seconds(at.UnixMilli())}}}
}

// Range evaluates expr at every step from start to end.
func Range(expr string, start, end time.Time, step time.Duration) Request {
	params := between(start, end, nil)
	params.Set("query", expr)
	params.Set("step", seconds(step.Milliseconds()))
	return Request{"query_range", params}
}

// Series lists the series that match any of the selectors.
func Series(start, end time.Time, selectors ...string) Request {
	return Request{"series", between(start, end, selectors)}
}

// LabelNames lists the label names of the matching series, or of all.
func LabelNames(start, end time.Time, selectors ...string) Request {
	return Request{"labels", between(start, end, selectors)}
}

// LabelValues lists a label's values in the matching series, or in all.
func LabelValues(name string, start, end time.Time, selectors ...string) Request {
	return Request{"label/" + name + "/values", between(start, end, selectors)}
}

// String spells the request out for a person.
func (r Request) String() string {
	params, _ := url.QueryUnescape(r.params.Encode()) // It undoes Encode, so it cannot fail.
	return r.path + "?" + params
}

func between(start, end time.Time, selectors []string) url.Values {
	return url.Values{"start": {seconds(start.UnixMilli())}, "end": {seconds(end.UnixMilli())}, "match[]": selectors}
}

func seconds(millis int64) string { return strconv.FormatFloat(float64(millis)/1000, 'f', -1, 64) }
