// Package dryrun tells what rules and retentions would do to the series in a store.
//
// It makes one pass over the index and reads no samples. A rule only ever applies to
// new samples, so its figures say what the stored series would have become had it
// always been there. Distinct series and values are counted by their hashes.
package dryrun

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/api/pbjson"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// Run tries a request on all that db holds.
func Run(ctx context.Context, db *tsdb.DB, request Request, now time.Time) (_ *Report, err error) {
	snapshot, err := db.Snapshot()
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, snapshot.Close()) }()
	all, err := snapshot.Select(downsample.Always)
	if err != nil {
		return nil, err
	}

	t := newTrial(request, now)
	var set []byte
	for i := range all.Series {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		// An idle series is bookkeeping beside one that is counted.
		if series := &all.Series[i]; series.Fold == nil || !series.Fold.Idle {
			set = all.AppendSet(set[:0], i)
			t.add(set, series, all.Span(i))
		}
	}
	return t.report(db.SketchKey()), nil
}

// A trial is a report in the making.
type trial struct {
	series     int
	rules      []*ruleTrial
	retentions []*retentionTrial
}

func newTrial(request Request, now time.Time) *trial {
	var t trial
	for _, r := range request.Rules {
		t.rules = append(t.rules, newRuleTrial(r))
	}
	for _, r := range request.Retentions {
		t.retentions = append(t.retentions, &retentionTrial{match: r.Match, rawAfter: cutoff(now, r.Raw), rollupsAfter: cutoff(now, r.Rollups)})
	}
	return &t
}

func (t *trial) add(set []byte, series *view.Series, life downsample.Span) {
	t.series++
	taken := false
	for _, r := range t.rules {
		if !index.Matches(set, r.match) {
			continue
		}
		switch {
		case series.Fold == nil && taken:
			r.Shadowed++
		case series.Fold == nil:
			r.add(set)
		case !taken:
			r.AlreadyFolded++
		}
		taken = true
	}
	for _, r := range t.retentions {
		if index.Matches(set, r.match) {
			r.add(life, series.RolledThrough)
			break
		}
	}
}

func (t *trial) report(key *downsample.Key) *Report {
	report := &Report{KeyID: key.ID(), Series: t.series, Rules: []RuleReport{}, Retentions: []RetentionReport{}}
	for _, r := range t.rules {
		report.Rules = append(report.Rules, r.report())
	}
	for _, r := range t.retentions {
		report.Retentions = append(report.Retentions, RetentionReport{r.series, r.raw.report(), r.rollups.report(), r.vanishing})
	}
	return report
}

type ruleTrial struct {
	RuleReport
	match  Selector
	fold   downsample.Fold
	after  index.Numbering
	labels map[string]*labelTrial
	kept   []byte
}

type labelTrial struct {
	fate   Fate
	values index.Numbering
}

func newRuleTrial(rule Rule) *ruleTrial {
	r := &ruleTrial{match: rule.Match, fold: downsample.Fold{Unique: rule.Unique, Drop: rule.Drop, Keep: rule.Keep}, labels: map[string]*labelTrial{}}
	// A listed label that no series has is reported too, since it may be misspelled.
	for _, name := range slices.Concat(rule.Unique, rule.Drop, rule.Keep) {
		if name != downsample.ValueLabel {
			r.label(name)
		}
	}
	return r
}

func (r *ruleTrial) label(name string) *labelTrial {
	l := r.labels[name]
	if l == nil {
		l = &labelTrial{fate: Kept}
		if slices.Contains(r.fold.Unique, name) {
			l.fate = Sketched
		} else if r.fold.Folds(name) {
			l.fate = Dropped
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
		if l.fate == Kept {
			r.kept = index.AppendPair(r.kept, name, value)
		}
	}
	r.after.Number(xxh3.Hash128(r.kept))
}

func (r *ruleTrial) report() RuleReport {
	r.SeriesAfter, r.Labels = r.after.Len(), []LabelReport{}
	for name, l := range r.labels {
		if name != model.MetricNameLabel {
			r.Labels = append(r.Labels, LabelReport{name, l.fate, l.values.Len()})
		}
	}
	slices.SortFunc(r.Labels, func(a, b LabelReport) int {
		return cmp.Or(cmp.Compare(b.Values, a.Values), cmp.Compare(a.Name, b.Name))
	})
	return r.RuleReport
}

type retentionTrial struct {
	match                  Selector
	rawAfter, rollupsAfter int64
	series, vanishing      int
	raw, rollups           loss
}

// cutoff returns the time through which a lifetime has run out. Whole hours expire.
func cutoff(now time.Time, lifetime pbjson.Duration) int64 {
	if lifetime == 0 {
		return downsample.Never
	}
	return downsample.Floor(now.Add(-time.Duration(lifetime)).UnixMilli(), downsample.Hour)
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
	series int
	span   downsample.Span
}

func (l *loss) add(lost downsample.Span) {
	if !lost.Empty() {
		l.series++
		l.span = l.span.Hull(lost)
	}
}

func (l *loss) report() Loss {
	if l.series == 0 {
		return Loss{}
	}
	hours := l.span.Widen(downsample.Hour)
	return Loss{l.series, pbjson.Time(hours.Lo), pbjson.Time(hours.Hi)}
}
