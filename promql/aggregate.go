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
	return p.source.aggregate(e, g)
}

func (l local) aggregate(e *parser.AggregateExpr, g grid) (*table, error) {
	s := l.scanOf(e.Expr, g)
	if err := s.open(); declined(err) {
		return l.aggregateChild(e, l.rewrite(&e.Expr, g))
	} else if err != nil {
		return nil, err
	}
	if s.addsUp(e.Op) && s.staysDistinct() {
		if t, err := aggregateScan(e, s); !declined(err) {
			return t, err
		}
	}
	t, err := l.scanTable(s)
	if err != nil {
		return nil, err
	}
	e.Expr = l.standIn(t, e.Expr)
	return l.aggregateChild(e, nil)
}

// addsUp reports whether an aggregation can take the scan's series as they come.
func (s *scan) addsUp(op parser.ItemType) bool {
	return accumulates[op] && (!s.givesHistograms() || op == parser.SUM && s.isCounterRate())
}

// isSurelyDistinct reports whether, whatever its series, no two come out with the same labels.
func (s *scan) isSurelyDistinct() bool {
	return s.keepsName || namesOneMetric(s.selector) || s.engine.opts.experimental
}

// staysDistinct reports whether no two series come out with the same labels.
func (s *scan) staysDistinct() bool {
	if s.isSurelyDistinct() {
		return true
	}
	_, firsts := s.selection.Group(isNotName)
	_, distinct := s.selection.Group(func(string) bool { return true })
	return len(firsts) == len(distinct)
}

// aggregateScan adds each series to its group as it is scanned, and keeps none of them.
func aggregateScan(e *parser.AggregateExpr, s *scan) (*table, error) {
	t := &table{grid: s.grid}
	err := s.eachTotal(e, func(ls labels.Labels, total *accumulator) error {
		found, err := total.finish(e.Op)
		t.rows = append(t.rows, row{found, ls, !s.keepsName})
		return err
	})
	t.dropEmpty()
	t.sort()
	return t, err
}

// eachTotal runs the scan, and passes the groups that have any value.
func (s *scan) eachTotal(e *parser.AggregateExpr, do func(labels.Labels, *accumulator) error) error {
	keep := groupsBy(e)
	if inGroup := keep; !s.keepsName && !s.engine.opts.experimental {
		keep = func(name string) bool { return inGroup(name) && isNotName(name) }
	}
	groups, firsts := s.selection.Group(keep)
	var shares [][]accumulator
	err := s.run(len(groups), func(scanner *scanner) func(int) error {
		share := make([]accumulator, len(firsts))
		shares, scanner.steady.isReused = append(shares, share), true
		return func(i int) error {
			found, err := scanner.joined(i)
			if err != nil {
				return err
			}
			return s.accumulate(e.Op, &share[groups[i]], found, s.grid)
		}
	})

	var b labels.ScratchBuilder
	for group := 0; group < len(firsts) && err == nil; group++ {
		total := &shares[0][group]
		for _, share := range shares[1:] {
			total.merge(e.Op, &share[group])
		}
		if len(total.counts) > 0 {
			err = do(s.selection.Labels(int(firsts[group]), keep, &b), total)
		}
	}
	return err
}

// aggregateChild aggregates a child that has been rewritten, if it has become a table.
func (p *planner) aggregateChild(e *parser.AggregateExpr, err error) (*table, error) {
	child := p.tableOf(e.Expr)
	if err != nil || child == nil || e.Op != parser.SUM && child.hasHistograms() {
		return nil, cmp.Or(err, errDeclined)
	}
	var t *table
	groups := groupRows(child.rows, groupsBy(e))
	switch k, isConstant := constant(e.Param); {
	case accumulates[e.Op]:
		t, err = p.perGroup(child.grid, groups, func(rows []row) (points, error) {
			total, err := p.totalOf(e.Op, rows, child.grid)
			if err != nil {
				return points{}, err
			}
			return total.finish(e.Op)
		})
	case e.Op == parser.QUANTILE && isConstant && 0 <= k && k <= 1:
		t, err = p.perGroup(child.grid, groups, func(rows []row) (points, error) { return quantileOfRows(k, rows), nil })
	case ranked(e) > 0 && child.grid.n > 1:
		// An instant query's answer is ordered by value, which a table is not.
		t = child
		for _, g := range groups {
			(&ranking{smallest: e.Op == parser.BOTTOMK}).keepTop(g.rows, ranked(e))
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

func (p *planner) totalOf(op parser.ItemType, rows []row, g grid) (total accumulator, err error) {
	for i := 0; i < len(rows) && err == nil; i++ {
		err = p.accumulate(op, &total, rows[i].points, g)
	}
	return total, err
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
	var kept labels.Labels
	var key []byte
	for _, r := range rows {
		b.Reset()
		r.labels.Range(func(l labels.Label) {
			if keep(l.Name) {
				b.Add(l.Name, l.Value)
			}
		})
		b.Overwrite(&kept)
		key = kept.Bytes(key)
		number, ok := numbers[string(key)]
		if !ok {
			number, groups = len(groups), append(groups, rowGroup{labels: kept.Copy()})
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
