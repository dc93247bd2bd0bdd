package promql

import (
	"slices"

	"github.com/prometheus/prometheus/promql/parser"
)

// putContenders sends the best values, and one more that shows whether the last place is tied. It keeps the leaders.
func (o *owner) putContenders(e *parser.AggregateExpr, groups []rowGroup, g grid) error {
	o.leaders = nil
	for _, group := range groups {
		best := &ranking{smallest: e.Op == parser.BOTTOMK, sparesLeaders: true}
		best.keepTop(group.rows, ranked(e)+1)
		leaders := table{g, group.rows}
		leaders.dropEmpty()
		o.leaders = append(o.leaders, leaders.rows...)
		for i := range leaders.rows {
			leaders.rows[i].values = slices.Clone(leaders.rows[i].values)
		}
		best.sparesLeaders = false
		best.keepTop(leaders.rows, ranked(e)+1)
		if err := o.putRows(leaders.rows, g); err != nil {
			return err
		}
	}
	return nil
}

// hasTies reports whether equal values vie for the last place, or for any where the answer's order shows.
func hasTies(e *parser.AggregateExpr, rows []row, g grid) bool {
	order, k := ranking{smallest: e.Op == parser.BOTTOMK}, ranked(e)
	first := k
	if g.n == 1 {
		first = 1
	}
	var values []float64
	for _, group := range groupRows(rows, groupsBy(e)) {
		from, to := stepsOf(group.rows)
		for step := from; step < to; step++ {
			values = valuesAt(values[:0], group.rows, step)
			slices.SortFunc(values, order.bestFirst)
			for i := first; i <= k && i < len(values); i++ {
				if order.bestFirst(values[i-1], values[i]) == 0 {
					return true
				}
			}
		}
	}
	return false
}

// A leadersRequest settles ties. Which of equal values Prometheus keeps turns on all that were ever among
// the best, as it went through the series in order. Any of those was among the best of its own owner's too.
type leadersRequest struct{ grid }

func (r *leadersRequest) answer(o *owner) error {
	leaders := o.leaders
	o.leaders = nil
	return o.putRows(leaders, r.grid)
}
