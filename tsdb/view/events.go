package view

import (
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// Rows of events simply add up, so their members may overlap freely.

// eachFineEvents passes a member's fine rows, some days at a time, with those of spans that they may lie in.
func (r *Reader) eachFineEvents(m *member, fold *downsample.Fold, spans []downsample.Span, want block.Want, do func(*downsample.Rollup, []downsample.Span) error) error {
	if spans = r.sel.parts[m.part].shown(m.id, m.span.Widen(fold.Granularity).Within(spans)...); len(spans) == 0 {
		return nil
	}
	source := r.source(m)
	if source.cursor != nil {
		return source.cursor.EachEventDay(m.id, spans, want, do)
	}
	within := spans[0].Hull(spans[len(spans)-1]).Widen(fold.Granularity)
	rollup, err := source.head.Events(m.stream, within, fold, want.Sketches)
	if err != nil {
		return err
	}
	return do(rollup, spans)
}

// eachEventRollup passes the rows of all tiers that a plan takes from a member.
func (r *Reader) eachEventRollup(m *member, fold *downsample.Fold, plan *downsample.Plan, want block.Want, do cutFunc) error {
	plan = r.sel.parts[m.part].shownPlan(m.id, plan)
	source, fine := r.source(m), plan.Pieces
	if source.cursor != nil {
		fine = plan.Tiers[downsample.Fine]
		if err := r.eachRollup(m, plan, want, do); err != nil {
			return err
		}
	}
	return r.eachFineEvents(m, fold, fine, want, func(rollup *downsample.Rollup, spans []downsample.Span) error {
		cut := r.cutter.Cut(&rollup.Rows, spans, plan.SplitLast)
		r.addRollups(cut)
		return do(rollup, cut)
	})
}

// EachSketch passes, in no order, the stored sketches of one of a series' unique
// labels in the pieces of a plan. The rows of one call lie in the piece that holds t.
func (r *Reader) EachSketch(series int, plan *downsample.Plan, label int, do func(t int64, sketches *downsample.SketchColumn, rows downsample.Run) error) error {
	members := r.sel.membersOf(series)
	for i := range members {
		err := r.eachEventRollup(&members[i], r.sel.Series[series].Fold, plan, block.Want{Sketches: true}, func(rollup *downsample.Rollup, cut *downsample.Cut) error {
			for _, run := range cut.Runs {
				if err := do(rollup.LastT[run.Lo], &rollup.Sketches[label], run); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// AppendEvents appends a series' fine rows within a span, one member after another.
func (r *Reader) AppendEvents(dst *downsample.Rollup, series int, span downsample.Span) error {
	members := r.sel.membersOf(series)
	for i := range members {
		err := r.eachFineEvents(&members[i], r.sel.Series[series].Fold, []downsample.Span{span}, block.Everything, func(rollup *downsample.Rollup, spans []downsample.Span) error {
			for _, span := range spans {
				dst.Append(rollup, span.Run(rollup.LastT))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) eventSums(series int, span downsample.Span) (*raw.Samples, error) {
	var rows downsample.Rollup
	if err := r.AppendEvents(&rows, series, span); err != nil {
		return nil, err
	}
	r.RollupRows += int64(rows.Len())
	var merged downsample.Rollup
	if err := new(downsample.Roller).Coarsen(&merged, &rows, 1, true); err != nil {
		return nil, err
	}
	merged.Shorten()
	return &raw.Samples{T: merged.LastT, V: merged.Values[downsample.Sum]}, nil
}
