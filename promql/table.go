package promql

import (
	"errors"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/schema"
	"github.com/prometheus/prometheus/storage"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// absent marks a step with no value. A stale marker means just that, and no result can be one.
var absent = math.Float64frombits(value.StaleNaN)

func isAbsent(v float64) bool { return value.IsStaleNaN(v) }

// points are a series' values at the steps from one on.
type points struct {
	from   int
	values []float64
	// histograms is nil, or stands in for values wherever it has one.
	histograms []*histogram.FloatHistogram
}

// newPoints returns points that are all absent.
func newPoints(from, to int, withHistograms bool) points {
	p := points{from: from, values: make([]float64, to-from)}
	if codec.Fill(p.values, absent); withHistograms {
		p.histograms = make([]*histogram.FloatHistogram, to-from)
	}
	return p
}

func (p points) to() int { return p.from + len(p.values) }

// histogram returns the one that stands in for values[j], or nil.
func (p points) histogram(j int) *histogram.FloatHistogram {
	if p.histograms == nil {
		return nil
	}
	return p.histograms[j]
}

func (p points) hasFloats() bool {
	for j, v := range p.values {
		if !isAbsent(v) && p.histogram(j) == nil {
			return true
		}
	}
	return false
}

// trimmed drops the absent steps at both ends.
func (p points) trimmed() points {
	lo, hi := 0, len(p.values)
	for lo < hi && isAbsent(p.values[lo]) {
		lo++
	}
	for lo < hi && isAbsent(p.values[hi-1]) {
		hi--
	}
	p.from, p.values = p.from+lo, p.values[lo:hi]
	if p.histograms != nil {
		p.histograms = p.histograms[lo:hi]
	}
	return p
}

// A row is one series of a table.
type row struct {
	points
	labels labels.Labels
	// dropName is set if the name is to go. Only with delayed name removal is it still there.
	dropName bool
}

// A table is the result of an instant-vector expression at each step of a grid.
type table struct {
	grid grid
	rows []row
}

// rowOverhead is about the memory of a row without its points.
const rowOverhead = 256

func (t *table) hasHistograms() bool {
	return slices.ContainsFunc(t.rows, func(r row) bool { return r.histograms != nil })
}

// dropEmpty removes the rows that have no points.
func (t *table) dropEmpty() {
	for i := range t.rows {
		t.rows[i].points = t.rows[i].trimmed()
	}
	t.rows = slices.DeleteFunc(t.rows, func(r row) bool { return len(r.values) == 0 })
}

func (t *table) sort() {
	slices.SortFunc(t.rows, func(a, b row) int { return labels.Compare(a.labels, b.labels) })
}

func (p *planner) dropName(r *row) {
	r.dropName = true
	if !p.engine.opts.experimental {
		r.labels = r.labels.DropReserved(schema.IsMetadataLabel)
	}
}

var errSameLabels = errors.New("vector cannot contain metrics with the same labelset")

// sortAndJoin sorts a table, and joins rows with the same labels, which must not share a step.
func (p *planner) sortAndJoin(t *table) error {
	t.sort()
	joined := t.rows[:0]
	for _, r := range t.rows {
		if len(joined) == 0 || !labels.Equal(joined[len(joined)-1].labels, r.labels) {
			joined = append(joined, r)
			continue
		}
		if err := p.join(&joined[len(joined)-1].points, r.points); err != nil {
			return err
		}
	}
	t.rows = joined
	return nil
}

func (p *planner) join(dst *points, src points) error {
	from := min(dst.from, src.from)
	both := newPoints(from, max(dst.to(), src.to()), dst.histograms != nil || src.histograms != nil)
	for _, part := range [...]points{*dst, src} {
		for i, v := range part.values {
			at := part.from - from + i
			if isAbsent(v) {
				continue
			}
			if !isAbsent(both.values[at]) {
				return errSameLabels
			}
			if both.values[at] = v; part.histograms != nil {
				both.histograms[at] = part.histograms[i]
			}
		}
	}
	grown := len(both.values) - len(dst.values)
	*dst = both
	return p.reserve(8 * grown)
}

// matrix converts a table to the engine's form.
func (p *planner) matrix(t *table) (upstream.Matrix, error) {
	total := 0
	for _, r := range t.rows {
		for _, v := range r.values {
			if !isAbsent(v) {
				total++
			}
		}
	}
	if err := p.reserve(total * bytesPerPoint); err != nil {
		return nil, err
	}
	matrix, floats := make(upstream.Matrix, len(t.rows)), make([]upstream.FPoint, 0, total)
	for i, r := range t.rows {
		series, start := upstream.Series{Metric: r.labels, DropName: r.dropName}, len(floats)
		for j, v := range r.values {
			switch at := t.grid.at(r.from + j); {
			case isAbsent(v):
			case r.histograms != nil && r.histograms[j] != nil:
				series.Histograms = append(series.Histograms, upstream.HPoint{T: at, H: r.histograms[j]})
			default:
				floats = append(floats, upstream.FPoint{T: at, F: v})
			}
		}
		series.Floats = slices.Clip(floats[start:])
		matrix[i] = series
	}
	return matrix, nil
}

func storageSeries(matrix upstream.Matrix) []storage.Series {
	all := make([]storage.Series, len(matrix))
	for i, series := range matrix {
		all[i] = upstream.NewStorageSeries(series)
	}
	return all
}

// answer converts the table of a whole query.
func (p *planner) answer(t *table, instant bool) (parser.Value, error) {
	if !instant {
		t.sort()
		return p.matrix(t)
	}
	vector := make(upstream.Vector, len(t.rows))
	for i, r := range t.rows {
		vector[i] = upstream.Sample{Metric: r.labels, T: t.grid.start, F: r.values[0]}
		if r.histograms != nil && r.histograms[0] != nil {
			vector[i].F, vector[i].H = 0, r.histograms[0]
		}
	}
	return vector, nil
}

// tableFrom is the inverse of matrix.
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
