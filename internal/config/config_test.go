package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/tsdb"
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
  - {match: pageviews, kind: event, unique: &ids [userId], drop: [referrer], id: eventId, dedup_window: 2d, exact: true}
  - {match: '{"page.clicks"}', kind: event, unique: *ids, keep: [], granularity: 5m}
  - {match: requests_total, kind: counter, unique: [user_id]}
  - {match: price, kind: latest, version: revision}
replicas: {label: replica, target: [cluster]}
limits: {counter_inputs: 1000}
query: {timeout: 30s, max_memory: 256MiB}
`

func TestWhatIsLeftOutIsInherited(t *testing.T) {
	c, err := Parse([]byte(example))
	if err != nil {
		t.Fatal(err)
	}
	overrides, rules := c.Retention.Overrides, c.Rollups
	for _, pair := range [][2]any{
		{c.Retention.Default, tsdb.Lifetime{Raw: 30 * day, Rollups: 5 * 365 * day}},
		{overrides[0].Lifetime, tsdb.Lifetime{Raw: 2 * day, Rollups: 5 * 365 * day}},
		{overrides[1].Lifetime, tsdb.Lifetime{Raw: 365 * day, Rollups: 0}},
		{fmt.Sprint(overrides[0].Match, rules[1].Match), `[env="dev"] [__name__="page.clicks"]`},
		{rules[0].Drop, []string{"referrer"}},
		{[]any{rules[0].ID, rules[0].DedupWindow, rules[0].Exact}, []any{"eventId", 2 * day, true}},
		{fmt.Sprintln(rules[2].Kind, rules[3].Kind, rules[3].Version), "counter latest revision\n"},
		{c.Replicas, Replicas{"replica", []string{"cluster"}}},
		{c.Limits, Limits{CounterInputs: 1000}},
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
	for _, text := range []string{"", "# nothing\n", "---\n", "retention:\nrollups:\nquery:\nreplicas:\nlimits:\n"} {
		if c, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(c, Default()) {
			t.Errorf("%q: got %+v, %v", text, c, err)
		}
	}
}

func TestMistakesAreRefusedWithTheirLine(t *testing.T) {
	const rule, override = "rollups:\n- match: a\n  ", "retention:\n  raw: 30d\n  overrides:\n  - "
	for text, want := range map[string]string{
		"\nretension: {}":                              `line 2: unknown key "retension"; the keys here are cluster, limits, query, replicas, retention, rollups, sketch_key_file`,
		"query: {}\nquery: {}":                         `line 2: key "query" is repeated`,
		"query: {}\n---\nquery: {}":                    "line 2: the file must hold one",
		"query:\n\ttimeout: 1s":                        "line 2 has a tab",
		"query:\n  timeout:\u00a01s\n  lookback: 1s":   "line 2 has a tab or a no-break space",
		"query:\n  timeout:":                           "line 2: the value is missing",
		"query:\n  max_concurrent: 0":                  `line 2: "0" is not a positive whole number`,
		"query:\n  max_memory: lots":                   `line 2: "lots" is not a positive size`,
		"cluster: {nats: 'nats://a'}":                  "line 1: a cluster needs nats",
		"cluster:\n  nats: nats://a, u:secret@b":       "line 2: want a URL that begins with nats:// or tls://, or several",
		"cluster:\n  bucket: metrics":                  "line 2: want a URL that begins with s3://",
		"cluster:\n  nats_monitors: [a]":               "line 2: want a URL that begins with https:// or http://",
		"cluster:\n  shards: 257":                      "line 2: 257 is more than the limit of 256",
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
		rule + "kind: gauge":                           `line 3: unknown kind "gauge": want event, counter or latest`,
		rule + "id: ''":                                "line 3: the value is empty",
		rule + "exact: maybe":                          `line 3: "maybe" is neither true nor false`,
		rule + "dedup_window: 0":                       `line 3: "0" is not a positive duration`,
		rule + "kind: latest":                          "version",
		rule + "kind: event\n  version: v":             "line 2: ",
		"replicas:\n  target: [job]":                   "line 2: replicas needs label",
		"replicas: {label: r, target: [r]}":            `line 1: target has "r"`,
		"limits:\n  remembered_ids: -1":                `line 2: "-1" is not a positive whole number`,
		rule + "unique: u":                             "line 3: want a list",
		rule + "kind: event\n  granularity: 7m":        "line 2: ",
		rule + "kind: event\n  drop: [a]\n  keep: [b]": "line 2: ",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestTheSketchKeyIsFoundBesideTheFile(t *testing.T) {
	folder := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(folder, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	c, err := Load(write("rollcall.yml", "sketch_key_file: shared.key"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.ReadSketchKey(); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("with no key file: %v", err)
	}
	write("shared.key", "hunter2\n")
	if _, err := c.ReadSketchKey(); err == nil || !strings.Contains(err.Error(), "shared.key") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with a short secret: %v", err)
	}
	write("shared.key", "a secret that is long enough\n")
	if key, err := c.ReadSketchKey(); key == nil {
		t.Errorf("with a good secret: %v", err)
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
		for _, o := range append(c.Retention.Overrides, tsdb.Override{Lifetime: c.Retention.Default}) {
			if o.Rollups != 0 && (o.Raw == 0 || o.Raw > o.Rollups) {
				t.Fatalf("accepted %+v", o)
			}
		}
	})
}
