package view

import (
	"cmp"
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// Rollups passes each matching series, in the order of their labels, with its rows of
// the given width that overlap a span. A width of 0 means the fine rows of events.
func (s *Snapshot) Rollups(ctx context.Context, span downsample.Span, width int64, matchers []*labels.Matcher, do func(labels.Labels, *downsample.Fold, []raw.Row) error) error {
	if err := s.refuseGaps(span.Widen(max(width, 1))); err != nil {
		return err
	}
	sel, err := s.Select(span.Widen(max(width, downsample.Hour)), matchers...)
	if err != nil {
		return err
	}
	reader, plan := sel.NewReader(), planRows(span.Widen(max(width, 1)).Intersect(s.Span().Widen(downsample.Day)), width)
	for _, series := range sel.sorted() {
		fold := sel.Series[series.number].Fold
		if fold == nil && width == 0 || fold != nil && fold.Idle {
			continue
		}
		rows, err := reader.rollupRows(series.number, span, width, plan)
		if err == nil && len(rows) > 0 {
			err = do(series.labels, fold, rows)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

type namedSeries struct {
	labels labels.Labels
	number int
}

func (sel *Selection) sorted() []namedSeries {
	all := make([]namedSeries, len(sel.Series))
	var b labels.ScratchBuilder
	for i := range all {
		all[i] = namedSeries{sel.Labels(i, nil, &b), i}
	}
	slices.SortFunc(all, func(a, b namedSeries) int {
		if order := labels.Compare(a.labels, b.labels); order != 0 {
			return order
		}
		return cmp.Compare(sel.Value(a.number, index.KindLabel), sel.Value(b.number, index.KindLabel))
	})
	return all
}

func (r *Reader) rollupRows(series int, span downsample.Span, width int64, plan *downsample.Plan) ([]raw.Row, error) {
	fold := r.sel.Series[series].Fold
	var found, merged downsample.Rollup
	found.ResetFor(fold)
	merged.ResetFor(fold)
	var err error
	if width == 0 {
		width = fold.Granularity
		err = r.AppendEvents(&found, series, span.Widen(width))
	} else {
		err = r.appendRollups(&found, series, plan)
	}
	if err == nil {
		err = new(downsample.Roller).Coarsen(&merged, &found, width, fold != nil)
	}
	if err != nil {
		return nil, err
	}
	merged.Shorten()
	rows := make([]raw.Row, merged.Len())
	for i := range rows {
		rows[i] = raw.RowOf(&merged, i, width, fold != nil)
	}
	return rows, nil
}

// planRows plans a window for each row of a span.
func planRows(span downsample.Span, width int64) *downsample.Plan {
	var windows []downsample.Span
	for lo := span.Lo; lo < span.Hi && width > 0; lo += width {
		windows = append(windows, downsample.Span{Lo: lo, Hi: lo + width})
	}
	return downsample.NewPlan(windows, downsample.Demand{Need: downsample.AllColumns}, downsample.Never)
}

func (r *Reader) appendRollups(dst *downsample.Rollup, series int, plan *downsample.Plan) error {
	fold, members := r.sel.Series[series].Fold, r.sel.membersOf(series)
	if fold == nil {
		rows, err := r.Rows(series, plan)
		if err == nil && rows.Len() > 0 {
			dst.Rows.Append(rows, rows.Whole(), downsample.AllColumns)
		}
		return err
	}
	for i := range members {
		err := r.eachEventRollup(&members[i], fold, plan, block.Everything, func(rollup *downsample.Rollup, cut *downsample.Cut) error {
			for _, run := range cut.Runs {
				dst.Append(rollup, run)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
