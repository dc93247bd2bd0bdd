package downsample

import (
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/value"
)

// A Rollup is rows together with, for events, a sketch of each unique label for each row.
type Rollup struct {
	Rows
	Sketches []SketchColumn
	// Exact is set if the sketches are exact sets.
	Exact bool
}

// A SketchColumn holds sketches in their stored form, back to back.
type SketchColumn struct {
	Data []byte
	Ends []int64
}

// At returns the stored sketch of a row.
func (c *SketchColumn) At(row int32) []byte {
	if row == 0 {
		return c.Data[:c.Ends[0]]
	}
	return c.Data[c.Ends[row-1]:c.Ends[row]]
}

// Add takes the column's data with one more sketch appended.
func (c *SketchColumn) Add(data []byte) { c.Data, c.Ends = data, append(c.Ends, int64(len(data))) }

// Reset removes all rows, and readies the rollup for the given number of unique labels.
func (r *Rollup) Reset(labels int) {
	r.Rows.Reset()
	r.Sketches = slices.Grow(r.Sketches[:0], labels)[:labels]
	for i := range r.Sketches {
		r.Sketches[i] = SketchColumn{r.Sketches[i].Data[:0], r.Sketches[i].Ends[:0]}
	}
}

// ResetFor removes all rows, and readies the rollup for a rule's series, or with nil for a plain one.
func (r *Rollup) ResetFor(fold *Fold) {
	if r.Exact = fold != nil && fold.Exact; fold == nil {
		r.Reset(0)
	} else {
		r.Reset(len(fold.Unique))
	}
}

// Append appends the rows src[run] and their sketches.
func (r *Rollup) Append(src *Rollup, run Run) {
	r.Rows.Append(&src.Rows, run, AllColumns)
	for i := range r.Sketches {
		for row := run.Lo; row < run.Hi; row++ {
			r.Sketches[i].Add(append(r.Sketches[i].Data, src.Sketches[i].At(row)...))
		}
	}
}

// A Roller makes rollups. It holds only scratch space, and the zero value is ready.
type Roller struct {
	runs   []Run
	times  []int64
	values []float64
	set    Set
	sorter Sorter
}

func (r *Roller) resetSet(dst *Rollup) {
	if r.set.Reset(); !dst.Exact {
		r.set.Sketch()
	}
}

// Samples appends the hourly rollup of samples, which follow dst's in time.
func (r *Roller) Samples(dst *Rollup, times []int64, values []float64) {
	if len(values) > 0 && math.Abs(values[0]) < math.MaxFloat32 && Identical(values[1:], values[:len(values)-1]) {
		r.constant(dst, times, values)
		return
	}
	liveTimes, liveValues := times, values
	hasStale := slices.ContainsFunc(values, value.IsStaleNaN)
	if hasStale {
		r.times, r.values = DropStale(append(r.times[:0], times...), append(r.values[:0], values...))
		liveTimes, liveValues = r.times, r.values
	}
	src := Samples(liveTimes, liveValues)
	r.runs = AppendRuns(r.runs[:0], liveTimes, Hour)
	dst.AppendMerged(&src, r.runs, AllColumns)
	if !hasStale {
		return
	}
	// A marker belongs to the row of the sample before it, so that no row is without a value.
	for i, v := range values {
		if !value.IsStaleNaN(v) {
			continue
		}
		row := Seek(dst.FirstT, 0, times[i]) - 1
		if row >= 0 && dst.LastT[row] < times[i] && dst.Values[Ended][row] == 0 {
			dst.Values[Ended][row] = float64(times[i])
		}
	}
}

// constant is Samples for a value that never changes and cannot overflow, as about half of all series have.
func (r *Roller) constant(dst *Rollup, times []int64, values []float64) {
	src, first := Samples(times, values), dst.Len()
	r.runs = AppendRuns(r.runs[:0], times, Hour)
	dst.AppendMerged(&src, r.runs, 1<<Count)
	for _, count := range dst.Values[Count][first:] {
		v := values[0]
		sum := float64(count*v) + 0 // never -0
		for c, number := range [NumColumns]float64{First: v, Last: v, Min: v, Max: v, Sum: sum, SumError: math.FMA(count, v, -sum)} {
			if Column(c) != Count {
				dst.Values[c] = append(dst.Values[c], number)
			}
		}
	}
}

