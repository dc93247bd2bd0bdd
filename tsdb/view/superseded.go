package view

import (
	"errors"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
)

// When a period is indexed again under a new rule, the old rule's series live on before and
// after it. They have no rows there, so what their rule folded must not stop a query of it.

// SelectAround is Select for a query that looks at a wider span than it asks about. It leaves
// out the series of a rule that has no rows in the span asked, where another has taken its place.
func (s *Snapshot) SelectAround(asked, span downsample.Span, matchers ...*labels.Matcher) (*Selection, error) {
	withoutExemplars := append(slices.Clip(matchers), noExemplars)
	err := s.checkExcusing(span, matchers, func(label string, folding []*labels.Matcher) (bool, error) {
		found, err := s.selectAny(span, withoutExemplars)
		if err != nil || !slices.ContainsFunc(found.Series, func(s Series) bool { return s.Fold == nil || !s.Fold.Folds(label) }) {
			return false, err
		}
		if found, err = s.selectAny(span, folding); err != nil {
			return false, err
		}
		present, err := found.rulesWithRows(asked)
		return len(present) == 0, err
	})
	if err != nil {
		return nil, err
	}
	sel, err := s.selectAny(span, withoutExemplars)
	if err != nil || !sel.hasSeveralRules() {
		return sel, err
	}
	present, err := sel.rulesWithRows(asked)
	if len(present) > 0 {
		sel.Series = slices.DeleteFunc(sel.Series, func(s Series) bool { return !present[s.Fold] })
	}
	return sel, err
}

// hasSeveralRules counts having no rule as one.
func (sel *Selection) hasSeveralRules() bool {
	first := -1
	for i, s := range sel.Series {
		switch {
		case s.Fold != nil && s.Fold.Idle:
		case first < 0:
			first = i
		case s.Fold != sel.Series[first].Fold:
			return true
		}
	}
	return false
}

// rulesWithRows returns the folds of the series that may have rows which a span reaches into, and nil for any plain series.
func (sel *Selection) rulesWithRows(span downsample.Span) (map[*downsample.Fold]bool, error) {
	present, reader := map[*downsample.Fold]bool{}, sel.NewReader()
	for i, s := range sel.Series {
		if present[s.Fold] {
			continue
		}
		if found, err := reader.mayHaveRows(i, span); err != nil {
			return nil, err
		} else if found {
			present[s.Fold] = true
		}
	}
	return present, nil
}

func (r *Reader) mayHaveRows(series int, span downsample.Span) (bool, error) {
	s := &r.sel.Series[series]
	if s.Fold == nil {
		return true, nil
	}
	if span = span.Widen(s.Fold.Granularity); span.Lo < s.RolledThrough {
		span = span.Widen(downsample.Hour)
	}
	errFound := errors.New("found a row")
	plan, members := downsample.NewPlan([]downsample.Span{span}, downsample.Demand{}, s.RolledThrough), r.sel.membersOf(series)
	for i := range members {
		if span.Contains(members[i].span.Hi) {
			return true, nil
		}
		err := r.eachEventRollup(&members[i], s.Fold, plan, block.Want{}, func(_ *downsample.Rollup, cut *downsample.Cut) error {
			if slices.ContainsFunc(cut.Runs, func(run downsample.Run) bool { return run.Hi > run.Lo }) {
				return errFound
			}
			return nil
		})
		if errors.Is(err, errFound) {
			return true, nil
		} else if err != nil {
			return false, err
		}
	}
	return false, nil
}
