package promql

import (
	"container/heap"
	"math"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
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

func quantileOfRows(q float64, rows []row) points {
	from, to := stepsOf(rows)
	result := points{from: from, values: make([]float64, to-from)}
	codec.Fill(result.values, absent)
	var values []float64
	for step := from; step < to; step++ {
		values = values[:0]
		for i := range rows {
			if v := rows[i].at(step); v != nil {
				values = append(values, *v)
			}
		}
		if len(values) > 0 {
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
}

func (r *ranking) isWorse(a, b float64) bool {
	if r.smallest {
		a, b = b, a
		return a < b || math.IsNaN(b) && !math.IsNaN(a)
	}
	return a < b || math.IsNaN(a) && !math.IsNaN(b)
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

// keepTop makes absent, at each step, all but the k greatest or smallest values of rows.
func keepTop(rows []row, k int, smallest bool) {
	best := &ranking{smallest: smallest}
	from, to := stepsOf(rows)
	for step := from; step < to; step++ {
		best.values = best.values[:0]
		for i := range rows {
			switch v := rows[i].at(step); {
			case v == nil:
			case best.Len() < k:
				heap.Push(best, v)
			case best.isWorse(*best.values[0], *v):
				*best.values[0], best.values[0] = absent, v
				heap.Fix(best, 0)
			default:
				*v = absent
			}
		}
	}
}
