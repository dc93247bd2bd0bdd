package api

import (
	"strconv"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/api/promjson"
)

// A syntaxNode is an expression in the form that Prometheus's query editor reads.
type syntaxNode map[string]any

// describe returns the syntax tree of expr, and nil for none.
func describe(expr parser.Expr) syntaxNode {
	switch e := expr.(type) {
	case *parser.NumberLiteral:
		return syntaxNode{"type": "numberLiteral", "val": strconv.FormatFloat(e.Val, 'f', -1, 64)}
	case *parser.StringLiteral:
		return syntaxNode{"type": "stringLiteral", "val": e.Val}
	case *parser.ParenExpr:
		return syntaxNode{"type": "parenExpr", "expr": describe(e.Expr)}
	case *parser.UnaryExpr:
		return syntaxNode{"type": "unaryExpr", "op": e.Op.String(), "expr": describe(e.Expr)}
	case *parser.BinaryExpr:
		return syntaxNode{
			"type": "binaryExpr", "op": e.Op.String(), "bool": e.ReturnBool,
			"lhs": describe(e.LHS), "rhs": describe(e.RHS), "matching": describeMatching(e.VectorMatching),
		}
	case *parser.AggregateExpr:
		return syntaxNode{
			"type": "aggregation", "op": e.Op.String(), "expr": describe(e.Expr), "param": describe(e.Param),
			"grouping": orEmpty(e.Grouping), "without": e.Without,
		}
	case *parser.Call:
		return describeCall(e)
	case *parser.VectorSelector:
		return describeSelector(e)
	case *parser.MatrixSelector:
		node := describe(e.VectorSelector)
		node["type"], node["range"], node["rangeExpr"] = "matrixSelector", e.Range.Milliseconds(), describeDuration(e.RangeExpr)
		return node
	case *parser.SubqueryExpr:
		return syntaxNode{
			"type": "subquery", "expr": describe(e.Expr),
			"range": e.Range.Milliseconds(), "rangeExpr": describeDuration(e.RangeExpr),
			"step": e.Step.Milliseconds(), "stepExpr": describeDuration(e.StepExpr),
			"offset": e.OriginalOffset.Milliseconds(), "offsetExpr": describeDuration(e.OriginalOffsetExpr),
			"timestamp": e.Timestamp, "startOrEnd": describeAnchor(e.StartOrEnd),
		}
	default:
		return describeDuration(expr)
	}
}

func describeCall(call *parser.Call) syntaxNode {
	args := make([]syntaxNode, len(call.Args))
	for i, arg := range call.Args {
		args[i] = describe(arg)
	}
	f := call.Func
	return syntaxNode{
		"type": "call", "args": args,
		"func": syntaxNode{"name": f.Name, "argTypes": f.ArgTypes, "variadic": f.Variadic, "returnType": f.ReturnType},
	}
}

func describeSelector(s *parser.VectorSelector) syntaxNode {
	matchers := make([]syntaxNode, len(s.LabelMatchers))
	for i, m := range s.LabelMatchers {
		matchers[i] = syntaxNode{"type": m.Type.String(), "name": m.Name, "value": m.Value}
	}
	return syntaxNode{
		"type": "vectorSelector", "name": s.Name, "matchers": matchers,
		"offset": s.OriginalOffset.Milliseconds(), "offsetExpr": describeDuration(s.OriginalOffsetExpr),
		"timestamp": s.Timestamp, "startOrEnd": describeAnchor(s.StartOrEnd),
		"anchored": s.Anchored, "smoothed": s.Smoothed,
	}
}

func describeMatching(m *parser.VectorMatching) syntaxNode {
	if m == nil {
		return nil
	}
	return syntaxNode{
		"card": m.Card.String(), "on": m.On, "labels": orEmpty(m.MatchingLabels), "include": orEmpty(m.Include),
		"fillValues": syntaxNode{"lhs": m.FillValues.LHS, "rhs": m.FillValues.RHS},
	}
}

// describeDuration describes arithmetic on durations, whose literals say whether they had a unit.
func describeDuration(expr parser.Expr) syntaxNode {
	switch e := expr.(type) {
	case *parser.DurationExpr:
		if e != nil {
			return syntaxNode{
				"type": "durationExpr", "op": e.Op.String(), "wrapped": e.Wrapped,
				"lhs": describeDuration(e.LHS), "rhs": describeDuration(e.RHS),
			}
		}
	case *parser.NumberLiteral:
		node := describe(e)
		node["duration"] = e.Duration
		return node
	}
	return nil
}

// describeAnchor names the start() or end() of an @ modifier, if it has one.
func describeAnchor(anchor parser.ItemType) *string {
	if anchor == 0 {
		return nil
	}
	return new(anchor.String())
}

// orEmpty makes a nil list marshal as [] instead of null.
func orEmpty(names []string) []string { return append([]string{}, names...) }

// expression parses the query parameter. It returns the call's first error, if any.
func (a *API) expression(c *call) (parser.Expr, error) {
	expr, err := a.engine().Parse(c.form.Get("query"))
	if err != nil {
		c.reject("query", err)
	}
	return expr, c.err
}

func (a *API) formatQuery(c *call) error {
	expr, err := a.expression(c)
	if err != nil {
		return err
	}
	c.respond(func(out *promjson.Writer) { out.String(expr.Pretty(0)) })
	return nil
}

func (a *API) parseQuery(c *call) error {
	expr, err := a.expression(c)
	if err != nil {
		return err
	}
	return c.respondMarshaled(describe(expr))
}
