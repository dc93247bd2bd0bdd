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
	from  int
	cells []cell
}

// cover makes room for the steps from from to to, and returns their cells.
// It leaves room to spare, within limit steps, so that it need not grow often.
func (a *accumulator) cover(from, to, limit int) []cell {
	if len(a.cells) == 0 {
		a.from, a.cells = from, make([]cell, to-from)
	} else if end := a.from + len(a.cells); from < a.from || to > end {
		lo, hi := a.from, end
		if from < lo {
			lo = max(min(from, lo-len(a.cells)), 0)
		}
		if to > hi {
			hi = max(to, min(hi+len(a.cells), limit))
		}
		cells := make([]cell, hi-lo)
		copy(cells[a.from-lo:], a.cells)
		a.from, a.cells = lo, cells
	}
	return a.cells[from-a.from : to-a.from]
}

// accumulate adds a series to a group.
func (p *planner) accumulate(op parser.ItemType, a *accumulator, series points, g grid) error {
	if len(series.values) == 0 {
		return nil
	}
	before := len(a.cells)
	cells := a.cover(series.from, series.to(), g.n)[:len(series.values)]
	switch op {
	case parser.SUM, parser.AVG:
		addToSums(cells, series.values)
	default:
		for i, v := range series.values {
			if !isAbsent(v) {
				cells[i].merge(op, cell{count: 1, value: v})
			}
		}
	}
	if len(a.cells) == before {
		return nil
	}
	return p.reserve((len(a.cells) - before) * cellSize)
}

func addToSums(cells []cell, values []float64) {
	cells = cells[:len(values)]
	for i, v := range values {
		if c := &cells[i]; !isAbsent(v) {
			sum, lost := downsample.AddExactly(c.value, v)
			c.count, c.value, c.rest = c.count+1, sum, c.rest+lost
		}
	}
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
	if len(o.cells) == 0 {
		return
	}
	cells := a.cover(o.from, o.from+len(o.cells), 0)
	for i, c := range o.cells {
		cells[i].merge(op, c)
	}
}

// finish declines a mean whose sum has overflowed.
func (a *accumulator) finish(op parser.ItemType) (points, error) {
	values := make([]float64, len(a.cells))
	for i, c := range a.cells {
		values[i] = c.finish(op)
	}
	if op == parser.AVG && slices.ContainsFunc(values, isInf) {
		return points{}, errDeclined
	}
	return points{from: a.from, values: values}, nil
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
