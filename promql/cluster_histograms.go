package promql

import (
	"cmp"
	"slices"

	"github.com/prometheus/prometheus/model/histogram"
)

func (s *histogramSum) carry(w *wire, g grid) {
	w.histograms(&s.steps, g.n)
	w.flag(&s.hasFloats)
	w.flag(&s.unusual)
}

func sizeOfHistograms(all []*histogram.FloatHistogram) (bytes int) {
	for _, h := range all {
		if bytes += 8; h != nil {
			bytes += h.Size()
		}
	}
	return bytes
}

// A partialSum is the sum of values so alike that adding them gives nothing to warn of.
// The warnings then come from adding the partial sums, which is left to Prometheus's engine.
type partialSum struct {
	floats    exactSum
	sum, lost *histogram.FloatHistogram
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
			if sums[j].lost, _, _, err = sums[j].sum.KahanAdd(h, sums[j].lost); err != nil {
				return nil, err
			}
		}
	}
	for _, s := range sums {
		if s.lost != nil && err == nil {
			hint := s.sum.CounterResetHint
			_, _, _, err = s.sum.Add(s.lost)
			s.sum.CounterResetHint = hint
		}
	}
	return sums, err
}
