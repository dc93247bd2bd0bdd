package promapi

import (
	"fmt"
	"math"
	"slices"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// Tolerance reports whether got is close enough to want.
type Tolerance func(got, want float64) bool

// Rounding allows what summing in another order can cause: 1e-9 of the result
// or, in a query whose values cancel, of largestInput. Pass 0 where none do.
func Rounding(largestInput float64) Tolerance {
	return func(got, want float64) bool {
		if math.IsNaN(want) || math.IsInf(want, 0) {
			return series.SameBits(got, want)
		}
		return math.Abs(got-want) <= 1e-9*max(math.Abs(want), largestInput)
	}
}

// Sketch allows the error that Rollcall states for unique counts: one or 0.1%
// up to 7,000, and above that a standard error of 0.81%. It takes four of
// those, which chance exceeds once in 16,000 counts.
func Sketch(got, want float64) bool {
	allowed := max(1, 0.001*want)
	if want > 7000 {
		allowed = 4 * 0.0081 * want
	}
	return got == math.Round(got) && math.Abs(got-want) <= allowed
}

// Diff describes the first difference between two answers, or returns nil.
func Diff(got, want Answer, near Tolerance) error {
	if got.Type != want.Type {
		return fmt.Errorf("result type %q, want %q", got.Type, want.Type)
	}
	if !slices.Equal(got.Strings, want.Strings) {
		return fmt.Errorf("got %q, want %q", got.Strings, want.Strings)
	}
	return DiffSeries(got.Series, want.Series, near)
}

// DiffSeries is Diff for sets of series, whose order does not matter.
func DiffSeries(got, want series.Set, near Tolerance) error {
	unmatched := got.ByLabels()
	if len(unmatched) != len(got) {
		return fmt.Errorf("%d series share %d label sets", len(got), len(unmatched))
	}
	for _, w := range want {
		key := w.Labels.String()
		g, found := unmatched[key]
		if !found {
			return fmt.Errorf("%s is missing (%d series, want %d)", key, len(got), len(want))
		}
		if err := diffSamples(g, w, near); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		delete(unmatched, key)
	}
	for key := range unmatched {
		return fmt.Errorf("%s is extra (%d series, want %d)", key, len(got), len(want))
	}
	return nil
}

func diffSamples(got, want series.Series, near Tolerance) error {
	for i := range min(len(got.Times), len(want.Times)) {
		if got.Times[i] != want.Times[i] || !near(got.Values[i], want.Values[i]) {
			return fmt.Errorf("sample %d is %v at %d ms, want %v at %d ms",
				i, got.Values[i], got.Times[i], want.Values[i], want.Times[i])
		}
	}
	if len(got.Times) != len(want.Times) {
		return fmt.Errorf("%d samples, want %d", len(got.Times), len(want.Times))
	}
	return nil
}
