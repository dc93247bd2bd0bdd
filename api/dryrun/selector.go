package dryrun

import (
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
)

// A Selector is spelled as in PromQL. With no matchers it matches every series.
type Selector []*labels.Matcher

// String puts the metric's name in front, for people. Not every name parses there.
func (s Selector) String() string {
	i := slices.IndexFunc(s, func(m *labels.Matcher) bool { return m.Name == model.MetricNameLabel && m.Type == labels.MatchEqual })
	switch {
	case i < 0:
		return s.Braced()
	case len(s) == 1:
		return s[i].Value
	default:
		return s[i].Value + slices.Concat(s[:i], s[i+1:]).Braced()
	}
}

// Braced spells it so that it parses.
func (s Selector) Braced() string {
	parts := make([]string, len(s))
	for i, m := range s {
		parts[i] = m.String()
	}
	// PromQL takes a literal U+FFFD for broken text.
	return "{" + strings.ReplaceAll(strings.Join(parts, ", "), "\uFFFD", `\ufffd`) + "}"
}

func parseSelector(text string) (Selector, error) {
	if text == "" {
		return nil, nil
	}
	return parser.NewParser(parser.Options{}).ParseMetricSelector(text)
}
