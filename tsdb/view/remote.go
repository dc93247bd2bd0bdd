package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// A RemoteQuerier is a Querier for another store, which takes what it gets for what was written.
type RemoteQuerier struct{ *Querier }

// Select never mixes the sums of events into a plain series with the same labels.
// To ask for a folded counter by name is an [index.ErrBadMatcher]. A gap is an error too.
func (q RemoteQuerier) Select(ctx context.Context, _ bool, _ *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
	if err := cmp.Or(q.refuseGaps(q.span), q.refuseCounters(matchers)); err != nil {
		return storage.ErrSeriesSet(err)
	}
	opened := q.open(ctx, nil, matchers)
	if set, ok := opened.(*seriesSet); ok {
		for i := range set.series {
			s := &set.series[i]
			if len(s.twins) == 0 {
				continue
			}
			all := append(slices.Clip(s.twins), s.number)
			if plain := slices.IndexFunc(all, func(n int) bool { return s.reader.sel.Series[n].Fold == nil }); plain >= 0 {
				s.number, s.twins = all[plain], nil
			}
		}
	}
	return opened
}

func (q RemoteQuerier) refuseCounters(matchers []*labels.Matcher) error {
	if !NamesMetrics(matchers) {
		return nil
	}
	events, err := q.SelectEvents(q.span, matchers...)
	if err != nil {
		return err
	}
	for i, s := range events.Series {
		if s.Fold.Kind == downsample.KindCounter {
			return fmt.Errorf("%w: %w", index.ErrBadMatcher, NoValueError(events.Value(i, model.MetricNameLabel), s.Fold))
		}
	}
	return nil
}
