package ingest

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// rule is a downsample.Rule made ready for the write path.
type rule struct {
	match []*labels.Matcher
	fold  *downsample.Fold
	// valueSketch is the place of downsample.ValueLabel in fold.Unique, or -1.
	valueSketch int
	idle        *downsample.Fold // for a counter
	id, version string
	remembers   time.Duration
}

type rules []rule

func compileRules(configured []downsample.Rule) rules {
	compiled := make(rules, len(configured))
	for i := range configured {
		r := &configured[i]
		fold := r.Fold()
		compiled[i] = rule{r.Match, fold, slices.Index(fold.Unique, downsample.ValueLabel), fold.IdleTwin(), r.ID, r.Version, r.Remembers()}
	}
	return compiled
}

// first returns the rule that applies to a valid series, or nil.
func (rs rules) first(ls Labels) *rule {
	for i := range rs {
		if rs[i].matches(ls) {
			return &rs[i]
		}
	}
	return nil
}

func (r *rule) matches(ls Labels) bool {
	for _, m := range r.match {
		if !m.Matches(view(ls.get(m.Name))) {
			return false
		}
	}
	return true
}

// mayFold reports whether a rule might have folded a label had its malformed
// series, ls, been sent as it was meant. Any label may be missing or garbled,
// so a name that some rule lists always counts. Only a rule with a keep list,
// which would leave no message a value, is ruled out by a sound metric name.
func (rs rules) mayFold(ls Labels, name []byte) bool {
	garbled := checkLabel(&tsdb.Label{Name: name}) != nil
	metric := soundMetricName(ls)
	return slices.ContainsFunc(rs, func(r rule) bool {
		listed := slices.Contains(r.fold.Unique, view(name)) || slices.Contains(r.fold.Drop, view(name))
		return garbled || listed || (r.fold.Folds(view(name)) && (metric == nil || r.matchesMetric(metric)))
	})
}

func (r *rule) matchesMetric(name []byte) bool {
	return !slices.ContainsFunc(r.match, func(m *labels.Matcher) bool {
		return m.Name == model.MetricNameLabel && !m.Matches(view(name))
	})
}

// soundMetricName returns nil unless ls has exactly one metric name, and a valid one.
func soundMetricName(ls Labels) []byte {
	var name []byte
	for _, l := range ls {
		if string(l.Name) != model.MetricNameLabel {
			continue
		}
		if name != nil || len(l.Value) == 0 || checkLabel(&l) != nil {
			return nil
		}
		name = l.Value
	}
	return name
}

// event is what is left of a series' labels once a rule has folded them.
type event struct {
	rule   *rule
	key    *downsample.Key
	kept   Labels
	hashes []uint64 // one for each of rule.fold.Unique
	// pending is what all its samples have in common.
	pending pending
	counter counterSample
	version []byte // under a rule of the latest kind
}

// fold splits ls into the labels that r keeps and the hashes of those it sketches.
func (e *event) fold(r *rule, ls Labels) {
	e.rule, e.kept, e.hashes = r, e.kept[:0], e.hashes[:0]
	for _, l := range ls {
		if !r.fold.Folds(view(l.Name)) {
			e.kept = append(e.kept, l)
		}
	}
	for _, name := range r.fold.Unique {
		var hash uint64
		if value := ls.get(name); len(value) > 0 {
			hash = e.key.Hash(value)
		}
		e.hashes = append(e.hashes, hash)
	}
}

// hashesFor returns the hashes of an event whose value is v.
func (e *event) hashesFor(v float64) []uint64 {
	if i := e.rule.valueSketch; i >= 0 {
		e.hashes[i] = e.key.HashFloat(v)
	}
	return e.hashes
}
