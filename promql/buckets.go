package promql

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/common/model"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/util/annotations"
)

// histogramQuantile takes classic histograms or native ones. Anything that the engine would warn about is left to it.
func (p *planner) histogramQuantile(e *parser.Call, t *table) (*table, error) {
	q, ok := validQuantile(e.Args[0])
	if !ok {
		return nil, errDeclined
	}
	var mu sync.Mutex
	note := func(notes annotations.Annotations) {
		if len(notes) > 0 {
			mu.Lock()
			defer mu.Unlock()
			p.annotations.Merge(notes)
		}
	}
	var err error
	if t.hasHistograms() {
		err = p.nativeQuantiles(e, q, t, note)
	} else {
		t, err = p.classicQuantiles(e, q, t, note)
	}
	for i := 0; err == nil && i < len(t.rows); i++ {
		p.dropName(&t.rows[i])
	}
	return t, err
}

// metricNameAt is the name that the engine would have at hand for a notice.
func (p *planner) metricNameAt(r row) string {
	if p.engine.opts.experimental {
		return r.labels.Get(model.MetricNameLabel)
	}
	return ""
}

func (p *planner) nativeQuantiles(e *parser.Call, q float64, t *table, note func(annotations.Annotations)) error {
	if slices.ContainsFunc(t.rows, row.hasFloats) {
		return errDeclined
	}
	return parallel(p.ctx, len(t.rows), func() func(int) error {
		return func(i int) error {
			r := &t.rows[i]
			for j, v := range r.values {
				if !isAbsent(v) {
					var notes annotations.Annotations
					r.values[j], notes = upstream.HistogramQuantile(q, r.histograms[j], p.metricNameAt(*r), e.Args[1].PositionRange())
					note(notes)
				}
			}
			r.histograms = nil
			return nil
		}
	})
}

// upperBound returns NaN unless a row is a bucket.
func upperBound(r row) float64 {
	bound, err := strconv.ParseFloat(r.labels.Get(model.BucketLabel), 64)
	if err != nil {
		return math.NaN()
	}
	return bound
}

func (p *planner) classicQuantiles(e *parser.Call, q float64, t *table, note func(annotations.Annotations)) (*table, error) {
	if slices.ContainsFunc(t.rows, func(r row) bool { return math.IsNaN(upperBound(r)) }) {
		return nil, errDeclined
	}
	return p.perGroup(t.grid, groupRows(t.rows, func(name string) bool { return name != model.BucketLabel }), func(rows []row) (points, error) {
		// Sorted once here, the buckets are found sorted at each step.
		slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(upperBound(a), upperBound(b)) })
		from, to, bounds := t.grid.n, 0, make([]float64, len(rows))
		for i, r := range rows {
			from, to, bounds[i] = min(from, r.from), max(to, r.to()), upperBound(r)
		}
		result, buckets := points{from: from, values: make([]float64, to-from)}, make(upstream.Buckets, len(rows))
		var notes annotations.Annotations
		for step := from; step < to; step++ {
			n := 0
			for i := range rows {
				if count := rows[i].at(step); count != nil {
					buckets[n], n = upstream.Bucket{UpperBound: bounds[i], Count: *count}, n+1
				}
			}
			if result.values[step-from] = absent; n == 0 {
				continue
			}
			value, forced, _, lowest, highest, fall := upstream.BucketQuantile(q, buckets[:n])
			if result.values[step-from] = value; forced {
				notes.Add(annotations.NewHistogramQuantileForcedMonotonicityInfo(p.metricNameAt(rows[0]), e.Args[1].PositionRange(), t.grid.at(step), lowest, highest, fall))
			}
		}
		note(notes)
		return result, p.reserve(8 * len(result.values))
	})
}
