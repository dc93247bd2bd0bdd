package downsample

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"
)

// Kind says what the samples that match a rule mean.
type Kind string

// KindEvent takes each sample as one thing that happened, or as a delta.
const KindEvent Kind = "event"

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
}

// Validate reports the first mistake in the rule, in the words of the
// configuration file.
func (r *Rule) Validate() error {
	if len(r.Match) == 0 {
		return errors.New("match is missing: give a selector, such as a metric name")
	}
	return r.validateFolding()
}

func (r *Rule) validateFolding() error {
	switch g := r.Granularity; {
	case r.Kind == "":
		return fmt.Errorf("kind is missing: want %q", KindEvent)
	case r.Kind != KindEvent:
		return fmt.Errorf("unknown kind %q: want %q", r.Kind, KindEvent)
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
	}
	if r.Keep != nil {
		f.Keep = slices.DeleteFunc(slices.Clone(r.Keep), func(name string) bool { return name == metricNameLabel })
		slices.Sort(f.Keep)
	}
	return f
}

// A Fold is what a stored series remembers of its rule, so that queries need
// no configuration. Its lists are sorted and mean what they do in a [Rule].
type Fold struct {
	Kind               Kind
	Granularity        int64 // milliseconds
	Unique, Drop, Keep []string
}

// Folds reports whether the label is sketched or dropped instead of kept.
func (f *Fold) Folds(name string) bool {
	switch {
	case name == metricNameLabel:
		return false
	case f.Keep != nil:
		return !slices.Contains(f.Keep, name)
	default:
		return slices.Contains(f.Unique, name) || slices.Contains(f.Drop, name)
	}
}

// String returns the fold's one spelling, which is stored with its series:
//
//	event 60000ms unique("sessionId","userId") keep()
func (f *Fold) String() string {
	text := fmt.Appendf(nil, "%s %dms", f.Kind, f.Granularity)
	if len(f.Unique) > 0 {
		text = appendLabelList(text, "unique", f.Unique)
	}
	if len(f.Drop) > 0 {
		text = appendLabelList(text, "drop", f.Drop)
	}
	if f.Keep != nil {
		text = appendLabelList(text, "keep", f.Keep)
	}
	return string(text)
}

func appendLabelList(dst []byte, key string, names []string) []byte {
	dst = fmt.Appendf(dst, " %s(", key)
	for i, name := range names {
		if i > 0 {
			dst = append(dst, ',')
		}
		// What Quote leaves unescaped changes with Go's Unicode tables.
		dst = strconv.AppendQuoteToASCII(dst, name)
	}
	return append(dst, ')')
}

// ParseFold is the inverse of [Fold.String]. It accepts no other spelling.
func ParseFold(text string) (*Fold, error) {
	kind, rest, _ := strings.Cut(text, " ")
	digits, rest, _ := strings.Cut(rest, "ms")
	millis, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return nil, fmt.Errorf("fold %q: granularity: %w", text, err)
	}
	rule := Rule{Kind: Kind(kind), Granularity: time.Duration(millis) * time.Millisecond}
	for _, list := range rule.labelLists() {
		if after, ok := strings.CutPrefix(rest, " "+list.key+"("); ok {
			*list.names, rest = cutLabelList(after)
		}
	}
	if err := rule.validateFolding(); err != nil {
		return nil, fmt.Errorf("fold %q: %w", text, err)
	}
	// This one comparison finds whatever the lenient steps above let through.
	fold := rule.Fold()
	if fold.String() != text {
		return nil, fmt.Errorf("fold %q is malformed", text)
	}
	return fold, nil
}

// cutLabelList reads quoted names up to a closing parenthesis.
func cutLabelList(text string) (names []string, rest string) {
	names = []string{}
	for {
		quoted, _ := strconv.QuotedPrefix(text)
		name, err := strconv.Unquote(quoted)
		if err != nil {
			return names, strings.TrimPrefix(text, ")")
		}
		names = append(names, name)
		text = strings.TrimPrefix(text[len(quoted):], ",")
	}
}
