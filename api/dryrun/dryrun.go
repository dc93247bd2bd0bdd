// Package dryrun tells what rules and retentions would do to the series in a store.
//
// It makes one pass over the index and reads no samples. A rule only ever applies to
// new samples, so its figures say what the stored series would have become had it
// always been there. Distinct series and values are counted by their hashes.
package dryrun

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/zeebo/xxh3"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// What a rule does with a label.
const (
	sketched = "sketched"
	dropped  = "dropped"
	kept     = "kept"
)

// A Trial is a report in the making.
type Trial struct {
	series     uint32
	rules      []*ruleTrial
	retentions []*retentionTrial
}

// New returns the trial of a request, or what is wrong with the request.
func New(request *rollcallv1.DryRunRequest, now time.Time) (*Trial, error) {
	var t Trial
	for i, r := range request.GetRules() {
		rule, err := newRuleTrial(r)
		if err != nil {
			return nil, fmt.Errorf("rules[%d]: %w", i, err)
		}
		t.rules = append(t.rules, rule)
	}
	for i, r := range request.GetRetentions() {
		match, err := parseSelector(r.GetMatch())
		if min(r.GetRaw().AsDuration(), r.GetRollups().AsDuration()) < 0 {
			err = errors.New("a duration is negative")
		}
		if err != nil {
			return nil, fmt.Errorf("retentions[%d]: %w", i, err)
		}
		t.retentions = append(t.retentions, &retentionTrial{match: match, rawAfter: cutoff(now, r.GetRaw()), rollupsAfter: cutoff(now, r.GetRollups())})
	}
	return &t, nil
}

// Add tries the request on one series. It never fails.
func (t *Trial) Add(series view.Entry) error {
	t.series++
	taken := false
	for _, r := range t.rules {
		if !index.Matches(series.Set, r.match) {
			continue
		}
		switch {
		case !series.Folded && taken:
			r.Shadowed++
		case !series.Folded:
			r.add(series.Set)
		case !taken:
			r.AlreadyFolded++
		}
		taken = true
	}
	for _, r := range t.retentions {
		if index.Matches(series.Set, r.match) {
			r.add(series.Life, series.RolledThrough)
			break
		}
	}
	return nil
}

// Report tells of the series that were added. It is called once.
func (t *Trial) Report(key *downsample.Key) *rollcallv1.DryRunResponse {
	report := &rollcallv1.DryRunResponse{KeyId: key.ID(), Series: t.series}
	for _, r := range t.rules {
		report.Rules = append(report.Rules, r.report())
	}
	for _, r := range t.retentions {
		report.Retentions = append(report.Retentions, &rollcallv1.RetentionReport{Series: r.series, Raw: r.raw.report(), Rollups: r.rollups.report(), Vanishing: r.vanishing})
	}
	return report
}

type ruleTrial struct {
	rollcallv1.RuleReport
	match  Selector
	fold   downsample.Fold
	after  index.Numbering
	labels map[string]*labelTrial
	kept   []byte
}

type labelTrial struct {
	fate   string
	values index.Numbering
}

func newRuleTrial(rule *rollcallv1.Rule) (*ruleTrial, error) {
	match, matchErr := parseSelector(rule.GetMatch())
	keep, keepErr := rollcallv1.Names(rule.GetKeep())
	if err := cmp.Or(matchErr, keepErr); err != nil {
		return nil, err
	}
	r := &ruleTrial{match: match, fold: downsample.Fold{Unique: rule.GetUnique(), Drop: rule.GetDrop(), Keep: keep}, labels: map[string]*labelTrial{}}
	// A listed label that no series has is reported too, since it may be misspelled.
	for _, name := range slices.Concat(r.fold.Unique, r.fold.Drop, keep) {
		if name != downsample.ValueLabel {
			r.label(name)
		}
	}
	return r, nil
}

func (r *ruleTrial) label(name string) *labelTrial {
	l := r.labels[name]
	if l == nil {
		l = &labelTrial{fate: kept}
		if slices.Contains(r.fold.Unique, name) {
			l.fate = sketched
		} else if r.fold.Folds(name) {
			l.fate = dropped
		}
		r.labels[strings.Clone(name)] = l
	}
	return l
}

func (r *ruleTrial) add(set []byte) {
	r.SeriesNow++
	r.kept = r.kept[:0]
	for len(set) > 0 {
		var name, value string
		name, value, set = index.CutPair(set)
		l := r.label(name)
		l.values.Number(xxh3.HashString128(value))
		if l.fate == kept {
			r.kept = index.AppendPair(r.kept, name, value)
		}
	}
	r.after.Number(xxh3.Hash128(r.kept))
}

func (r *ruleTrial) report() *rollcallv1.RuleReport {
	r.SeriesAfter = uint32(r.after.Len())
	for name, l := range r.labels {
		if name != model.MetricNameLabel {
			r.Labels = append(r.Labels, &rollcallv1.LabelReport{Name: name, Fate: l.fate, Values: uint32(l.values.Len())})
		}
	}
	slices.SortFunc(r.Labels, func(a, b *rollcallv1.LabelReport) int {
		return cmp.Or(cmp.Compare(b.Values, a.Values), cmp.Compare(a.Name, b.Name))
	})
	return &r.RuleReport
}

type retentionTrial struct {
	match                  Selector
	rawAfter, rollupsAfter int64
	series, vanishing      uint32
	raw, rollups           loss
}

// cutoff returns the time through which a lifetime has run out. Whole hours expire.
func cutoff(now time.Time, lifetime *durationpb.Duration) int64 {
	if lifetime.AsDuration() == 0 {
		return downsample.Never
	}
	return downsample.Floor(now.Add(-lifetime.AsDuration()).UnixMilli(), downsample.Hour)
}

func (r *retentionTrial) add(life downsample.Span, rolledThrough int64) {
	r.series++
	r.raw.add(life.Intersect(downsample.Span{Lo: rolledThrough, Hi: max(r.rawAfter, r.rollupsAfter)}))
	r.rollups.add(life.Intersect(downsample.Span{Lo: downsample.Never, Hi: r.rollupsAfter}))
	if life.Hi <= r.rollupsAfter {
		r.vanishing++
	}
}

type loss struct {
	series uint32
	span   downsample.Span
}

func (l *loss) add(lost downsample.Span) {
	if !lost.Empty() {
		l.series++
		l.span = l.span.Hull(lost)
	}
}

func (l *loss) report() *rollcallv1.Loss {
	if l.series == 0 {
		return &rollcallv1.Loss{}
	}
	hours := l.span.Widen(downsample.Hour)
	return &rollcallv1.Loss{Series: l.series, From: rollcallv1.Timestamp(hours.Lo), Through: rollcallv1.Timestamp(hours.Hi)}
}
