package downsample

import "math"

// AppendMerged appends one row for each run of src. Runs hold a row at least,
// and may overlap, but neither of their ends may go backwards.
func (r *Rows) AppendMerged(src *Rows, runs []Run, need Columns) {
	r.Expand(need)
	var firstT, lastT []int64
	r.FirstT, firstT = extend(r.FirstT, len(runs))
	r.LastT, lastT = extend(r.LastT, len(runs))
	pickFirst(firstT, src.Starts(), runs)
	pickLast(lastT, src.LastT, runs)
	r.AppendMergedValues(src, runs, need)
}

// AppendMergedValues is AppendMerged for a caller that knows the times already.
func (r *Rows) AppendMergedValues(src *Rows, runs []Run, need Columns) {
	if len(runs) == 0 {
		return
	}
	var out [NumColumns][]float64
	for c := range need.All {
		r.Values[c], out[c] = extend(r.Values[c], len(runs))
	}
	if need.Has(Resets) || need.Has(Dropped) {
		r.falls = appendFalls(r.falls[:0], src, Run{runs[0].Lo, runs[len(runs)-1].Hi})
	}
	for c := range need.All {
		dst, column := out[c], src.Column(c)
		switch c {
		case Count:
			mergeCounts(dst, column, runs)
		case First:
			pickFirst(dst, column, runs)
		case Last, Ended:
			pickLast(dst, column, runs)
		case Min:
			mergeExtremes(dst, column, runs, 1)
		case Max:
			mergeExtremes(dst, column, runs, -1)
		case Sum:
			mergeSums(dst, out[SumError], column, src.Column(SumError), runs)
		case M2:
			mergeM2(dst, src, runs)
		case Resets:
			addUp(dst, column, runs)
			addFalls(dst, nil, r.falls, runs)
		case Dropped:
			addUp(dst, column, runs)
			addFalls(dst, src.Column(Last), r.falls, runs)
		case Changes:
			addUp(dst, column, runs)
			addChanges(dst, src, runs)
		case SumError, NumColumns:
		}
	}
}

// MayDrop reports whether merging any rows of a run could give a Dropped other than 0, which is rare.
func (r *Rows) MayDrop(run Run) bool {
	column := r.Column(Dropped)
	after := r.Column(First)[run.Lo+1 : run.Hi]
	return nextFall(after, r.Column(Last)[run.Lo:]) < len(after) || column != nil && !isZero(column[run.Lo:run.Hi])
}

func pickFirst[T int64 | float64](dst, column []T, runs []Run) {
	dst = dst[:len(runs)]
	for i, run := range runs {
		dst[i] = column[run.Lo]
	}
}

func pickLast[T int64 | float64](dst, column []T, runs []Run) {
	if column == nil {
		clear(dst)
		return
	}
	dst = dst[:len(runs)]
	for i, run := range runs {
		dst[i] = column[run.Hi-1]
	}
}

func mergeCounts(dst, counts []float64, runs []Run) {
	if counts != nil {
		addUp(dst, counts, runs)
		return
	}
	dst = dst[:len(runs)]
	for i, run := range runs {
		dst[i] = float64(run.Hi - run.Lo)
	}
}

func addUp(dst, column []float64, runs []Run) {
	if column == nil || isZero(column[runs[0].Lo:runs[len(runs)-1].Hi]) {
		clear(dst)
		return
	}
	for i, run := range runs {
		var total float64
		for _, v := range column[run.Lo:run.Hi] {
			total += v
		}
		dst[i] = total
	}
}

// isZero reports whether every value is +0.
func isZero(vs []float64) bool {
	return len(vs) == 0 || math.Float64bits(vs[0]) == 0 && Identical(vs[1:], vs[:len(vs)-1])
}

// mergeExtremes finds each run's least value, or with a sign of -1 its greatest.
func mergeExtremes(dst, column []float64, runs []Run, sign float64) {
	for i, run := range runs {
		vs := column[run.Lo:run.Hi]
		for len(vs) > 1 && math.IsNaN(vs[0]) {
			vs = vs[1:]
		}
		best := vs[0]
		if sign > 0 {
			for _, v := range vs {
				if v < best {
					best = v
				}
			}
		} else {
			for _, v := range vs {
				if v > best {
					best = v
				}
			}
		}
		dst[i] = best
	}
}

