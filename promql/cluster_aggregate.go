package promql

import (
	"cmp"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// Where the owners can evaluate an aggregation's operand, they send only a
// digest, whose size follows the groups. Otherwise its leaves come to the asked node as series.

// A digest is what an owner makes of its part of an aggregation's operand.
type digest uint8

const (
	// totals are an accumulator for each group.
	totals digest = iota
	// contenders are the k+1 best values of each group and step.
	contenders
	// partialSums are a few rows for each group, whose sum is that of all.
	partialSums
)

// An aggregateRequest is answered by a digest.
type aggregateRequest struct {
	place
	digest digest
	// isScanned is set if the operand holds a scan, which is the last one surveyed, and isScan if it is nothing more.
	isScanned, isScan bool
	survey            survey
}

func (r *aggregateRequest) carry(w *wire) {
	r.place.carry(w)
	number(w, &r.digest)
	w.flag(&r.isScanned)
	w.flag(&r.isScan)
	r.survey.carry(w)
}

func (c *cluster) aggregate(e *parser.AggregateExpr, g grid) (*table, error) {
	mark := len(c.folded)
	r, owners, err := c.delegate(e, g)
	var t *table
	if err == nil && r.digest == totals {
		if t, err = c.mergeTotals(e, r, owners); declined(err) && e.Op == parser.SUM && r.survey.traits&raw.HasHistograms != 0 {
			r.digest, err = partialSums, nil
		}
	}
	if err == nil && r.digest != totals {
		t, err = c.gather(e, r, owners)
	}
	switch {
	case declined(err):
		c.folded = c.folded[:mark]
		return c.aggregateChild(e, c.rewrite(&e.Expr, g))
	case err != nil || r.digest == totals:
		return t, err
	}
	e.Expr = c.standIn(t, e.Expr)
	return c.aggregateChild(e, nil)
}

// delegate returns the request for an aggregation and whom to send it, or declines.
func (c *cluster) delegate(e *parser.AggregateExpr, g grid) (*aggregateRequest, []*partner, error) {
	leaf, selector, leafGrid := soleLeaf(e.Expr, g)
	if leaf == nil || leafGrid.n == 0 || !accumulates[e.Op] && ranked(e) == 0 {
		return nil, nil, errDeclined
	}
	r, s := &aggregateRequest{place: place{c.numbers[e], g}}, c.scanOf(leaf, leafGrid)
	if r.isScanned = s.isPlain(); r.isScanned {
		err := s.open()
		if err != nil && !declined(err) {
			return nil, nil, err
		}
		r.survey, r.isScan = s.survey, leaf == e.Expr && err == nil
	}
	switch {
	case !r.isScan && c.engine.opts.experimental:
		// An owner's engine would drop the names whose removal is to be delayed.
		return nil, nil, errDeclined
	case namesOneMetric(selector) || r.isScan && s.isSurelyDistinct():
	case !r.isScanned:
		return nil, nil, errDeclined
	case !r.isScan && ranked(e) > 0:
		// Ties fall by the order of the names, which such an operand may have dropped.
		return nil, nil, errDeclined
	default:
		if err := c.requireDistinct(); err != nil {
			return nil, nil, err
		}
	}
	if ranked(e) > 0 {
		r.digest = contenders
	} else if e.Op == parser.SUM && r.survey.traits&raw.HasHistograms != 0 && (!r.isScan || !s.addsUp(e.Op)) {
		r.digest = partialSums
	}
	if r.isScan {
		return r, c.holders, nil
	}
	err := c.begin()
	return r, c.owners, err
}

func (r *aggregateRequest) answer(o *owner) error {
	e, err := nodeAt[*parser.AggregateExpr](o.nodes, r.node)
	if err != nil {
		return err
	}
	var s *scan
	if r.isScanned {
		if s, err = o.agree(0, r.survey); err != nil && (r.isScan || !declined(err)) {
			return err
		}
	}
	var t *table
	switch {
	case !r.isScan:
		t, err = o.operand(r.place, s)
	case s == nil || s.grid != r.grid:
		return errMalformed
	case r.digest == totals && s.addsUp(e.Op):
		return s.eachTotal(e, func(ls labels.Labels, a *accumulator) error { return o.putTotal(total{ls, !s.keepsName, *a}, r.grid) })
	default:
		t, err = o.scanTable(s)
	}
	if err != nil {
		return err
	}
	return r.putDigest(o, e, t)
}

func (r *aggregateRequest) putDigest(o *owner, e *parser.AggregateExpr, t *table) error {
	groups := groupRows(t.rows, groupsBy(e))
	switch {
	case r.digest == partialSums:
		return o.putPartialSums(groups, r.grid)
	case t.hasHistograms() && e.Op != parser.COUNT && e.Op != parser.GROUP:
		return errDeclined
	case r.digest == contenders:
		return o.putContenders(e, groups, r.grid)
	}
	for _, group := range groups {
		a, err := o.totalOf(e.Op, group.rows, r.grid)
		if err = cmp.Or(err, o.ctx.Err(), o.putTotal(total{group.labels, group.rows[0].dropName, a}, r.grid)); err != nil {
			return err
		}
	}
	return nil
}

// A total is what one owner has of a group.
type total struct {
	labels   labels.Labels
	dropName bool
	accumulator
}

func (t *total) carry(w *wire, g grid) {
	w.labels(&t.labels)
	w.flag(&t.dropName)
	n := w.steps(g, &t.from, len(t.counts))
	w.floats(&t.counts, n)
	w.floats(&t.values, n)
	w.floats(&t.rests, n)
	t.histograms.carry(w, g)
}

func (o *owner) putTotal(t total, g grid) error { return o.put(func(w *wire) { t.carry(w, g) }) }

func (c *cluster) mergeTotals(e *parser.AggregateExpr, r *aggregateRequest, owners []*partner) (*table, error) {
	groups := map[string]*total{}
	var key []byte
	var part total
	err := c.askSome(owners, r, func(from *partner, w *wire) error {
		if part.carry(w, r.grid); w.err() != nil {
			return w.err()
		}
		key = part.labels.Bytes(key)
		group := groups[string(key)]
		if group == nil {
			group = &total{labels: part.labels, dropName: part.dropName}
			groups[string(key)] = group
		}
		cells, size := len(group.counts), 0
		if group.histograms.steps == nil {
			size = sizeOfHistograms(part.histograms.steps)
		}
		group.merge(e.Op, &part.accumulator)
		return c.keep(from, size+(len(group.counts)-cells)*cellSize)
	})
	if err != nil {
		return nil, err
	}
	t := &table{r.grid, make([]row, 0, len(groups))}
	for _, group := range groups {
		found, err := group.finish(e.Op)
		if err != nil {
			return nil, err
		}
		t.rows = append(t.rows, row{found, group.labels, group.dropName})
	}
	t.dropEmpty()
	t.sort()
	return t, nil
}

// gather returns a table whose aggregation is that of the whole operand.
func (c *cluster) gather(e *parser.AggregateExpr, r *aggregateRequest, owners []*partner) (*table, error) {
	rows, err := c.askRows(owners, r, r.grid)
	if err == nil && r.digest == contenders && hasTies(e, rows, r.grid) {
		rows, err = c.askRows(owners, &leadersRequest{r.grid}, r.grid)
	}
	t := &table{r.grid, rows}
	t.sort()
	return t, err
}
