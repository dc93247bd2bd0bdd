package promql

import (
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// overSubquery scans the table of a subquery's expression as if its points were raw samples.
func (p *planner) overSubquery(e *parser.Call, subquery *parser.SubqueryExpr, inner *table, g grid) (*table, error) {
	shift := &parser.VectorSelector{Timestamp: subquery.Timestamp, OriginalOffset: subquery.OriginalOffset}
	s := &scan{planner: p, window: window{shift, subquery.Range.Milliseconds(), g}, name: e.Func.Name, function: functions[e.Func.Name], onArrays: arrayFunction(e)}
	// The engine has a notice on the rate of what is not named like a counter.
	checksName := s.isCounterRate() && slices.ContainsFunc(inner.rows, func(r row) bool { return r.labels.Has(model.MetricNameLabel) })
	if s.function == nil && s.onArrays == nil || !s.isPlain() || g.n == 0 || inner.hasHistograms() || checksName {
		return nil, errDeclined
	}
	var ws *windows
	if s.function != nil {
		if err := p.reserve(windowOverhead * g.n); err != nil {
			return nil, err
		}
		ws = p.engine.recent.resolve(s.window, resolution{granularity: 1, rolledThrough: downsample.Never, function: s.function})
	}

	t := &table{g, slices.Clone(inner.rows)}
	return t, parallel(p.ctx, len(t.rows), func() func(int) error {
		scanner := &pointScanner{scanner: scanner{scan: s}, inner: inner.grid}
		return func(i int) error {
			found, err := scanner.over(t.rows[i].points, ws)
			if err != nil {
				return err
			}
			t.rows[i].points = points{from: found.from, values: slices.Clone(found.values)}
			if s.function == nil || !s.function.keepsName {
				p.dropName(&t.rows[i])
			}
			return p.reserve(8*len(found.values) + rowOverhead)
		}
	})
}

// A pointScanner is a scanner of computed points.
type pointScanner struct {
	scanner
	inner     grid
	times     []int64
	values    []float64
	bare, cut downsample.Rows
	cutter    downsample.Cutter
}

// over applies the scan's function to a row. The result is valid until the next call.
func (s *pointScanner) over(row points, ws *windows) (points, error) {
	s.times, s.values = slices.Grow(s.times[:0], len(row.values)), slices.Grow(s.values[:0], len(row.values))
	for j, v := range row.values {
		if !isAbsent(v) {
			s.times, s.values = append(s.times, s.inner.at(row.from+j)), append(s.values, v)
		}
	}
	if s.onArrays != nil {
		_, err := s.eachWindowUntil(0, downsample.Forever, s.times, s.values, s.layArrays())
		return points{values: s.laid}.trimmed(), err
	}
	s.bare.SetSamples(s.times, s.values)
	s.cut.Reset()
	s.cut.AppendCut(&s.bare, s.cutter.Cut(&s.bare, ws.plan.Pieces, ws.plan.SplitLast), ws.plan.Need)
	s.rows = &s.cut
	if found, err := s.finishWindows(ws, s.function); !found || err != nil {
		return points{}, err
	}
	return s.spread(s.finished, nil), nil
}
