package promql

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/storage"
)

// An owner can evaluate an aggregation's operand if that needs only one series at a time.

// pointwise are the functions of an instant vector that look at one sample at a time, and keep its labels but for the name.
var pointwise = strings.Fields(`abs ceil floor round sgn sqrt exp ln log2 log10 clamp clamp_min clamp_max
	sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh deg rad
	minute hour day_of_week day_of_month day_of_year days_in_month month year
	histogram_count histogram_sum histogram_avg histogram_stddev histogram_stdvar`)

// soleLeaf returns nil unless each series of an expression comes from one series of one selector, and from no other.
// The leaf is that selector, or the call that reads it, and is evaluated on the grid returned.
func soleLeaf(expr parser.Expr, g grid) (leaf parser.Expr, _ *parser.VectorSelector, _ grid) {
	switch e := expr.(type) {
	case *parser.VectorSelector:
		if !e.Anchored && !e.Smoothed {
			return e, e, g
		}
	case *parser.ParenExpr:
		return soleLeaf(e.Expr, g)
	case *parser.UnaryExpr:
		return soleLeaf(e.Expr, g)
	case *parser.BinaryExpr:
		return soleLeaf(soleVariable(e.LHS, e.RHS), g)
	case *parser.Call:
		if isAbsence(e) || uniqueFunctions[e.Func.Name] != nil {
			break
		}
		switch arg := soleVariable(e.Args...).(type) {
		case *parser.MatrixSelector:
			_, selector, _ := soleLeaf(arg.VectorSelector, g)
			if selector != nil {
				return e, selector, g
			}
		case *parser.SubqueryExpr:
			return soleLeaf(arg.Expr, g.under(arg))
		case nil:
		default:
			if selector, ok := arg.(*parser.VectorSelector); ok && e.Func.Name == "timestamp" {
				return e, selector, g
			} else if slices.Contains(pointwise, e.Func.Name) {
				return soleLeaf(arg, g)
			}
		}
	}
	return nil, nil, g
}

// soleVariable returns the one operand that is more than numbers and the time, or nil.
func soleVariable(operands ...parser.Expr) (variable parser.Expr) {
	for _, operand := range operands {
		if needsNoSeries(operand) {
			continue
		}
		if variable != nil {
			return nil
		}
		variable = operand
	}
	return variable
}

func needsNoSeries(expr parser.Expr) bool {
	switch e := expr.(type) {
	case *parser.ParenExpr:
		return needsNoSeries(e.Expr)
	case *parser.BinaryExpr:
		return needsNoSeries(e.LHS) && needsNoSeries(e.RHS)
	case *parser.Call:
		return e.Func.Name == "time"
	}
	_, ok := constant(expr)
	return ok
}

// surveyed is a source for an expression whose only scan has been surveyed before.
type surveyed struct {
	local
	done *scan
	// Raw samples are selected over the span that the whole query would have them, since warnings turn on it.
	mint, maxt int64
}

func (d surveyed) querier(int64, int64) storage.Querier {
	return unhinted{d.local.querier(d.mint, d.maxt)}
}

type unhinted struct{ storage.Querier }

func (q unhinted) Select(ctx context.Context, sorted bool, _ *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
	return q.Querier.Select(ctx, sorted, nil, matchers...)
}

func (d surveyed) survey(s *scan) error {
	if d.done == nil || s.grid != d.done.grid {
		return errMalformed
	}
	s.survey, s.selection, s.twins = d.done.survey, d.done.selection, d.done.twins
	return nil
}

// operand evaluates that of an aggregation as if it were a query of its own.
func (o *owner) operand(at place, done *scan) (*table, error) {
	// Rewriting would spoil the nodes that later requests name.
	statement, err := o.parse(o.request)
	if err != nil {
		return nil, err
	}
	e, err := nodeAt[*parser.AggregateExpr](nodesOf(statement.Expr), at.node)
	if err != nil {
		return nil, err
	}
	g := at.grid
	if leaf, _, _ := soleLeaf(e.Expr, g); leaf == nil || g.n == 0 || checkSubqueries(e.Expr, g) != nil {
		return nil, errMalformed
	}
	source := surveyed{local: o.local, done: done}
	source.mint, source.maxt = selectedSpan(*statement, e)
	statement.Expr, statement.Interval = e.Expr, time.Duration(g.step)*time.Millisecond
	statement.Start, statement.End = time.UnixMilli(g.start), time.UnixMilli(g.at(g.n-1))

	o.source, o.folded = source, nil
	defer func() {
		o.source = o.local
		clear(o.tables)
	}()
	if err := o.rewrite(&statement.Expr, g); err != nil || o.tableOf(statement.Expr) != nil {
		return o.tableOf(statement.Expr), err
	}
	value, err := o.evaluate(statement)
	if err != nil {
		return nil, err
	}
	return o.tableFrom(value.(upstream.Matrix), g)
}

// selectedSpan returns the times that Prometheus's engine selects for one part of a query.
func selectedSpan(whole parser.EvalStmt, part parser.Expr) (mint, maxt int64) {
	enclosed := part
	parser.Inspect(whole.Expr, func(node parser.Node, path []parser.Node) error {
		for i := len(path) - 1; i >= 0 && node == part; i-- {
			if subquery, ok := path[i].(*parser.SubqueryExpr); ok {
				around := *subquery
				around.Expr, enclosed = enclosed, &around
			}
		}
		return nil
	})
	whole.Expr = enclosed
	return upstream.FindMinMaxTime(&whole)
}
