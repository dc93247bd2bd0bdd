package promql

import (
	"math"
	"slices"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// accumulates holds the aggregations that need only a cell for each step.
var accumulates = map[parser.ItemType]bool{
	parser.SUM: true, parser.AVG: true, parser.COUNT: true, parser.GROUP: true,
	parser.MIN: true, parser.MAX: true, parser.STDDEV: true, parser.STDVAR: true,
}

// A cell is what a group has seen at one step.
type cell struct {
	count float64
	// value and rest are a sum and what rounding took from it, an extreme and
	// nothing, or a mean and the sum of squared distances from it.
	value, rest float64
}

const cellSize = 24

// An accumulator is a group's cells at the steps from one on. A group whose
// series lived for a short while needs no cells for the rest of the query.
type accumulator struct {
	from int
	// The cells lie in columns, for the sake of vector instructions.
	counts, values, rests []float64
	// histograms is for a sum only.
	histograms histogramSum
}

func (a *accumulator) to() int { return a.from + len(a.counts) }

func (a *accumulator) cell(step int) cell {
	return cell{a.counts[step-a.from], a.values[step-a.from], a.rests[step-a.from]}
}

func (a *accumulator) add(op parser.ItemType, step int, more cell) {
	c := a.cell(step)
	c.merge(op, more)
	a.counts[step-a.from], a.values[step-a.from], a.rests[step-a.from] = c.count, c.value, c.rest
}

// cover makes room for the steps from from to to, and returns how many cells that took.
// It leaves room to spare, within limit steps, so that it need not grow often.
func (a *accumulator) cover(from, to, limit int) int {
	size := len(a.counts)
	if size == 0 {
		a.from = from
	}
	lo, hi := a.from, a.to()
	if from >= lo && to <= hi {
		return 0
	}
	if from < lo {
		lo = max(min(from, lo-size), 0)
	}
	if to > hi {
		hi = max(to, min(hi+size, limit))
	}
	n := hi - lo
	all := make([]float64, 3*n)
	for i, column := range [...]*[]float64{&a.counts, &a.values, &a.rests} {
		copy(all[i*n+a.from-lo:], *column)
		*column = all[i*n:][:n]
	}
	a.from = lo
	return n - size
}

// accumulate adds a series to a group.
func (p *planner) accumulate(op parser.ItemType, a *accumulator, series points, g grid) error {
	if len(series.values) == 0 {
		return nil
	}
	added := a.cover(series.from, series.to(), g.n) * cellSize
	if op == parser.SUM {
		if added += a.histograms.add(series, g.n); a.histograms.unusual {
			return errDeclined
		}
	}
	if added > 0 {
		if err := p.reserve(added); err != nil {
			return err
		}
	}
	if at := series.from - a.from; op != parser.MIN && op != parser.MAX && op != parser.STDDEV && op != parser.STDVAR {
		downsample.Tally(a.values[at:], a.rests[at:], a.counts[at:], series.values)
		return nil
	}
	for i, v := range series.values {
		if !isAbsent(v) {
			a.add(op, series.from+i, cell{count: 1, value: v})
		}
	}
	return nil
}

func (c *cell) merge(op parser.ItemType, o cell) {
	switch {
	case o.count == 0:
	case c.count == 0:
		c.value, c.rest = o.value, o.rest
	case op == parser.SUM || op == parser.AVG:
		sum, lost := downsample.AddExactly(c.value, o.value)
		c.value, c.rest = sum, c.rest+o.rest+lost
	case op == parser.MIN && o.value < c.value, op == parser.MAX && o.value > c.value,
		(op == parser.MIN || op == parser.MAX) && math.IsNaN(c.value):
		c.value = o.value
	case op == parser.STDDEV || op == parser.STDVAR:
		distance := o.value - c.value
		c.value += distance * o.count / (c.count + o.count)
		c.rest += o.rest + o.count*distance*(o.value-c.value)
	}
	c.count += o.count
}

func (a *accumulator) merge(op parser.ItemType, o *accumulator) {
	if len(o.counts) == 0 {
		return
	}
	a.cover(o.from, o.to(), 0)
	a.histograms.merge(&o.histograms)
	for step := o.from; step < o.to(); step++ {
		a.add(op, step, o.cell(step))
	}
}

// finish uses the accumulator up. It declines a mean whose sum has overflowed.
func (a *accumulator) finish(op parser.ItemType) (points, error) {
	values := a.values
	for i := range values {
		values[i] = a.cell(a.from + i).finish(op)
	}
	if op == parser.AVG && slices.ContainsFunc(values, isInf) {
		return points{}, errDeclined
	}
	return a.histograms.finish(points{from: a.from, values: values})
}

func (c cell) finish(op parser.ItemType) float64 {
	switch {
	case c.count == 0:
		return absent
	case op == parser.SUM:
		return downsample.Total(c.value, c.rest)
	case op == parser.AVG:
		return downsample.Total(c.value/c.count, c.rest/c.count)
	case op == parser.COUNT:
		return c.count
	case op == parser.GROUP:
		return 1
	case op == parser.MIN || op == parser.MAX:
		return c.value
	case isInf(c.value) || math.IsNaN(c.value):
		return math.NaN()
	case op == parser.STDVAR:
		return c.rest / c.count
	}
	return math.Sqrt(c.rest / c.count)
}
