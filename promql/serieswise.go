package promql

import (
	"slices"
	"strings"

	"github.com/prometheus/prometheus/promql/parser"
)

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
