package config

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
)

const day = 24 * time.Hour

const example = `
retention:
  overrides:
    - {match: '{env="dev"}', raw: 2d}
    - {match: audit, raw: 1y, rollups: forever}
  raw: 30d
  rollups: 5y
rollups:
  - {match: pageviews, kind: event, unique: &ids [userId], drop: [eventId]}
  - {match: '{"page.clicks"}', kind: event, unique: *ids, keep: [], granularity: 5m}
query: {timeout: 30s, max_memory: 256MiB}
`

func TestWhatIsLeftOutIsInherited(t *testing.T) {
	c, err := Parse([]byte(example))
	if err != nil {
		t.Fatal(err)
	}
	overrides, rules := c.Retention.Overrides, c.Rollups
	for _, pair := range [][2]any{
		{c.Retention.Default, Lifetime{30 * day, 5 * 365 * day}},
		{overrides[0].Lifetime, Lifetime{2 * day, 5 * 365 * day}},
		{overrides[1].Lifetime, Lifetime{365 * day, 0}},
		{fmt.Sprint(overrides[0].Match, rules[1].Match), `[env="dev"] [__name__="page.clicks"]`},
		{rules[0].Drop, []string{"eventId"}},
		{rules[0].Keep, []string(nil)},
		{rules[1].Keep, []string{}},
		{rules[1].Unique, []string{"userId"}},
		{rules[1].Granularity, 5 * time.Minute},
		{c.Query, Query{Timeout: 30 * time.Second, Lookback: 5 * time.Minute, MaxConcurrent: 20, MaxMemory: 256 << 20}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("got %#v, want %#v", pair[0], pair[1])
		}
	}
}

func TestABlankFileIsTheDefault(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n", "retention:\nrollups:\nquery:\n"} {
		if c, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(c, Default()) {
			t.Errorf("%q: got %+v, %v", text, c, err)
		}
	}
}

func TestMistakesAreRefusedWithTheirLine(t *testing.T) {
	const rule, override = "rollups:\n- match: a\n  ", "retention:\n  raw: 30d\n  overrides:\n  - "
	for text, want := range map[string]string{
		"\nretension: {}":                              `line 2: unknown key "retension"; the keys here are query, retention, rollups`,
		"query: {}\nquery: {}":                         `line 2: key "query" is repeated`,
		"query: {}\n---\nquery: {}":                    "line 2: the file must hold one",
		"query:\n\ttimeout: 1s":                        "line 2",
		"query:\n  timeout:":                           "line 2: the value is missing",
		"query:\n  max_concurrent: 0":                  `line 2: "0" is not a positive whole number`,
		"query:\n  max_memory: lots":                   `line 2: "lots" is not a positive size`,
		"retention: 30d":                               "line 1: want a mapping",
		"retention:\n  raw: 30":                        `line 2: "30" is not a positive duration`,
		"retention:\n  raw: 0":                         `nor "forever"`,
		"retention:\n  raw: 9999y":                     `line 2: "9999y" is not`,
		"retention:\n  rollups: 1y":                    "line 2: rollups (1y) must be kept at least as long as raw samples (forever)",
		override + "{match: a, rollups: 1d}":           "line 4: rollups (1d) must be kept at least as long as raw samples (30d)",
		override + "raw: 1d":                           "line 4: an override needs match",
		override + `match: {env="dev"}`:                "line 4: want a single value; one that begins with { or [ needs quotes",
		override + "match: rate(a[5m])":                `line 4: "rate(a[5m])" is not a selector`,
		override + `match: '{__bucket__!="1"}'`:        "line 4: __bucket__ works only in queries",
		"rollups:\n- kind: event":                      "line 2: a rule needs match",
		rule + "unique: [u]":                           "line 2: a rule needs a kind",
		rule + "kind: counter":                         `line 3: kind "counter" is not supported`,
		rule + "id: eventId":                           `line 3: unknown key "id"`,
		rule + "unique: u":                             "line 3: want a list",
		rule + "kind: event\n  granularity: 7m":        "line 2: ",
		rule + "kind: event\n  drop: [a]\n  keep: [b]": "line 2: ",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	if len(examples) == 0 {
		t.Fatal("the page has no examples")
	}
	for _, example := range examples {
		if _, err := Parse(example[1]); err != nil {
			t.Errorf("%s: %v", example[1], err)
		}
	}
}

func FuzzAcceptedFilesKeepRollupsLongest(f *testing.F) {
	f.Add([]byte(example))
	f.Add([]byte("retention: &r {overrides: [*r]}"))
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := Parse(text)
		if err != nil {
			return
		}
		for _, o := range append(c.Retention.Overrides, Override{Lifetime: c.Retention.Default}) {
			if o.Rollups != 0 && (o.Raw == 0 || o.Raw > o.Rollups) {
				t.Fatalf("accepted %+v", o)
			}
		}
	})
}
