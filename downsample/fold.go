package downsample

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Fold is what a stored series remembers of its rule, so that queries need
// no configuration. Its lists are sorted and mean what they do in a [Rule].
type Fold struct {
	Kind               Kind
	Granularity        int64 // milliseconds
	Unique, Drop, Keep []string
	Exact              bool
	// Idle marks the twin of a series of counters. Its rows say only that some input
	// was there and did not rise, so that a rate is then 0 rather than missing.
	Idle bool
}

// IdleTwin returns the fold of the idle twins of a counter's series.
func (f *Fold) IdleTwin() *Fold {
	twin := &Fold{Kind: f.Kind, Granularity: f.Granularity, Keep: f.Keep, Idle: true}
	if f.Keep == nil {
		twin.Drop = slices.DeleteFunc(slices.Concat(f.Unique, f.Drop), func(name string) bool { return name == ValueLabel })
		slices.Sort(twin.Drop)
	}
	return twin
}

// Hides is Folds for a query that may also have other sources of labels. A keep list
// folds all the labels there are, which says nothing about one that comes from elsewhere.
func (f *Fold) Hides(name string, onlySource bool) bool {
	return f.Folds(name) && (onlySource || f.Keep == nil || slices.Contains(f.Unique, name))
}

// Describe returns the rule as a configuration file would have it.
func (f *Fold) Describe() string {
	text := []string{"kind: " + string(f.Kind)}
	for _, list := range (&Rule{Unique: f.Unique, Drop: f.Drop, Keep: f.Keep}).labelLists() {
		if len(*list.names) > 0 || list.key == "keep" && f.Keep != nil {
			text = append(text, list.key+": ["+strings.Join(*list.names, ", ")+"]")
		}
	}
	return strings.Join(text, ", ")
}

// FoldsAny reports whether several series may have become one.
func (f *Fold) FoldsAny() bool {
	return f.Keep != nil || len(f.Drop) > 0 || slices.ContainsFunc(f.Unique, func(name string) bool { return name != ValueLabel })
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
	if f.Exact {
		text = append(text, " exact"...)
	}
	if f.Idle {
		text = append(text, " idle"...)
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
	rule.Exact = rest == " exact"
	// This one comparison finds whatever the lenient steps above let through.
	fold := rule.Fold()
	fold.Idle = rest == " idle"
	if fold.String() != text || fold.Kind == KindLatest {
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