// AddExactly returns a + b, and what rounding took from it. That is NaN if the sum is not finite.
func AddExactly(a, b float64) (sum, lost float64) {
	sum = a + b
	fromB := sum - a
	return sum, (a - (sum - fromB)) + (b - fromB)
}

// Total gives a sum back what AddExactly lost from it.
func Total(sum, lost float64) float64 {
	if lost == 0 || math.IsNaN(lost) {
		return sum
	}
	return sum + lost
}

func mergeSums(dst, dstErrors, sums, errors []float64, runs []Run) {
	for i, run := range runs {
		var sum, lost float64
		for _, v := range sums[run.Lo:run.Hi] {
			var rounding float64
			sum, rounding = AddExactly(sum, v)
			lost += rounding
		}
		if errors != nil {
			for _, rounding := range errors[run.Lo:run.Hi] {
				lost += rounding
			}
		}
		if math.IsNaN(lost) {
			lost = 0
		}
		dst[i], dstErrors[i] = sum, lost
	}
}

// mergeM2 measures from each run's first value, so that a large level costs no
// precision and a constant series gets exactly 0.
func mergeM2(dst []float64, src *Rows, runs []Run) {
	firsts := src.Column(First)
	for i, run := range runs {
		origin := firsts[run.Lo]
		var count, total, m2 float64
		if src.bare {
			vs := firsts[run.Lo:run.Hi]
			for _, v := range vs {
				total += v - origin
			}
			mean := total / float64(len(vs))
			for _, v := range vs {
				m2 += (v - origin - mean) * (v - origin - mean)
			}
			dst[i] = m2
			continue
		}
		counts := src.Values[Count]
		for row := run.Lo; row < run.Hi; row++ {
			count += counts[row]
			total += counts[row] * src.meanFrom(origin, row)
		}
		for row := run.Lo; row < run.Hi; row++ {
			distance := src.meanFrom(origin, row) - total/count
			m2 += src.Values[M2][row] + counts[row]*distance*distance
		}
		dst[i] = m2
	}
}

// meanFrom returns a row's mean less origin.
func (r *Rows) meanFrom(origin float64, row int32) float64 {
	if r.Values[M2][row] == 0 {
		return r.Values[First][row] - origin
	}
	count := r.Values[Count][row]
	return (math.FMA(-count, origin, r.Values[Sum][row]) + r.Values[SumError][row]) / count
}

// appendFalls appends the rows of src[run] that start lower than the one before ended.
func appendFalls(dst []int32, src *Rows, run Run) []int32 {
	after := src.Column(First)[run.Lo+1 : run.Hi]
	before := src.Column(Last)[run.Lo:][:len(after)]
	for i := nextFall(after, before); i < len(after); i += 1 + nextFall(after[i+1:], before[i+1:]) {
		dst = append(dst, run.Lo+1+int32(i))
	}
	return dst
}

// addFalls adds, for each fall inside a run, the value before it, or 1 if lasts is nil.
func addFalls(dst, lasts []float64, falls []int32, runs []Run) {
	for i := 0; i < len(runs) && len(falls) > 0; i++ {
		for len(falls) > 0 && falls[0] <= runs[i].Lo {
			falls = falls[1:]
		}
		for _, row := range falls {
			if row >= runs[i].Hi {
				break
			}
			if lasts == nil {
				dst[i]++
			} else {
				dst[i] += lasts[row-1]
			}
		}
	}
}

func addChanges(dst []float64, src *Rows, runs []Run) {
	firsts, lasts := src.Column(First), src.Column(Last)
	for i, run := range runs {
		after := firsts[run.Lo+1 : run.Hi]
		before := lasts[run.Lo:][:len(after)]
		changes := 0
		for j, v := range after {
			if v != before[j] {
				changes++
			}
			if math.IsNaN(v) && math.IsNaN(before[j]) {
				changes--
			}
		}
		dst[i] += float64(changes)
	}
}
