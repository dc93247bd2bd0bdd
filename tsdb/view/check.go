package view

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// check refuses matchers that could only give an empty or a wrong answer.
func (s *Snapshot) check(span downsample.Span, matchers []*labels.Matcher) error {
	return s.checkExcusing(span, matchers, nil)
}

// An excuse reports whether a label may be filtered by, although the series that some matchers find have folded it.
type excuse func(label string, folding []*labels.Matcher) (bool, error)

// checkExcusing is check with an excuse, which may be nil.
func (s *Snapshot) checkExcusing(span downsample.Span, matchers []*labels.Matcher, excuse excuse) error {
	matchers = s.heeded(matchers)
	tested := make([]string, len(matchers))
	for i, m := range matchers {
		switch tested[i] = m.Name; m.Name {
		case index.KindLabel:
			return fmt.Errorf("%w %s: the label is reserved", index.ErrBadMatcher, m)
		case index.WhereLabel:
			where, err := index.ParseWhere(m)
			if err != nil {
				return err
			}
			tested[i] = where.Label
		}
	}
	if !slices.ContainsFunc(tested, func(name string) bool { return name != model.MetricNameLabel }) {
		return nil
	}
	parts, _, err := s.parts(span)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = parts[i].checkFolds(span, matchers, tested, excuse)
	}
	return err
}

func (p *part) checkFolds(span downsample.Span, matchers []*labels.Matcher, tested []string, excuse excuse) error {
	kinds, err := p.index.ValuesWhere(index.KindLabel, nil)
	if err != nil {
		return err
	}
	for _, kind := range kinds {
		if kind == index.ExemplarKind {
			continue
		}
		fold, err := downsample.ParseFold(kind)
		if err != nil {
			return err
		}
		var folded string
		rest := []*labels.Matcher{{Type: labels.MatchEqual, Name: index.KindLabel, Value: kind}}
		for i, m := range matchers {
			matchesAll := m.Type == labels.MatchRegexp && m.Value == ".*"
			if tested[i] != index.BucketLabel && fold.Hides(tested[i], NamesMetrics(matchers)) && !matchesAll {
				folded = tested[i]
			} else {
				rest = append(rest, m)
			}
		}
		if folded == "" {
			continue
		}
		ids, err := p.index.Select(rest)
		if err != nil {
			return err
		}
		ids = p.alive(ids, span)
		harmless := len(ids) == 0
		if !harmless && excuse != nil {
			harmless, err = excuse(folded, rest)
		}
		if !harmless || err != nil {
			return cmp.Or(err, FoldedError("filter", folded, p.index.Value(ids[0], model.MetricNameLabel), fold))
		}
	}
	return nil
}

// NamesMetrics reports whether a selector spells out the metrics that it is about.
func NamesMetrics(matchers []*labels.Matcher) bool {
	return slices.ContainsFunc(matchers, func(m *labels.Matcher) bool {
		return m.Name == model.MetricNameLabel && (m.Type == labels.MatchEqual || m.Type == labels.MatchRegexp && len(m.SetMatches()) > 0)
	})
}

// NoValueError says that a folded counter cannot be read as samples.
func NoValueError(metric string, fold *downsample.Fold) error {
	return fmt.Errorf("%s has no value of its own, since its rule (%s) keeps only its rises: use increase(%[1]s[5m]) or rate", metric, fold.Describe())
}

// FoldedError says that a label cannot be used because a rule folded it.
func FoldedError(use, label, metric string, fold *downsample.Fold) error {
	return fmt.Errorf("%w: cannot %s by %q, which the rule for %s (%s) does not keep as a label", index.ErrBadMatcher, use, label, metric, fold.Describe())
}