// DropStale removes the stale markers from samples, in place.
func DropStale(times []int64, values []float64) ([]int64, []float64) {
	n := 0
	for i, v := range values {
		if !value.IsStaleNaN(v) {
			times[n], values[n] = times[i], v
			n++
		}
	}
	return times[:n], values[:n]
}

// Events appends the rows of events, which are in time order. Each row is
// stamped with its end. hash gives an event's hash for a unique label, or 0.
func (r *Roller) Events(dst *Rollup, times []int64, values []float64, granularity int64, hash func(event int32, label int) uint64) {
	src := Samples(times, values)
	r.runs = AppendRuns(r.runs[:0], times, granularity)
	dst.appendEvents(&src, r.runs, granularity)
	for label := range dst.Sketches {
		column := &dst.Sketches[label]
		for _, run := range r.runs {
			r.resetSet(dst)
			for event := run.Lo; event < run.Hi; event++ {
				if h := hash(event, label); h != 0 {
					r.set.Add(h)
				}
			}
			column.Add(r.set.AppendStored(column.Data, dst.Exact))
		}
	}
}

// eventColumns are those that do not depend on the order in which events came.
const eventColumns Columns = 1<<Count | 1<<Min | 1<<Max | 1<<Sum | 1<<SumError

// appendEvents is AppendMerged for rows of events, which are stamped with their ends.
// The other columns get what costs nothing to store.
func (r *Rows) appendEvents(src *Rows, runs []Run, width int64) {
	start := r.Len()
	r.AppendMerged(src, runs, eventColumns)
	for row := start; row < r.Len(); row++ {
		r.LastT[row] = Ceil(r.LastT[row], width)
	}
	copy(r.FirstT[start:], r.LastT[start:])
	r.Values[First], r.Values[Last] = append(r.Values[First], r.Values[Min][start:]...), append(r.Values[Last], r.Values[Max][start:]...)
	for c := range (AllColumns &^ eventColumns &^ (1<<First | 1<<Last)).All {
		r.Values[c] = append(r.Values[c], make([]float64, len(runs))...)
	}
}

// Coarsen appends one row for each aligned span of the given width in which
// src has any. It sorts src's rows, which leaves them apart from their sketches.
func (r *Roller) Coarsen(dst, src *Rollup, width int64, events bool) error {
	order := r.sorter.Sort(&src.Rows, AllColumns)
	r.runs = AppendRuns(r.runs[:0], src.LastT, width)
	if events {
		dst.appendEvents(&src.Rows, r.runs, width)
	} else {
		dst.AppendMerged(&src.Rows, r.runs, AllColumns)
	}
	for label := range dst.Sketches {
		to, from := &dst.Sketches[label], &src.Sketches[label]
		stored := func(row int32) []byte {
			if order != nil {
				row = order[row]
			}
			return from.At(row)
		}
		for _, run := range r.runs {
			if run.Hi-run.Lo == 1 {
				to.Add(append(to.Data, stored(run.Lo)...))
				continue
			}
			r.resetSet(dst)
			for row := run.Lo; row < run.Hi; row++ {
				if err := r.set.MergeStored(stored(row), dst.Exact); err != nil {
					return err
				}
			}
			to.Add(r.set.AppendStored(to.Data, dst.Exact))
		}
	}
	return nil
}

// Shorten drops the digits that no answer needs and that would cost the most to
// store: what rounding took from each sum, and the last 14 of M2's 52 bits.
func (r *Rows) Shorten() {
	for row := range r.Len() {
		r.Values[Sum][row] = Total(r.Values[Sum][row], r.Values[SumError][row])
		r.Values[SumError][row] = 0
		if m2 := r.Values[M2][row]; m2 > 0 {
			r.Values[M2][row] = math.Float64frombits(math.Float64bits(m2) &^ (1<<14 - 1))
		}
	}
}
