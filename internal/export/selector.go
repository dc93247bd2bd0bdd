package export

import (
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
)

type selector []*labels.Matcher

func (s selector) String() string {
	texts := make([]string, len(s))
	for i, m := range s {
		texts[i] = m.String()
	}
	return "{" + strings.Join(texts, ",") + "}"
}

// withoutNames selects the same series by a pattern that does not spell out their
// names. The server fails a read that names a folded counter, even if there are
// samples from before its rule, but passes over one that a pattern happens to match.
func (s selector) withoutNames() selector {
	const always = `(?:\b|\B)`
	s = slices.Clone(s)
	for i, m := range s {
		if m.Name != model.MetricNameLabel {
			continue
		}
		switch m.Type {
		case labels.MatchEqual:
			s[i] = &labels.Matcher{Type: labels.MatchRegexp, Name: m.Name, Value: regexp.QuoteMeta(m.Value) + always}
		case labels.MatchRegexp:
			s[i] = &labels.Matcher{Type: labels.MatchRegexp, Name: m.Name, Value: "(?:" + m.Value + ")" + always}
		}
	}
	return s
}

// selectorsOf narrows the export's selectors to a part.
func (e *exporter) selectorsOf(p part) []selector {
	selectors := slices.Clone(e.selectors)
	if e.PartitionBy != "" {
		for i, s := range selectors {
			selectors[i] = append(slices.Clip(s), &labels.Matcher{Type: labels.MatchEqual, Name: e.PartitionBy, Value: p.value})
		}
	}
	return selectors
}

// holds reports whether a series is in a part, since the server ignores matchers on the replica label.
func (e *exporter) holds(p part, ls labels.Labels) bool { return ls.Get(e.PartitionBy) == p.value }
