package downsample

import (
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/prometheus/prometheus/model/labels"
)

func pageviewRule() Rule {
	return Rule{Match: []*labels.Matcher{labels.MustNewMatcher(labels.MatchEqual, "__name__", "pageviews")}, Kind: KindEvent}
}

func TestRuleMistakesAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Rule){
		"match is missing":             func(r *Rule) { r.Match = nil },
		"kind is missing":              func(r *Rule) { r.Kind = "" },
		`unknown kind "gauge"`:         func(r *Rule) { r.Kind = "gauge" },
		"granularity 7m0s":             func(r *Rule) { r.Granularity = 7 * time.Minute },
		"granularity 2h0m0s":           func(r *Rule) { r.Granularity = 2 * time.Hour },
		"granularity -1m0s":            func(r *Rule) { r.Granularity = -time.Minute },
		"granularity 1µs":              func(r *Rule) { r.Granularity = time.Microsecond },
		"drop and keep":                func(r *Rule) { r.Drop, r.Keep = []string{"a"}, []string{} },
		"keep has an empty label name": func(r *Rule) { r.Keep = []string{""} },
		"metric name is always kept":   func(r *Rule) { r.Drop = []string{"__name__"} },
		"only unique takes":            func(r *Rule) { r.Keep = []string{ValueLabel} },
		`unique has "a" twice`:         func(r *Rule) { r.Unique = []string{"a", "a"} },
		"in both unique and keep":      func(r *Rule) { r.Unique, r.Keep = []string{"a"}, []string{"a"} },
	} {
		rule := pageviewRule()
		spoil(&rule)
		if err := rule.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestFoldSpellingAndFoldedLabels(t *testing.T) {
	for _, c := range []struct {
		unique, drop, keep []string
		text, folded       string
	}{
		{nil, []string{}, nil, `event 60000ms`, ""},
		{[]string{"b", ValueLabel}, []string{"a"}, nil, `event 60000ms unique("__value__","b") drop("a")`, "ab"},
		{[]string{"b"}, nil, []string{"c", "__name__"}, `event 60000ms unique("b") keep("c")`, "ab"},
		{nil, nil, []string{}, `event 60000ms keep()`, "abc"},
	} {
		rule := pageviewRule()
		rule.Unique, rule.Drop, rule.Keep = c.unique, c.drop, c.keep
		if err := rule.Validate(); err != nil {
			t.Fatal(err)
		}
		fold, folded := rule.Fold(), ""
		for _, name := range []string{"__name__", "a", "b", "c"} {
			if fold.Folds(name) {
				folded += name
			}
		}
		if fold.String() != c.text || folded != c.folded {
			t.Errorf("%s folds %q; want %s, folding %q", fold, folded, c.text, c.folded)
		}
	}
}

func FuzzFoldRoundTripsAnyLabelName(f *testing.F) {
	f.Add("userId", "url", true)
	f.Add(`a") keep("b`, "\xff\x00é,", false)
	f.Add("ms", "__name__", true)
	f.Fuzz(func(t *testing.T, unique, other string, keep bool) {
		rule := pageviewRule()
		rule.Unique, rule.Granularity = []string{unique, "id"}, time.Hour
		if keep {
			rule.Keep = []string{other}
		} else {
			rule.Drop = []string{other}
		}
		if rule.Validate() != nil {
			return
		}
		fold := rule.Fold()
		parsed, err := ParseFold(fold.String())
		if err != nil || !reflect.DeepEqual(parsed, fold) || !utf8.ValidString(fold.String()) {
			t.Fatalf("%s came back as %v, %v", fold, parsed, err)
		}
	})
}

func FuzzParseFoldAcceptsOneSpelling(f *testing.F) {
	for _, text := range []string{
		"", "event", "event 0ms", "event 7ms", "event +1ms", "gauge 1ms", `event 1ms unique()`,
		`event 1ms drop("b","a")`, `event 1ms keep("a"`, `event 1ms keep('a')`, `event 1ms keep("a") `,
		`event 1ms unique("a") keep("b","c")`,
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if fold, err := ParseFold(text); err == nil && (fold.String() != text || 3_600_000%fold.Granularity != 0) {
			t.Fatalf("%q was read as %s", text, fold)
		}
	})
}
