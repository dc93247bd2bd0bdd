package promql

import (
	"cmp"
	"slices"

	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A scan in a cluster takes two requests. The first has the owners select and survey their series. The asked
// node plans on the sum of the surveys as one node would, and sends that sum along with the work.

func (s *survey) carry(w *wire) {
	number(w, &s.begins)
	number(w, &s.traits)
	w.flag(&s.irreplaceable)
	w.flag(&s.hasPlain)
	list(w, &s.folds, func(read *foldedRead) {
		var spelled string
		if !w.reading {
			spelled = read.fold.String()
		}
		w.text(&read.metric)
		w.text(&read.function)
		if w.text(&spelled); w.reading {
			var err error
			read.fold, err = downsample.ParseFold(spelled)
			w.expect(err == nil)
		}
	})
}

func (s *survey) add(o survey) {
	s.begins, s.traits = min(s.begins, o.begins), s.traits|o.traits
	s.irreplaceable, s.hasPlain = s.irreplaceable || o.irreplaceable, s.hasPlain || o.hasPlain
	s.folds = append(s.folds, o.folds...)
}

// A place is a node of the query, and the grid on which it is evaluated.
type place struct {
	node int
	grid grid
}

func (p *place) carry(w *wire) {
	number(w, &p.node)
	p.grid.carry(w)
}

// A surveyRequest is answered by a survey, if the owner has any series.
type surveyRequest struct{ place }

func (c *cluster) survey(s *scan) error {
	s.begins, s.selection, c.holders = downsample.Forever, new(view.Selection), nil
	err := c.askAll(&surveyRequest{place{c.numbers[s.node], s.grid}}, func(from *partner, w *wire) error {
		var part survey
		if part.carry(w); w.expect(!slices.Contains(c.holders, from)) {
			s.add(part)
			c.holders = append(c.holders, from)
		}
		return w.err()
	})
	slices.SortFunc(s.folds, compareReads)
	s.folds = slices.CompactFunc(s.folds, func(a, b foldedRead) bool { return compareReads(a, b) == 0 })
	return err
}

func (r *surveyRequest) answer(o *owner) error {
	node, err := nodeAt[parser.Expr](o.nodes, r.node)
	if err != nil {
		return err
	}
	s := o.scanOf(node, r.grid)
	if matrix, ok := node.(*parser.MatrixSelector); ok {
		s = o.uniqueScan(matrix, r.grid)
	} else if call, ok := node.(*parser.Call); ok && isAbsence(call) {
		s = o.absentScan(call, r.grid)
	}
	if !s.isPlain() {
		return errMalformed
	}
	if err := o.survey(s); err != nil {
		return err
	}
	if o.scans = []*scan{s, o.lastScan()}; len(s.selection.Series) == 0 {
		return nil
	}
	return o.put(s.carry)
}

func (o *owner) lastScan() *scan {
	if len(o.scans) == 0 {
		return nil
	}
	return o.scans[0]
}

// agree opens a scan, so many before the last, on the survey of the whole cluster.
func (o *owner) agree(back int, agreed survey) (*scan, error) {
	if back >= len(o.scans) || o.scans[back] == nil {
		return nil, errMalformed
	}
	s := o.scans[back]
	s.survey = agreed
	return s, s.settle()
}

// A rowsRequest is answered by the rows of the last scan.
type rowsRequest struct{ survey }

func (c *cluster) rows(s *scan) ([]row, error) {
	return c.askRows(c.holders, &rowsRequest{s.survey}, s.grid)
}

func (r *rowsRequest) answer(o *owner) error {
	s, err := o.agree(0, r.survey)
	if err != nil {
		return err
	}
	rows, err := o.rows(s)
	if err != nil {
		return err
	}
	if call, ok := s.node.(*parser.Call); ok && isAbsence(call) {
		return o.putPresence(&table{s.grid, rows})
	}
	return o.putRows(rows, s.grid)
}

// putPresence sends one row, which has a value wherever any has.
func (o *owner) putPresence(t *table) error {
	if t.dropEmpty(); len(t.rows) == 0 {
		return nil
	}
	total, err := o.totalOf(parser.GROUP, t.rows, t.grid)
	if err == nil {
		t.rows[0].points, err = total.finish(parser.GROUP)
	}
	if err != nil {
		return err
	}
	return o.putRows(t.rows[:1], t.grid)
}

func (o *owner) putRows(rows []row, g grid) error {
	for _, r := range rows {
		if r.points = r.trimmed(); len(r.values) == 0 {
			continue
		}
		if err := cmp.Or(o.ctx.Err(), o.put(func(w *wire) { r.carry(w, g) })); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) askRows(owners []*partner, r request, g grid) (rows []row, err error) {
	err = c.askSome(owners, r, func(from *partner, w *wire) error {
		var r row
		r.carry(w, g)
		rows = append(rows, r)
		return cmp.Or(w.err(), c.keep(from, 8*len(r.values)+rowOverhead+sizeOfHistograms(r.histograms)))
	})
	return rows, err
}

// An eventsRequest is for [source.refuseEvents].
type eventsRequest struct {
	place
	function string
	length   int64
}

func (r *eventsRequest) carry(w *wire) {
	r.place.carry(w)
	w.text(&r.function)
	number(w, &r.length)
}

func (c *cluster) refuseEvents(function string, w window) error {
	return c.askAll(&eventsRequest{place{c.numbers[w.selector], w.grid}, function, w.length}, nil)
}

func (r *eventsRequest) answer(o *owner) error {
	selector, err := nodeAt[*parser.VectorSelector](o.nodes, r.node)
	if err != nil {
		return err
	}
	return o.refuseEvents(r.function, window{selector, r.length, r.grid})
}
