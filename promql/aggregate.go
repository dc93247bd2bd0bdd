package promql

import (
	"cmp"
	"slices"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/schema"
)

// groupsBy returns the test for the labels that an aggregation groups by.
func groupsBy(e *parser.AggregateExpr) func(name string) bool {
	if e.Without {
		return func(name string) bool { return !schema.IsMetadataLabel(name) && !slices.Contains(e.Grouping, name) }
	}
	return func(name string) bool { return slices.Contains(e.Grouping, name) }
}

func (p *planner) aggregate(e *parser.AggregateExpr, g grid) (*table, error) {
	if t, err := p.stockUniques(e, g); !declined(err) {
		return t, err
	}
	if e.Param != nil {
		if err := p.rewrite(&e.Param, g); err != nil {
			return nil, err
		}
	}
	s := p.scanOf(e.Expr, g)
	if err := s.open(); declined(err) {
		return p.aggregateChild(e, p.rewrite(&e.Expr, g))
	} else if err != nil {
		return nil, err
	}
	if accumulates[e.Op] && !s.givesHistograms() && s.staysDistinct() {
		if t, err := p.aggregateScan(e, s); !declined(err) {
			return t, err
		}
	}
	t, err := p.scanTable(s)
	if err != nil {
		return nil, err
	}
	e.Expr = p.standIn(t, e.Expr)
	return p.aggregateChild(e, nil)
}

// staysDistinct reports whether no two series come out with the same labels.
func (s *scan) staysDistinct() bool {
	if s.keepsName || namesOneMetric(s.selector) || s.engine.opts.experimental {
		return true
	}
	_, firsts := s.selection.Group(isNotName)
	_, distinct := s.selection.Group(func(string) bool { return true })
	return len(firsts) == len(distinct)
}

// aggregateScan adds each series to its group as it is scanned, and keeps none of them.
func (p *planner) aggregateScan(e *parser.AggregateExpr, s *scan) (*table, error) {
	keep := groupsBy(e)
	if inGroup := keep; !s.keepsName && !p.engine.opts.experimental {
		keep = func(name string) bool { return inGroup(name) && isNotName(name) }
	}
	groups, firsts := s.selection.Group(keep)
	var shares [][]accumulator
	err := s.run(len(groups), func(scanner *scanner) func(int) error {
		share := make([]accumulator, len(firsts))
		shares = append(shares, share)
		return func(i int) error {
			found, err := scanner.joined(i)
			if err != nil {
				return err
			}
			return p.accumulate(e.Op, &share[groups[i]], found, s.grid)
		}
	})
	if err != nil {
		return nil, err
	}

	t := &table{grid: s.grid, rows: make([]row, len(firsts))}
	var b labels.ScratchBuilder
	for group, first := range firsts {
		total := &shares[0][group]
		for _, share := range shares[1:] {
			total.merge(e.Op, &share[group])
		}
		if t.rows[group].points, err = total.finish(e.Op); err != nil {
			return nil, err
		}
		if len(t.rows[group].values) > 0 {
			t.rows[group].labels, t.rows[group].dropName = s.selection.Labels(int(first), keep, &b), !s.keepsName
		}
	}
	t.dropEmpty()
	t.sort()
	return t, nil
}

// aggregateChild aggregates a child that has been rewritten, if it has become a table.
func (p *planner) aggregateChild(e *parser.AggregateExpr, err error) (*table, error) {
	child := p.tableOf(e.Expr)
	if err != nil || child == nil || child.hasHistograms() {
		return nil, cmp.Or(err, errDeclined)
	}
	var t *table
	groups := groupRows(child.rows, groupsBy(e))
	switch k, isConstant := constant(e.Param); {
	case accumulates[e.Op]:
		t, err = p.perGroup(child.grid, groups, func(rows []row) (points, error) {
			var total accumulator
			for _, r := range rows {
				if err := p.accumulate(e.Op, &total, r.points, child.grid); err != nil {
					return points{}, err
				}
			}
			return total.finish(e.Op)
		})
	case e.Op == parser.QUANTILE && isConstant && 0 <= k && k <= 1:
		t, err = p.perGroup(child.grid, groups, func(rows []row) (points, error) { return quantileOfRows(k, rows), nil })
	case (e.Op == parser.TOPK || e.Op == parser.BOTTOMK) && isConstant && 1 <= k && k < 1<<31 && child.grid.n > 1:
		// An instant query's answer is ordered by value, which a table is not.
		t = child
		for _, g := range groups {
			keepTop(g.rows, int(k), e.Op == parser.BOTTOMK)
		}
	default:
		return nil, errDeclined
	}
	if err != nil {
		return nil, err
	}
	p.consume(e.Expr)
	t.dropEmpty()
	return t, nil
}

type rowGroup struct {
	labels labels.Labels
	rows   []row
}

// groupRows groups rows by those of their labels that keep accepts, in the order first seen.
func groupRows(rows []row, keep func(name string) bool) []rowGroup {
	var groups []rowGroup
	numbers := map[string]int{}
	var b labels.ScratchBuilder
	var key []byte
	for _, r := range rows {
		b.Reset()
		r.labels.Range(func(l labels.Label) {
			if keep(l.Name) {
				b.Add(l.Name, l.Value)
			}
		})
		kept := b.Labels()
		key = kept.Bytes(key)
		number, ok := numbers[string(key)]
		if !ok {
			number, groups = len(groups), append(groups, rowGroup{labels: kept})
			numbers[string(key)] = number
		}
		groups[number].rows = append(groups[number].rows, r)
	}
	return groups
}

func (p *planner) perGroup(g grid, groups []rowGroup, reduce func([]row) (points, error)) (*table, error) {
	t := &table{grid: g, rows: make([]row, len(groups))}
	return t, parallel(p.ctx, len(groups), func() func(int) error {
		return func(i int) (err error) {
			t.rows[i] = row{labels: groups[i].labels, dropName: slices.ContainsFunc(groups[i].rows, func(r row) bool { return r.dropName })}
			t.rows[i].points, err = reduce(groups[i].rows)
			return err
		}
	})
}
