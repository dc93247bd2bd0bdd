package promql

import (
	"math"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/schema"
)

var arithmetic = map[parser.ItemType]func(a, b float64) float64{
	parser.ADD:   func(a, b float64) float64 { return a + b },
	parser.SUB:   func(a, b float64) float64 { return a - b },
	parser.MUL:   func(a, b float64) float64 { return a * b },
	parser.DIV:   func(a, b float64) float64 { return a / b },
	parser.POW:   math.Pow,
	parser.MOD:   math.Mod,
	parser.ATAN2: math.Atan2,
}

var comparisons = map[parser.ItemType]func(a, b float64) bool{
	parser.EQLC: func(a, b float64) bool { return a == b },
	parser.NEQ:  func(a, b float64) bool { return a != b },
	parser.GTR:  func(a, b float64) bool { return a > b },
	parser.LSS:  func(a, b float64) bool { return a < b },
	parser.GTE:  func(a, b float64) bool { return a >= b },
	parser.LTE:  func(a, b float64) bool { return a <= b },
}

// operator returns the value of e for two operands, or nil for an operator left to
// the engine. A comparison that holds keeps the left operand, or the right if keepsRight.
func operator(e *parser.BinaryExpr, keepsRight bool) func(a, b float64) float64 {
	holds := comparisons[e.Op]
	if holds == nil {
		return arithmetic[e.Op]
	}
	return func(a, b float64) float64 {
		switch ok := holds(a, b); {
		case e.ReturnBool && ok:
			return 1
		case e.ReturnBool:
			return 0
		case !ok:
			return absent
		case keepsRight:
			return b
		}
		return a
	}
}

// binary computes an operator whose operands have become tables or are constants.
func (p *planner) binary(e *parser.BinaryExpr) (*table, error) {
	left, right := p.tableOf(e.LHS), p.tableOf(e.RHS)
	a, leftIsConstant := constant(e.LHS)
	b, rightIsConstant := constant(e.RHS)
	apply := operator(e, leftIsConstant)
	var t *table
	var err error
	switch {
	case e.Op.IsSetOperator() && left != nil && right != nil:
		t, err = p.combine(e, left, right)
	case apply == nil || left != nil && left.hasHistograms() || right != nil && right.hasHistograms():
		return nil, errDeclined
	case left != nil && rightIsConstant:
		t, err = left, p.mapValues(e, left, func(v float64) float64 { return apply(v, b) })
	case leftIsConstant && right != nil:
		t, err = right, p.mapValues(e, right, func(v float64) float64 { return apply(a, v) })
	case left != nil && right != nil:
		t, err = p.match(e, left, right, apply)
	default:
		return nil, errDeclined
	}
	if err == nil {
		p.consume(e.LHS, e.RHS)
	}
	return t, err
}

func (p *planner) mapValues(e *parser.BinaryExpr, t *table, apply func(float64) float64) error {
	dropsName := arithmetic[e.Op] != nil || e.ReturnBool
	if dropsName && !p.engine.opts.experimental && hasSeveralNames(t.rows) {
		return errDeclined
	}
	for i := range t.rows {
		r := &t.rows[i]
		for j, v := range r.values {
			if !isAbsent(v) {
				r.values[j] = apply(v)
			}
		}
		if dropsName {
			p.dropName(r)
		}
	}
	t.dropEmpty()
	return nil
}

// hasSeveralNames reports whether dropping the rows' names might leave two with the same labels.
func hasSeveralNames(rows []row) bool {
	return slices.ContainsFunc(rows, func(r row) bool {
		return schema.NewMetadataFromLabels(r.labels) != schema.NewMetadataFromLabels(rows[0].labels)
	})
}

// match computes an operator between vectors, if each row matches one other at most
// over the whole query. Whether anything more is an error depends on the step.
func (p *planner) match(e *parser.BinaryExpr, left, right *table, apply func(a, b float64) float64) (*table, error) {
	m := e.VectorMatching
	if m.Card != parser.CardOneToOne && m.Card != parser.CardManyToOne || m.FillValues.LHS != nil || m.FillValues.RHS != nil {
		return nil, errDeclined
	}
	signature := signatureOf(m)
	partners := make(map[string]*row, len(right.rows))
	for i := range right.rows {
		partners[string(signature(right.rows[i].labels))] = &right.rows[i]
	}
	if len(partners) < len(right.rows) {
		return nil, errDeclined
	}

	t := &table{grid: left.grid}
	var matched []*row
	seen := make(map[string]bool, len(left.rows))
	builder := labels.NewBuilder(labels.EmptyLabels())
	for _, r := range left.rows {
		key := signature(r.labels)
		partner := partners[string(key)]
		if partner == nil {
			continue
		}
		result := p.resultLabels(e, r.labels, partner.labels, builder)
		if m.Card == parser.CardManyToOne {
			key = result.Bytes(key)
		}
		if seen[string(key)] {
			return nil, errDeclined
		}
		seen[string(key)] = true
		t.rows, matched = append(t.rows, row{r.points, result, e.ReturnBool}), append(matched, partner)
	}
	if m.On && m.Card == parser.CardOneToOne && len(groupRows(t.rows, func(string) bool { return true })) < len(t.rows) {
		return nil, errDeclined
	}

	for i, r := range t.rows {
		partner := matched[i]
		from, to := max(r.from, partner.from), min(r.to(), partner.to())
		if t.rows[i].points = (points{}); from < to {
			t.rows[i].points = points{from: from, values: r.values[from-r.from : to-r.from]}
			applyAlong(e.Op, apply, t.rows[i].values, partner.values[from-partner.from:])
		}
	}
	t.dropEmpty()
	return t, nil
}

// applyAlong sets each of left to an operator's value for it and its partner. The usual operators need no call.
func applyAlong(op parser.ItemType, apply func(a, b float64) float64, left, right []float64) {
	for j, b := range right[:len(left)] {
		switch a := left[j]; {
		case isAbsent(a) || isAbsent(b):
			left[j] = absent
		case op == parser.DIV:
			left[j] = a / b
		case op == parser.MUL:
			left[j] = a * b
		case op == parser.SUB:
			left[j] = a - b
		default:
			left[j] = apply(a, b)
		}
	}
}

// signatureOf returns a function that gives the labels on which rows match. Its result is valid until its next call.
func signatureOf(m *parser.VectorMatching) func(labels.Labels) []byte {
	names := slices.Clone(m.MatchingLabels)
	if !m.On {
		names = append(names, model.MetricNameLabel, model.MetricTypeLabel, model.MetricUnitLabel)
	}
	slices.Sort(names)
	var key []byte
	return func(ls labels.Labels) []byte {
		if m.On {
			key = ls.BytesWithLabels(key, names...)
		} else {
			key = ls.BytesWithoutLabels(key, names...)
		}
		return key
	}
}

func (p *planner) resultLabels(e *parser.BinaryExpr, left, right labels.Labels, b *labels.Builder) labels.Labels {
	m := e.VectorMatching
	b.Reset(left)
	if arithmetic[e.Op] != nil || e.ReturnBool && !p.engine.opts.experimental {
		schema.Metadata{}.SetToLabels(b)
	}
	switch {
	case m.Card == parser.CardManyToOne:
		for _, name := range m.Include {
			b.Set(name, right.Get(name))
		}
	case m.On:
		b.Keep(m.MatchingLabels...)
	default:
		b.Del(m.MatchingLabels...)
	}
	return b.Labels()
}
