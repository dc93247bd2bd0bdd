package downsample

import (
	"cmp"
	"math/bits"
	"slices"
)

// A Column is one of the numbers that a summary keeps.
type Column uint8

// The columns of a summary. Min and Max pass over NaN unless there is nothing else.
const (
	Count    Column = iota // samples, stale markers aside
	First                  // the earliest value
	Last                   // the latest value
	Min                    // the least value
	Max                    // the greatest value
	Sum                    // the values' sum, rounded
	SumError               // what rounding took from Sum
	M2                     // the sum of squared distances from the mean
	Resets                 // times that the value fell
	Dropped                // the sum of the values just before those falls
	Changes                // times that the value changed
	Ended                  // the time of a stale marker that follows the latest value, or 0
	NumColumns
)

// Columns is a set of columns.
type Columns uint16

// AllColumns is what a stored rollup holds.
const AllColumns Columns = 1<<NumColumns - 1

// Needing returns the columns that rows must have for the given ones to be merged.
func Needing(columns ...Column) Columns {
	var set Columns
	for _, c := range columns {
		set |= 1<<c | inputs[c]
	}
	return set
}

var inputs = [NumColumns]Columns{
	Sum:     1 << SumError,
	M2:      1<<Count | 1<<First | 1<<Sum | 1<<SumError,
	Resets:  1<<First | 1<<Last,
	Dropped: 1<<First | 1<<Last,
	Changes: 1<<First | 1<<Last,
}

// Has reports whether c is in the set.
func (set Columns) Has(c Column) bool { return set&(1<<c) != 0 }

// All yields the columns of the set in order.
func (set Columns) All(yield func(Column) bool) {
	for ; set != 0 && yield(Column(bits.TrailingZeros16(uint16(set)))); set &= set - 1 { //nolint:revive // the condition does the work
	}
}

// Rows holds summaries in time order, column by column. Only the columns that
// its user needs are filled.
type Rows struct {
	FirstT, LastT []int64
	Values        [NumColumns][]float64

	// bare rows are single samples, and fill only LastT and Values[Last].
	bare  bool
	falls []int32
}

// Samples returns raw samples as rows, without copying them.
func Samples(times []int64, values []float64) Rows {
	r := Rows{LastT: times, bare: true}
	r.Values[Last] = values
	return r
}

// SetSamples is Samples for rows that hold nothing else.
func (r *Rows) SetSamples(times []int64, values []float64) {
	r.LastT, r.Values[Last], r.bare = times, values, true
}

// Len returns the number of rows.
func (r *Rows) Len() int { return len(r.LastT) }

// Reset removes all rows and keeps their space.
func (r *Rows) Reset() {
	r.FirstT, r.LastT, r.bare = r.FirstT[:0], r.LastT[:0], false
	for c := range r.Values {
		r.Values[c] = r.Values[c][:0]
	}
}

// Starts returns the time of each row's first sample.
func (r *Rows) Starts() []int64 {
	if r.bare {
		return r.LastT
	}
	return r.FirstT
}

// Column returns one number for each row. For rows that are single samples it
// returns nil where the number is the same for all: a Count of 1, and otherwise 0.
func (r *Rows) Column(c Column) []float64 {
	switch {
	case !r.bare:
		return r.Values[c]
	case First <= c && c <= Sum:
		return r.Values[Last]
	}
	return nil
}

// Append appends the rows src[run] as they are.
func (r *Rows) Append(src *Rows, run Run, need Columns) {
	r.Expand(need)
	r.FirstT = append(r.FirstT, src.Starts()[run.Lo:run.Hi]...)
	r.LastT = append(r.LastT, src.LastT[run.Lo:run.Hi]...)
	for c := range need.All {
		r.Values[c] = src.appendColumn(r.Values[c], c, run)
	}
}

// Whole returns the run of all rows.
func (r *Rows) Whole() Run { return Run{0, int32(r.Len())} }

// Expand gives rows that are single samples the needed columns of their own.
func (r *Rows) Expand(need Columns) {
	if !r.bare {
		return
	}
	r.FirstT = append(r.FirstT[:0], r.LastT...)
	for c := range (need &^ (1 << Last)).All {
		r.Values[c] = r.appendColumn(r.Values[c][:0], c, r.Whole())
	}
	r.bare = false
}

func (r *Rows) appendColumn(dst []float64, c Column, run Run) []float64 {
	if column := r.Column(c); column != nil {
		return append(dst, column[run.Lo:run.Hi]...)
	}
	dst, added := extend(dst, int(run.Hi-run.Lo))
	clear(added)
	if c == Count {
		for i := range added {
			added[i] = 1
		}
	}
	return dst
}

// extend lengthens s by n elements, which it also returns, for the caller to set.
func extend[T int64 | float64](s []T, n int) (all, added []T) {
	all = slices.Grow(s, n)[:len(s)+n]
	return all, all[len(s):]
}

// A Sorter puts rows in time order. It is quick for rows that come as a few
// ordered sequences, and quicker still for the same times as in its last call.
type Sorter struct {
	times, spareTimes []int64
	order, spareOrder []int32
	spare             []float64
}

// Sort orders r, and returns where each row was before, or nil if none moved.
func (s *Sorter) Sort(r *Rows, need Columns) []int32 {
	if !Identical(s.times, r.LastT) {
		if slices.IsSorted(r.LastT) {
			return nil
		}
		s.times = append(s.times[:0], r.LastT...)
		s.findOrder()
	}
	r.Expand(need)
	r.FirstT, s.spareTimes = permute(s.spareTimes, r.FirstT, s.order), r.FirstT
	r.LastT, s.spareTimes = permute(s.spareTimes, r.LastT, s.order), r.LastT
	for c := range need.All {
		r.Values[c], s.spare = permute(s.spare, r.Values[c], s.order), r.Values[c]
	}
	return s.order
}

// findOrder merges neighbouring ordered sequences until one is left.
func (s *Sorter) findOrder() {
	s.order = s.order[:0]
	for i := range s.times {
		s.order = append(s.order, int32(i))
	}
	sequence := func(order []int32) int {
		n := min(1, len(order))
		for n < len(order) && s.times[order[n-1]] <= s.times[order[n]] {
			n++
		}
		return n
	}
	for sequence(s.order) < len(s.order) {
		merged := s.spareOrder[:0]
		for rest := s.order; len(rest) > 0; {
			a := rest[:sequence(rest)]
			b := rest[len(a):][:sequence(rest[len(a):])]
			rest = rest[len(a)+len(b):]
			for len(a) > 0 && len(b) > 0 {
				if cmp.Less(s.times[b[0]], s.times[a[0]]) {
					merged, b = append(merged, b[0]), b[1:]
				} else {
					merged, a = append(merged, a[0]), a[1:]
				}
			}
			merged = append(append(merged, a...), b...)
		}
		s.order, s.spareOrder = merged, s.order
	}
}

func permute[T int64 | float64](dst, src []T, order []int32) []T {
	dst, _ = extend(dst[:0], len(order))
	for i, from := range order {
		dst[i] = src[from]
	}
	return dst
}
