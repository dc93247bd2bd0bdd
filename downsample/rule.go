package downsample

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"
)

// Kind says what the samples that match a rule mean.
type Kind string

// The kinds of rule.
const (
	// KindEvent takes each sample as one thing that happened, or as a delta.
	KindEvent Kind = "event"
	// KindCounter takes each rise of a cumulative counter as an event.
	KindCounter Kind = "counter"
	// KindLatest keeps a plain series, in which the greatest version at a time wins.
	KindLatest Kind = "latest"
)

const wantKind = `want "event", "counter" or "latest"`

// ValueLabel stands for the sample's value in a list of labels to sketch.
const ValueLabel = "__value__"

const (
	metricNameLabel    = "__name__"
	defaultGranularity = time.Minute
)

// A Rule turns the samples of the series it matches into rows, and some of
// their labels into sketches.
type Rule struct {
	Match []*labels.Matcher
	Kind  Kind
	// Unique names the labels that are kept as sketches instead of labels.
	Unique []string
	// Drop names the labels that are forgotten.
	Drop []string
	// Keep, unless nil, names the only labels kept beside the metric name.
	Keep []string
	// Granularity is the width of the finest rows; zero means a minute.
	Granularity time.Duration
	// Exact keeps every hash instead of a sketch.
	Exact bool
	// ID names a label by which an event counts once. It is not kept.
	ID string
	// DedupWindow is how long IDs and requests are remembered; zero means a day.
	DedupWindow time.Duration
	// Version names the label that ranks the samples of KindLatest. It is not kept.
	Version string
}

// Remembers returns how long the rule's events are told from their repeats.
func (r *Rule) Remembers() time.Duration { return cmp.Or(r.DedupWindow, 24*time.Hour) }

// Validate reports the first mistake in the rule, in the words of the
// configuration file.
func (r *Rule) Validate() error {
	if len(r.Match) == 0 {
		return errors.New("match is missing: give a selector, such as a metric name")
	}
	return cmp.Or(r.validateFolding(), r.validateSettings())
}

// validateSettings refuses the settings that the rule's kind would ignore.
func (r *Rule) validateSettings() error {
	for _, setting := range []struct {
		key          string
		isSet, suits bool
	}{
		{"id", r.ID != "", r.Kind == KindEvent},
		{"dedup_window", r.DedupWindow != 0, r.Kind == KindEvent},
		{"version", r.Version != "", r.Kind == KindLatest},
		{"unique", len(r.Unique) > 0, r.Kind != KindLatest},
		{"granularity", r.Granularity != 0, r.Kind != KindLatest},
		{"exact", r.Exact, r.Kind != KindLatest},
	} {
		if setting.isSet && !setting.suits {
			return fmt.Errorf("%s does not go with kind %q", setting.key, r.Kind)
		}
	}
	switch spent := cmp.Or(r.ID, r.Version); {
	case r.Kind == KindLatest && r.Version == "":
		return errors.New("version is missing: give the label that tells which sample is the latest")
	case r.DedupWindow < 0:
		return errors.New("dedup_window must be positive")
	case spent == metricNameLabel || spent == ValueLabel:
		return fmt.Errorf("%q cannot be an id or a version", spent)
	case slices.Contains(r.Keep, spent):
		return fmt.Errorf("keep has %q, but an id or a version is never kept", spent)
	}
	return nil
}

func (r *Rule) validateFolding() error {
	switch g := r.Granularity; {
	case r.Kind == "":
		return errors.New("kind is missing: " + wantKind)
	case r.Kind != KindEvent && r.Kind != KindCounter && r.Kind != KindLatest:
		return fmt.Errorf("unknown kind %q: %s", r.Kind, wantKind)
	case g < 0 || g%time.Millisecond != 0 || g > 0 && time.Hour%g != 0:
		return fmt.Errorf("granularity %v must be a whole number of milliseconds that divides an hour", g)
	case len(r.Drop) > 0 && r.Keep != nil:
		return errors.New("drop and keep exclude each other: give one")
	}
	listedIn := map[string]string{}
	for _, list := range r.labelLists() {
		for _, name := range *list.names {
			switch {
			case name == "":
				return fmt.Errorf("%s has an empty label name", list.key)
			case name == metricNameLabel && list.key != "keep":
				return fmt.Errorf("%s has %q, but the metric name is always kept", list.key, name)
			case name == ValueLabel && list.key != "unique":
				return fmt.Errorf("%s has %q, which only unique takes", list.key, name)
			case listedIn[name] == list.key:
				return fmt.Errorf("%s has %q twice", list.key, name)
			case listedIn[name] != "":
				return fmt.Errorf("%q is in both %s and %s", name, listedIn[name], list.key)
			}
			listedIn[name] = list.key
		}
	}
	return nil
}

type labelList struct {
	key   string
	names *[]string
}

func (r *Rule) labelLists() []labelList {
	return []labelList{{"unique", &r.Unique}, {"drop", &r.Drop}, {"keep", &r.Keep}}
}

// Fold returns what the series of a valid rule remember of it. It shares no
// memory with the rule.
func (r *Rule) Fold() *Fold {
	f := &Fold{
		Kind:        r.Kind,
		Granularity: cmp.Or(r.Granularity, defaultGranularity).Milliseconds(),
		Unique:      slices.Sorted(slices.Values(r.Unique)),
		Drop:        slices.Sorted(slices.Values(r.Drop)),
		Exact:       r.Exact && len(r.Unique) > 0,
	}
	if spent := cmp.Or(r.ID, r.Version); spent != "" && r.Keep == nil && !f.Folds(spent) {
		f.Drop = append(f.Drop, spent)
		slices.Sort(f.Drop)
	}
	if r.Keep != nil {
		f.Keep = slices.DeleteFunc(slices.Clone(r.Keep), func(name string) bool { return name == metricNameLabel })
		slices.Sort(f.Keep)
	}
	return f
}
