package promql

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// errDeclined means that a subtree is left to the engine.
var errDeclined = errors.New("declined")

// A grid is the times at which an expression is evaluated.
type grid struct {
	start, step int64
	n           int
}

func newGrid(start, end, step int64) grid {
	if end < start {
		return grid{start, step, 0}
	}
	return grid{start, step, int((end-start)/step) + 1}
}

func (g grid) at(i int) int64 { return g.start + int64(i)*g.step }

// under returns the grid on which the engine evaluates a subquery's expression.
func (g grid) under(subquery *parser.SubqueryExpr) grid {
	step := cmp.Or(subquery.Step, defaultSubqueryStep).Milliseconds()
	if g.n == 0 {
		return grid{step: step}
	}
	first, last := g.start, g.at(g.n-1)
	if subquery.Timestamp != nil {
		first, last = *subquery.Timestamp, *subquery.Timestamp
	}
	offset := subquery.OriginalOffset.Milliseconds()
	after := first - offset - subquery.Range.Milliseconds()
	start := after / step * step
	if start <= after {
		start += step
	}
	return newGrid(start, last-offset, step)
}

// A planner computes what it can of one query.
type planner struct {
	ctx      context.Context
	engine   *Engine
	snapshot *view.Snapshot
	source   source
	lookback int64

	// tables holds the result behind each stand-in that is still in the query.
	tables map[parser.Expr]*table
	// folded are the reads under rules whose folded labels no aggregation would have removed yet.
	folded      []foldedRead
	annotations annotations.Annotations
	stats       Stats
	memory      atomic.Int64
}

func (e *Engine) newPlanner(ctx context.Context, snapshot *view.Snapshot) *planner {
	p := &planner{ctx: ctx, engine: e, snapshot: snapshot, tables: map[parser.Expr]*table{}}
	p.source = local{p}
	return p
}

// rewrite replaces the subtrees of *expr that it can compute with stand-ins.
func (p *planner) rewrite(expr *parser.Expr, g grid) error {
	t, err := p.compute(*expr, g)
	if declined(err) {
		return nil
	}
	if err == nil {
		*expr = p.standIn(t, *expr)
	}
	return err
}

// compute returns the table of expr, or else rewrites its children and declines.
func (p *planner) compute(expr parser.Expr, g grid) (*table, error) {
	var err error
	mark := len(p.folded)
	switch e := expr.(type) {
	case *parser.VectorSelector:
		return p.scanTable(p.selectorScan(e, g))
	case *parser.Call:
		t, err := p.call(e, g)
		if err == nil || declined(err) {
			err = cmp.Or(refuseFolded("relabel", labelsRead(e), p.folded[mark:], false), err)
		}
		return t, err
	case *parser.AggregateExpr:
		oneSource := hasOneSource(e.Expr)
		t, err := p.aggregate(e, g)
		if err == nil || declined(err) {
			err = cmp.Or(p.checkAggregation(e, p.folded[mark:], oneSource), err)
		}
		p.folded = append(p.folded[:mark], slices.DeleteFunc(p.folded[mark:], func(read foldedRead) bool { return !read.outlasts(e) })...)
		return t, err
	case *parser.BinaryExpr:
		if err = p.rewrite(&e.LHS, g); err == nil {
			err = p.rewrite(&e.RHS, g)
		}
		p.checkComparison(e, p.folded[mark:])
		if m := e.VectorMatching; err == nil && m != nil && m.On {
			err = refuseFolded("match", m.MatchingLabels, p.folded[mark:], false)
		}
		if err == nil {
			return p.binary(e)
		}
	case *parser.ParenExpr:
		return p.compute(e.Expr, g)
	case *parser.UnaryExpr:
		err = p.rewrite(&e.Expr, g)
	case *parser.SubqueryExpr:
		err = p.rewrite(&e.Expr, g.under(e))
	case *parser.StepInvariantExpr:
		err = p.rewrite(&e.Expr, grid{g.start, g.step, min(g.n, 1)})
	}
	return nil, cmp.Or(err, errDeclined)
}

