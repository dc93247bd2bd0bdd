package view

import (
	"cmp"
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// Exemplars returns the exemplars within a span of the series that match any selector.
func (s *Snapshot) Exemplars(ctx context.Context, span downsample.Span, selectors ...[]*labels.Matcher) ([]exemplar.QueryResult, error) {
	var results []exemplar.QueryResult
	var b labels.ScratchBuilder
	for _, matchers := range selectors {
		sel, err := s.selectAny(span, append(slices.Clip(matchers), onlyExemplars))
		if err != nil {
			return nil, err
		}
		r := sel.NewReader()
		for i := range sel.Series {
			samples, err := r.Samples(i, span)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			result := exemplar.QueryResult{SeriesLabels: sel.Labels(i, nil, &b)}
			for j, t := range samples.T {
				result.Exemplars = append(result.Exemplars, exemplar.Exemplar{Labels: index.Labels(samples.Notes[j], &b), Value: samples.V[j], Ts: t, HasTs: true})
			}
			if len(result.Exemplars) > 0 {
				results = append(results, result)
			}
		}
	}
	slices.SortFunc(results, func(a, b exemplar.QueryResult) int { return labels.Compare(a.SeriesLabels, b.SeriesLabels) })
	return slices.CompactFunc(results, func(a, b exemplar.QueryResult) bool { return labels.Equal(a.SeriesLabels, b.SeriesLabels) }), nil
}
