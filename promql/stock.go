package promql

import (
	"fmt"
	"slices"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// stockUniques answers from sketches the way in which stock PromQL counts a label's values:
//
//	count by (g) (count by (g, userId) (count_over_time(events[1d])))
//	count by (g) (sum by (g, userId) (increase(counter[1d])) > 0)
//
// It declines any other query, and this one too unless a rule has sketched that label.
func (p *planner) stockUniques(outer *parser.AggregateExpr, g grid) (*table, error) {
	below, positiveSums := cutPositive(outer.Expr)
	inner, ok := below.(*parser.AggregateExpr)
	if !ok || outer.Op != parser.COUNT || outer.Without || inner.Without {
		return nil, errDeclined
	}
	below, positive := cutPositive(inner.Expr)
	call, ok := below.(*parser.Call)
	if !ok || len(call.Args) != 1 {
		return nil, errDeclined
	}
	matrix, ok := call.Args[0].(*parser.MatrixSelector)
	addsUp := inner.Op == parser.SUM || inner.Op == parser.MAX
	if !ok || !addsUp && inner.Op != parser.COUNT && inner.Op != parser.GROUP {
		return nil, errDeclined
	}
	var kind downsample.Kind
	switch name := call.Func.Name; {
	case name == "count_over_time" || name == "present_over_time":
		kind = downsample.KindEvent
	case (name == "increase" || name == "rate") && (positive || positiveSums):
		kind = downsample.KindCounter
	default:
		return nil, errDeclined
	}

	s, err := p.openUnique(matrix, g)
	if err != nil {
		return nil, err
	}
	label := sketchedLabel(s.folds, kind, inner.Grouping)
	if label == "" || slices.Contains(outer.Grouping, label) {
		return nil, errDeclined
	}
	grouping := slices.DeleteFunc(slices.Clone(inner.Grouping), func(name string) bool { return name == label || !isNotName(name) })
	t, err := p.countUniques(uniqueCount, []*scan{s}, label, grouping)
	if err != nil {
		return nil, err
	}
	if kind == downsample.KindCounter && !positive && !addsUp {
		p.annotations.Add(fmt.Errorf("only the values of %q whose counters rose are counted, as the rule (%s) keeps no others: "+
			"to ask for just that, put > 0 inside %s", label, s.folds[0].fold.Describe(), inner.Op))
	}
	// The outer count adds up the groups that only the inner one tells apart.
	return p.aggregateChild(&parser.AggregateExpr{Op: parser.SUM, Grouping: outer.Grouping, Expr: p.standIn(t, inner)}, nil)
}

// sketchedLabel returns one of names that some rule sketches, if all rules are of the given kind.
func sketchedLabel(reads []foldedRead, kind downsample.Kind, names []string) (label string) {
	for _, read := range reads {
		if read.fold.Kind != kind {
			return ""
		}
		for _, name := range read.fold.Unique {
			if slices.Contains(names, name) {
				label = name
			}
		}
	}
	return label
}

// cutPositive takes parentheses and a "> 0" off an expression.
func cutPositive(expr parser.Expr) (rest parser.Expr, found bool) {
	switch e := expr.(type) {
	case *parser.ParenExpr:
		return cutPositive(e.Expr)
	case *parser.BinaryExpr:
		if limit, ok := constant(e.RHS); ok && limit == 0 && e.Op == parser.GTR && !e.ReturnBool {
			rest, _ = cutPositive(e.LHS)
			return rest, true
		}
	}
	return expr, false
}
