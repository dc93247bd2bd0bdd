package raw

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// Repeats says what becomes of samples that share a time.
type Repeats uint8

// The ways to treat samples that share a time.
const (
	LastWins     Repeats = iota // plain series; but between two with versions for notes, the greater wins
	KeepDistinct                // exemplars
	KeepAll                     // events
)

// Sort puts samples that are in the order of writing into time order. It
// reports whether anything changed.
func (s *Samples) Sort(repeats Repeats) bool { return new(Sorter).Sort(s, repeats) }

// A Sorter sorts one series after another. Those of a target arrive alike, so it reuses the last order when it can.
type Sorter struct {
	times   []int64
	repeats Repeats
	order   []int32
	values  []float64
}

// Sort is [Samples.Sort]. It writes over the times and values of s.
func (o *Sorter) Sort(s *Samples, repeats Repeats) bool {
	ordered := true
	for i := 1; i < len(s.T) && ordered; i++ {
		ordered = s.T[i-1] < s.T[i] || s.T[i-1] == s.T[i] && repeats == KeepAll
	}
	if ordered {
		return false
	}
	if repeats != o.repeats || len(s.Notes) > 0 || !downsample.Identical(s.T, o.times) {
		o.times, o.repeats, o.order = append(o.times[:0], s.T...), repeats, s.order(repeats)
	}
	o.values = append(o.values[:0], s.V...)
	s.T, s.V = s.T[:len(o.order)], s.V[:len(o.order)]
	for i, at := range o.order {
		s.T[i], s.V[i] = o.times[at], o.values[at]
	}
	// Notes have a say in the order, which then fits no other series.
	if len(s.Notes) > 0 {
		o.times = o.times[:0]
	}
	s.Start, s.H, s.Notes = pick(s.Start, o.order), pick(s.H, o.order), pick(s.Notes, o.order)
	return true
}

// order returns the positions of the samples that are kept, by time.
func (s *Samples) order(repeats Repeats) []int32 {
	type key struct {
		t  int64
		at int32
	}
	order := make([]key, s.Len())
	for i, t := range s.T {
		order[i] = key{t, int32(i)}
	}
	slices.SortFunc(order, func(a, b key) int {
		switch {
		case a.t != b.t:
			return int(min(max(a.t-b.t, -1), 1))
		case repeats == KeepDistinct:
			return cmp.Or(s.compareContent(a.at, b.at), int(a.at-b.at))
		}
		return int(a.at - b.at)
	})
	kept := make([]int32, 0, len(order))
	for _, next := range order {
		at := next.at
		switch last := len(kept) - 1; {
		case last < 0 || s.T[kept[last]] != s.T[at] || repeats == KeepAll || repeats == KeepDistinct && s.compareContent(kept[last], at) != 0:
			kept = append(kept, at)
		case len(s.Notes) == 0 || len(s.Notes[at]) == 0 || bytes.Compare(s.Notes[at], s.Notes[kept[last]]) >= 0:
			kept[last] = at
		}
	}
	return kept
}

func (s *Samples) compareContent(a, b int32) int {
	return cmp.Or(cmp.Compare(math.Float64bits(s.V[a]), math.Float64bits(s.V[b])), bytes.Compare(s.Notes[a], s.Notes[b]))
}

func pick[T any](column []T, order []int32) []T {
	if len(column) == 0 {
		return column
	}
	picked := make([]T, len(order))
	for i, at := range order {
		picked[i] = column[at]
	}
	return picked
}
