package promql

import (
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
)

// The engine turns its input into a vector for each step, and hashes the labels of each
// sample that comes out. Working along the rows of a table does that once for a series.

// callOnTable computes a call whose arguments have been rewritten, if one has become a table and the rest are constant.
func (p *planner) callOnTable(e *parser.Call, g grid) (*table, error) {
	if e.Func.Name == "label_replace" {
		return p.replaceLabel(e)
	}
	operand := soleVariable(e.Args...)
	subquery, isSubquery := operand.(*parser.SubqueryExpr)
	if isSubquery {
		operand = subquery.Expr
	}
	t := p.tableOf(operand)
	if t == nil || !p.engine.opts.experimental && hasSeveralNames(t.rows) {
		return nil, errDeclined
	}
	var err error
	switch {
	case isSubquery:
		t, err = p.overSubquery(e, subquery, t, g)
	case e.Func.Name == "histogram_quantile":
		t, err = p.histogramQuantile(e, t)
	case slices.Contains(pointwise, e.Func.Name):
		err = p.callPointwise(e, t)
	default:
		err = errDeclined
	}
	if err != nil {
		return nil, err
	}
	p.consume(operand)
	t.dropEmpty()
	return t, nil
}

// callPointwise gives Prometheus's function the points of each row as if they were one vector.
func (p *planner) callPointwise(e *parser.Call, t *table) error {
	call, ofHistograms := upstream.FunctionCalls[e.Func.Name], strings.HasPrefix(e.Func.Name, "histogram_")
	return parallel(p.ctx, len(t.rows), func() func(int) error {
		args := make([]upstream.Vector, len(e.Args))
		for i := 1; i < len(args); i++ {
			v, _ := constant(e.Args[i])
			args[i] = upstream.Vector{{F: v}}
		}
		var helper upstream.EvalNodeHelper
		return func(i int) error {
			r := &t.rows[i]
			args[0] = slices.Grow(args[0][:0], len(r.values))
			for j, v := range r.values {
				if h := r.histogram(j); !isAbsent(v) && ofHistograms == (h != nil) {
					args[0] = append(args[0], upstream.Sample{T: int64(j), F: v, H: h})
				}
				r.values[j] = absent
			}
			// It answers for each sample in turn, or for none.
			helper.Out, _ = call(args, nil, e.Args, &helper)
			for k, result := range helper.Out {
				r.values[args[0][k].T] = result.F
			}
			r.histograms, helper.Out = nil, helper.Out[:0]
			p.dropName(r)
			return nil
		}
	})
}

// replaceLabel leaves it to the engine to say what is wrong with its arguments.
func (p *planner) replaceLabel(e *parser.Call) (*table, error) {
	t := p.tableOf(e.Args[0])
	var texts [4]string
	for i := range texts {
		literal, ok := e.Args[1+i].(*parser.StringLiteral)
		if !ok || t == nil {
			return nil, errDeclined
		}
		texts[i] = literal.Val
	}
	name, template, source := texts[0], texts[1], texts[2]
	pattern, err := regexp.Compile("^(?s:" + texts[3] + ")$")
	if err != nil || !model.UTF8Validation.IsValidLabelName(name) {
		return nil, errDeclined
	}
	replaced := &table{t.grid, slices.Clone(t.rows)}
	builder := labels.NewBuilder(labels.EmptyLabels())
	for i := range replaced.rows {
		r := &replaced.rows[i]
		value := r.labels.Get(source)
		if match := pattern.FindStringSubmatchIndex(value); match != nil {
			builder.Reset(r.labels)
			r.labels = builder.Set(name, string(pattern.ExpandString(nil, template, value, match))).Labels()
			r.dropName = r.dropName && name != model.MetricNameLabel
		}
		if err := p.reserve(int(r.labels.ByteSize())); err != nil {
			return nil, err
		}
	}
	if replaced.mayRepeatLabels() {
		return nil, errDeclined
	}
	p.consume(e.Args[0])
	return replaced, p.ctx.Err()
}

// mayRepeatLabels is false only if no two rows have the same labels.
func (t *table) mayRepeatLabels() bool {
	hashes := make([]uint64, len(t.rows))
	for i, r := range t.rows {
		hashes[i] = r.labels.Hash()
	}
	slices.Sort(hashes)
	return len(slices.Compact(hashes)) < len(t.rows)
}
