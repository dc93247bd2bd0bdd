package promql

import (
	"container/heap"
	"math"

	"github.com/prometheus/prometheus/promql/parser"
)

// stepsOf returns the steps at which any of rows has a value.
func stepsOf(rows []row) (from, to int) {
	from, to = rows[0].from, rows[0].to()
	for _, r := range rows {
		from, to = min(from, r.from), max(to, r.to())
	}
	return from, to
}

// at returns where a step's value is, or nil if it has none.
func (p *points) at(step int) *float64 {
	if i := step - p.from; uint(i) < uint(len(p.values)) && !isAbsent(p.values[i]) {
		return &p.values[i]
	}
	return nil
}

// valuesAt appends the values that rows have at a step.
func valuesAt(dst []float64, rows []row, step int) []float64 {
	for i := range rows {
		if v := rows[i].at(step); v != nil {
			dst = append(dst, *v)
		}
	}
	return dst
}

func quantileOfRows(q float64, rows []row) points {
	from, to := stepsOf(rows)
	result := newPoints(from, to, false)
	var values []float64
	for step := from; step < to; step++ {
		if values = valuesAt(values[:0], rows, step); len(values) > 0 {
			result.values[step-from] = quantile(q, values)
		}
	}
	return result
}

// A ranking is a heap of the best values so far, the worst of them first.
// NaN is the worst of all, whichever end is wanted.
type ranking struct {
	values   []*float64
	smallest bool
	// sparesLeaders keeps the values, too, that were among the best until later rows beat them.
	sparesLeaders bool
}

func (r *ranking) isWorse(a, b float64) bool {
	if r.smallest {
		a, b = b, a
		return a < b || math.IsNaN(b) && !math.IsNaN(a)
	}
	return a < b || math.IsNaN(a) && !math.IsNaN(b)
}

func (r *ranking) bestFirst(a, b float64) int {
	switch {
	case r.isWorse(b, a):
		return -1
	case r.isWorse(a, b):
		return 1
	}
	return 0
}

func (r *ranking) Len() int           { return len(r.values) }
func (r *ranking) Less(i, j int) bool { return r.isWorse(*r.values[i], *r.values[j]) }
func (r *ranking) Swap(i, j int)      { r.values[i], r.values[j] = r.values[j], r.values[i] }
func (r *ranking) Push(v any)         { r.values = append(r.values, v.(*float64)) }

func (r *ranking) Pop() any {
	last := r.values[len(r.values)-1]
	r.values = r.values[:len(r.values)-1]
	return last
}

// ranked returns the k of a topk or bottomk, if it is a constant that the engine would simply use, or else 0.
func ranked(e *parser.AggregateExpr) int {
	if k, ok := constant(e.Param); ok && (e.Op == parser.TOPK || e.Op == parser.BOTTOMK) && 1 <= k && k < math.MaxInt32 {
		return int(k)
	}
	return 0
}

// keepTop makes absent, at each step, all but the k best values of rows.
func (r *ranking) keepTop(rows []row, k int) {
	from, to := stepsOf(rows)
	for step := from; step < to; step++ {
		r.values = r.values[:0]
		for i := range rows {
			switch v := rows[i].at(step); {
			case v == nil:
			case r.Len() < k:
				heap.Push(r, v)
			case r.isWorse(*r.values[0], *v):
				if !r.sparesLeaders {
					*r.values[0] = absent
				}
				r.values[0] = v
				heap.Fix(r, 0)
			default:
				*v = absent
			}
		}
	}
}
