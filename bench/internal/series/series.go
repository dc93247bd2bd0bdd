// Package series holds the data that every other package passes around: a
// label set with its samples, and recordings, which are files of them.
//
// A recording is gzipped JSON Lines with one series a line:
//
//	{"metric":{"__name__":"up"},"timestamps":[1702412345759],"values":["1"]}
//
// Times are milliseconds and ascend. Values are strings, because JSON numbers
// can hold neither NaN nor the infinities.
package series

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// NameLabel is the label that holds a series' metric name.
const NameLabel = "__name__"

// Labels identifies a series.
type Labels map[string]string

// Names returns the label names in order.
func (l Labels) Names() []string { return slices.Sorted(maps.Keys(l)) }

// String returns a selector that is the same for equal sets, so it serves as a
// map key.
func (l Labels) String() string {
	pairs := l.Names()
	for i, name := range pairs {
		pairs[i] = name + "=" + strconv.Quote(l[name])
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

// Series is a label set with its samples, in time order.
type Series struct {
	Labels Labels
	Times  []int64
	Values []float64
}

// Append adds a sample, which must be newer than the others.
func (s *Series) Append(t int64, v float64) {
	s.Times = append(s.Times, t)
	s.Values = append(s.Values, v)
}

// Set is a recording, or the answer to a query.
type Set []Series

// Samples counts the samples of all series.
func (set Set) Samples() int {
	n := 0
	for _, s := range set {
		n += len(s.Times)
	}
	return n
}

// Span returns the times of the oldest and the newest sample.
func (set Set) Span() (first, last int64) {
	first, last = math.MaxInt64, math.MinInt64
	for _, s := range set {
		if n := len(s.Times); n > 0 {
			first, last = min(first, s.Times[0]), max(last, s.Times[n-1])
		}
	}
	return first, last
}

// ByLabels indexes the series by [Labels.String].
func (set Set) ByLabels() map[string]Series {
	index := make(map[string]Series, len(set))
	for _, s := range set {
		index[s.Labels.String()] = s
	}
	return index
}

// Missing counts the samples of set that other lacks or holds with other bits.
func (set Set) Missing(other Set) int {
	index := other.ByLabels()
	missing := 0
	for _, want := range set {
		got := index[want.Labels.String()]
		for i, t := range want.Times {
			j, found := slices.BinarySearch(got.Times, t)
			if !found || !SameBits(got.Values[j], want.Values[i]) {
				missing++
			}
		}
	}
	return missing
}

// SameBits differs from == in that NaN equals itself and -0 does not equal 0.
func SameBits(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }
