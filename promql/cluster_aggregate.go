package promql

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/schema"

	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// If an aggregation's operand needs one series at a time, the owners evaluate it and send only a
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
	switch {
	case err != nil:
	case r.digest == totals:
		var t *table
		if t, err = c.mergeTotals(e, r, owners); err == nil {
			return t, nil
		}
	default:
		var t *table
		if t, err = c.gather(e, r, owners); err == nil {
			e.Expr = c.standIn(t, e.Expr)
			return c.aggregateChild(e, nil)
		}
	}
	if !declined(err) {
		return nil, err
	}
	c.folded = c.folded[:mark]
	return c.aggregateChild(e, c.rewrite(&e.Expr, g))
}

// delegate returns the request for an aggregation and whom to send it, or declines.
func (c *cluster) delegate(e *parser.AggregateExpr, g grid) (*aggregateRequest, []Stream, error) {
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
	default:
		if err := c.requireDistinct(); err != nil {
			return nil, nil, err
		}
	}
	if ranked(e) > 0 {
		r.digest = contenders
	} else if e.Op == parser.SUM && r.survey.traits&raw.HasHistograms != 0 && s.givesHistograms() {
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
	case r.digest == totals && !s.givesHistograms():
		return s.eachTotal(e, func(ls labels.Labels, a *accumulator) error { return o.putTotal(total{ls, !s.keepsName, *a}, r.grid) })
	default:
		t, err = o.scanTable(s)
	}
	if err != nil {
		return err
	}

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

// surveyed is a source for an expression whose only scan has been surveyed before.
type surveyed struct {
	local
	done *scan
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
	statement.Expr, statement.Interval = e.Expr, time.Duration(g.step)*time.Millisecond
	statement.Start, statement.End = time.UnixMilli(g.start), time.UnixMilli(g.at(g.n-1))

	o.source, o.folded = surveyed{o.local, done}, nil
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

func (p *planner) tableFrom(matrix upstream.Matrix, g grid) (*table, error) {
	t := &table{g, make([]row, len(matrix))}
	step := func(at int64) int { return int((at - g.start) / g.step) }
	for i, series := range matrix {
		from, to := g.n, 0
		if n := len(series.Floats); n > 0 {
			from, to = step(series.Floats[0].T), step(series.Floats[n-1].T)+1
		}
		if n := len(series.Histograms); n > 0 {
			from, to = min(from, step(series.Histograms[0].T)), max(to, step(series.Histograms[n-1].T)+1)
		}
		r := row{points: newPoints(from, max(from, to), len(series.Histograms) > 0), labels: series.Metric}
		for _, point := range series.Floats {
			r.values[step(point.T)-from] = point.F
		}
		for _, point := range series.Histograms {
			r.values[step(point.T)-from], r.histograms[step(point.T)-from] = 0, point.H
		}
		if err := p.reserve(8*len(r.values) + rowOverhead); err != nil {
			return nil, err
		}
		t.rows[i] = r
	}
	t.dropEmpty()
	t.sort()
	return t, nil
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
}

func (o *owner) putTotal(t total, g grid) error { return o.put(func(w *wire) { t.carry(w, g) }) }

func (c *cluster) mergeTotals(e *parser.AggregateExpr, r *aggregateRequest, owners []Stream) (*table, error) {
	groups := map[string]*total{}
	var key []byte
	var part total
	err := c.askSome(owners, r, func(_ Stream, w *wire) error {
		if part.carry(w, r.grid); w.err() != nil {
			return w.err()
		}
		key = part.labels.Bytes(key)
		group := groups[string(key)]
		if group == nil {
			group = &total{labels: part.labels, dropName: part.dropName}
			groups[string(key)] = group
		}
		cells := len(group.counts)
		group.merge(e.Op, &part.accumulator)
		return c.reserve((len(group.counts) - cells) * cellSize)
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
func (c *cluster) gather(e *parser.AggregateExpr, r *aggregateRequest, owners []Stream) (*table, error) {
	rows, err := c.askRows(owners, r, r.grid)
	if err == nil && r.digest == contenders && hasTies(e, rows, r.grid) {
		rows, err = c.askRows(owners, &leadersRequest{r.grid}, r.grid)
	}
	t := &table{r.grid, rows}
	t.sort()
	return t, err
}

func (o *owner) putContenders(e *parser.AggregateExpr, groups []rowGroup, g grid) error {
	o.leaders = nil
	for _, group := range groups {
		best := &ranking{smallest: e.Op == parser.BOTTOMK, sparesLeaders: true}
		best.keepTop(group.rows, ranked(e)+1)
		leaders := table{g, group.rows}
		leaders.dropEmpty()
		o.leaders = append(o.leaders, leaders.rows...)
		for i := range leaders.rows {
			leaders.rows[i].values = slices.Clone(leaders.rows[i].values)
		}
		best.sparesLeaders = false
		best.keepTop(leaders.rows, ranked(e)+1)
		if err := o.putRows(leaders.rows, g); err != nil {
			return err
		}
	}
	return nil
}

// hasTies reports whether equal values vie for the last place, or for any where the answer's order shows.
func hasTies(e *parser.AggregateExpr, rows []row, g grid) bool {
	order, k := ranking{smallest: e.Op == parser.BOTTOMK}, ranked(e)
	first := k
	if g.n == 1 {
		first = 1
	}
	var values []float64
	for _, group := range groupRows(rows, groupsBy(e)) {
		from, to := stepsOf(group.rows)
		for step := from; step < to; step++ {
			values = valuesAt(values[:0], group.rows, step)
			slices.SortFunc(values, order.bestFirst)
			for i := first; i <= k && i < len(values); i++ {
				if order.bestFirst(values[i-1], values[i]) == 0 {
					return true
				}
			}
		}
	}
	return false
}

// A leadersRequest settles ties. Which of equal values Prometheus keeps turns on all that were ever among
// the best, as it went through the series in order. Any of those was among the best of its own owner's too.
type leadersRequest struct{ grid }

func (r *leadersRequest) answer(o *owner) error {
	leaders := o.leaders
	o.leaders = nil
	return o.putRows(leaders, r.grid)
}

// A partialSum is the sum of values so alike that adding them gives nothing to warn of.
// The warnings then come from adding the partial sums, which is left to Prometheus's engine.
type partialSum struct {
	floats     exactSum
	sum, error *histogram.FloatHistogram
}

func (s *partialSum) takes(h *histogram.FloatHistogram) bool {
	if s.sum == nil || h == nil {
		return s.sum == h
	}
	return s.sum.Schema == h.Schema && s.sum.CounterResetHint == h.CounterResetHint &&
		s.sum.ZeroThreshold == h.ZeroThreshold && slices.Equal(s.sum.CustomValues, h.CustomValues)
}

// putPartialSums sends each under the labels of one of its group's series, which no other has.
func (o *owner) putPartialSums(groups []rowGroup, g grid) error {
	return parallel(o.ctx, len(groups), func() func(int) error {
		return func(i int) (err error) {
			rows := groups[i].rows
			var out []row
			var sums []partialSum
			from, to := stepsOf(rows)
			for step := from; step < to; step++ {
				if sums, err = addAlike(sums[:0], rows, step); err != nil || o.ctx.Err() != nil {
					return cmp.Or(err, o.ctx.Err())
				}
				for j, s := range sums {
					if j == len(out) {
						out = append(out, row{newPoints(from, to, true), rows[j].labels, rows[j].dropName})
					}
					out[j].values[step-from], out[j].histograms[step-from] = s.floats.total(), s.sum
				}
			}
			for j := range out {
				if !slices.ContainsFunc(out[j].histograms, func(h *histogram.FloatHistogram) bool { return h != nil }) {
					out[j].histograms = nil
				}
			}
			return o.putRows(out, g)
		}
	})
}

// addAlike appends the partial sums of the rows at a step.
func addAlike(sums []partialSum, rows []row, step int) (_ []partialSum, err error) {
	for _, r := range rows {
		v := r.at(step)
		if v == nil {
			continue
		}
		var h *histogram.FloatHistogram
		if r.histograms != nil {
			h = r.histograms[step-r.from]
		}
		switch j := slices.IndexFunc(sums, func(s partialSum) bool { return s.takes(h) }); {
		case j < 0 && h == nil:
			sums = append(sums, partialSum{floats: exactSum{sum: *v}})
		case j < 0:
			sums = append(sums, partialSum{sum: h.Copy()})
		case h == nil:
			sums[j].floats.add(*v)
		default:
			if sums[j].error, _, _, err = sums[j].sum.KahanAdd(h, sums[j].error); err != nil {
				return nil, err
			}
		}
	}
	for _, s := range sums {
		if s.error != nil && err == nil {
			hint := s.sum.CounterResetHint
			_, _, _, err = s.sum.Add(s.error)
			s.sum.CounterResetHint = hint
		}
	}
	return sums, err
}

// A namesRequest is answered by hashes: of each name among the last scan's series, or of each series without its name.
type namesRequest struct{ ofSeries bool }

func (r *namesRequest) carry(w *wire) { w.flag(&r.ofSeries) }

// requireDistinct declines if series of the last scan might differ only in their names.
// Such series lie in different shards, so with several names this takes eight bytes for each series.
func (c *cluster) requireDistinct() error {
	names, err := c.askHashes(&namesRequest{})
	if err != nil || len(slices.Compact(names)) <= 1 {
		return err
	}
	series, err := c.askHashes(&namesRequest{ofSeries: true})
	if err == nil && len(slices.Compact(series)) < len(series) {
		return errDeclined
	}
	return err
}

// askHashes returns them in order.
func (c *cluster) askHashes(r request) (hashes []uint64, err error) {
	err = c.askSome(c.holders, r, func(_ Stream, w *wire) error {
		hashes = append(hashes, w.in.Uint64())
		return c.reserve(8)
	})
	slices.Sort(hashes)
	return hashes, err
}

func (r *namesRequest) answer(o *owner) error {
	s := o.lastScan()
	if s == nil {
		return errMalformed
	}
	distinct, hashed := schema.IsMetadataLabel, schema.IsMetadataLabel
	if r.ofSeries {
		distinct, hashed = func(string) bool { return true }, isNotName
	}
	var b labels.ScratchBuilder
	_, firsts := s.selection.Group(distinct)
	for _, first := range firsts {
		hash := labels.StableHash(s.selection.Labels(int(first), hashed, &b))
		if err := o.put(func(w *wire) { w.hash(&hash) }); err != nil {
			return err
		}
	}
	return nil
}