func (p *planner) call(e *parser.Call, g grid) (*table, error) {
	switch {
	case uniqueFunctions[e.Func.Name] != nil:
		return p.uniqueCall(e, g)
	case isAbsence(e):
		if err := p.rewriteAbsent(e, g); !declined(err) {
			return nil, cmp.Or(err, errDeclined)
		}
	default:
		if t, err := p.scanTable(p.callScan(e, g)); !declined(err) {
			return t, err
		}
	}
	for i, arg := range e.Args {
		var err error
		switch {
		case e.Func.Name == "info":
			// It reads offsets and matchers off the selectors in its arguments.
			err = refuseUniqueCounts(arg)
		case isSelector(arg) && readsSelectorItself[e.Func.Name]:
		default:
			if selector, ok := arg.(*parser.MatrixSelector); ok {
				err = p.source.refuseEvents(e.Func.Name, p.matrixWindow(selector, g))
			} else {
				err = p.rewrite(&e.Args[i], g)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return p.callOnTable(e, g)
}

// readsSelectorItself holds the functions that need more of a selector than its values.
var readsSelectorItself = map[string]bool{"timestamp": true, "start_timestamp": true, "absent": true}

func isAbsence(e *parser.Call) bool {
	return e.Func.Name == "absent" || e.Func.Name == "absent_over_time"
}

func isSelector(expr parser.Expr) bool {
	_, ok := expr.(*parser.VectorSelector)
	return ok
}

// rewriteAbsent has the engine look for gaps in a table of what is present. The
// stand-in keeps the selector's matchers, from which the answer takes its labels.
func (p *planner) rewriteAbsent(e *parser.Call, g grid) error {
	s := p.absentScan(e, g)
	t, err := p.scanTable(s)
	if err != nil {
		return err
	}
	matrix := p.standIn(t, e.Args[0]).Args[0].(*parser.MatrixSelector)
	matrix.VectorSelector.(*parser.VectorSelector).LabelMatchers = slices.DeleteFunc(slices.Clone(s.selector.LabelMatchers), func(m *labels.Matcher) bool {
		return m.Name == index.WhereLabel || m.Name == index.BucketLabel
	})
	e.Func, e.Args[0] = parser.Functions["absent_over_time"], matrix
	return nil
}

// standIn returns an expression that gives a table's points, and only those.
// A bare selector would fill the table's gaps by looking back.
func (p *planner) standIn(t *table, replaced parser.Expr) *parser.Call {
	position := replaced.PositionRange()
	call := &parser.Call{
		Func: parser.Functions["last_over_time"],
		Args: parser.Expressions{&parser.MatrixSelector{
			VectorSelector: &parser.VectorSelector{PosRange: position},
			Range:          time.Millisecond,
			EndPos:         position.End,
		}},
		PosRange: position,
	}
	p.tables[call] = t
	return call
}

func (p *planner) tableOf(expr parser.Expr) *table { return p.tables[expr] }

// consume takes stand-ins out of the query, for a parent that has been computed from them.
func (p *planner) consume(exprs ...parser.Expr) {
	for _, expr := range exprs {
		delete(p.tables, expr)
	}
}

// handOver gives the stand-ins their series, for the engine to read.
func (p *planner) handOver() error {
	for expr, t := range p.tables {
		matrix, err := p.matrix(t)
		if err != nil {
			return err
		}
		selector := expr.(*parser.Call).Args[0].(*parser.MatrixSelector).VectorSelector.(*parser.VectorSelector)
		selector.Series = storageSeries(matrix)
	}
	return nil
}

// constant returns the value of a scalar expression made of numbers alone.
func constant(expr parser.Expr) (float64, bool) {
	switch e := expr.(type) {
	case *parser.NumberLiteral:
		return e.Val, true
	case *parser.ParenExpr:
		return constant(e.Expr)
	case *parser.StepInvariantExpr:
		return constant(e.Expr)
	case *parser.BinaryExpr:
		a, okA := constant(e.LHS)
		b, okB := constant(e.RHS)
		if apply := arithmetic[e.Op]; okA && okB && apply != nil {
			return apply(a, b), true
		}
	}
	return 0, false
}
