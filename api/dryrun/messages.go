package dryrun

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/api/pbjson"
)

// A Request is the parts of a configuration that decide what becomes of a series.
// In each list the first entry that matches applies.
type Request struct {
	Rules      []Rule      `json:"rules"`
	Retentions []Retention `json:"retentions"`
}

// A Rule says which labels of the series that match stop being labels.
type Rule struct {
	Match  Selector `json:"match"`
	Unique []string `json:"unique,omitempty"`
	Drop   []string `json:"drop,omitempty"`
	Keep   []string `json:"keep,omitzero"` // an empty list is not the same as none
}

// A Retention is how long the series that match are kept; 0 is for ever.
type Retention struct {
	Match   Selector        `json:"match,omitempty"`
	Raw     pbjson.Duration `json:"raw,omitempty"`
	Rollups pbjson.Duration `json:"rollups,omitempty"`
}

// A Selector is spelled as in PromQL. With no matchers it matches every series.
type Selector []*labels.Matcher

// String puts the metric's name in front, for people. Not every name parses there.
func (s Selector) String() string {
	i := slices.IndexFunc(s, func(m *labels.Matcher) bool { return m.Name == model.MetricNameLabel && m.Type == labels.MatchEqual })
	switch {
	case i < 0:
		return s.braced()
	case len(s) == 1:
		return s[i].Value
	default:
		return s[i].Value + slices.Concat(s[:i], s[i+1:]).braced()
	}
}

func (s Selector) braced() string {
	parts := make([]string, len(s))
	for i, m := range s {
		parts[i] = m.String()
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// MarshalText implements encoding.TextMarshaler.
func (s Selector) MarshalText() ([]byte, error) { return []byte(s.braced()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Selector) UnmarshalText(text []byte) (err error) {
	*s, err = parser.NewParser(parser.Options{}).ParseMetricSelector(string(text))
	return err
}

// A Report has an entry for each of a Request's, in the same order.
type Report struct {
	KeyID      string            `json:"keyId"` // of the store's sketch key
	Series     int               `json:"series"`
	Rules      []RuleReport      `json:"rules"`
	Retentions []RetentionReport `json:"retentions"`
}

// A RuleReport tells what a rule would have made of the stored series.
type RuleReport struct {
	// SeriesNow are the plain series that the rule would take, and SeriesAfter what they would become.
	SeriesNow   int `json:"seriesNow"`
	SeriesAfter int `json:"seriesAfter"`
	// Shadowed are the plain series that match, but that an earlier rule takes.
	Shadowed int `json:"shadowed"`
	// AlreadyFolded are the series that match and that some rule has made.
	AlreadyFolded int `json:"alreadyFolded"`
	// Labels come by falling number of values.
	Labels []LabelReport `json:"labels"`
}

// A Fate is what a rule does with a label.
type Fate string

// The fates of a label.
const (
	Sketched Fate = "sketched"
	Dropped  Fate = "dropped"
	Kept     Fate = "kept"
)

// A LabelReport counts a label's distinct values, and never shows one.
type LabelReport struct {
	Name   string `json:"name"`
	Fate   Fate   `json:"fate"`
	Values int    `json:"values"`
}

// A RetentionReport tells what a retention would delete now.
type RetentionReport struct {
	Series  int  `json:"series"` // that it applies to
	Raw     Loss `json:"raw"`
	Rollups Loss `json:"rollups"`
	// Vanishing are the series of which nothing would be left.
	Vanishing int `json:"vanishing"`
}

// A Loss is how many series would lose data, and the period that it lies in.
type Loss struct {
	Series  int       `json:"series"`
	From    time.Time `json:"from,omitzero"`
	Through time.Time `json:"through,omitzero"`
}
