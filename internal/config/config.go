// Package config reads the YAML configuration file.
//
// The file is optional and so is each key in it. A Config is complete and valid:
// defaults are filled in, and an override has inherited what it left out. Since a
// misspelled key could keep or delete the wrong data, anything unknown is refused,
// and every error names its line.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Config is the content of a configuration file.
type Config struct {
	Retention tsdb.Retention
	Rollups   []downsample.Rule
	Replicas  Replicas
	Limits    Limits
	Query     Query
	Tokens    []Token
	// SketchKeyFile holds the secret for hashing; "" leaves that to the data folder.
	SketchKeyFile string
	// Cluster is nil for a server that is in none.
	Cluster *Cluster
}

// Replicas says how to store the writes of an HA pair once.
type Replicas struct {
	Label  string   // tells the replicas apart; "" if there are none
	Target []string // the labels that name a target; nil for the default
}

// Limits bound what ingestion remembers; 0 is the default.
type Limits struct{ RememberedIDs, CounterInputs int }

// Query holds the settings and limits of queries.
type Query struct {
	Timeout, Lookback time.Duration
	MaxConcurrent     int
	MaxMemory         int64 // bytes, for one query
}

// Default returns the configuration of a server that has no file.
func Default() Config {
	return Config{Query: Query{Timeout: 2 * time.Minute, Lookback: 5 * time.Minute, MaxConcurrent: 20, MaxMemory: 1 << 30}}
}

// Load reads a configuration file, or returns the default if path is "". Paths in
// the file are relative to its folder.
func Load(path string) (Config, error) {
	if path == "" {
		return Default(), nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return Config{}, fmt.Errorf("read the configuration: %w", err)
	}
	c, err := Parse(text)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	anchor := func(file *string) {
		if *file != "" && !filepath.IsAbs(*file) {
			*file = filepath.Join(filepath.Dir(path), *file)
		}
	}
	anchor(&c.SketchKeyFile)
	if c.Cluster != nil {
		anchor(&c.Cluster.NATSCredentialsFile)
		anchor(&c.Cluster.NATSTokenFile)
		anchor(&c.Cluster.NATSCAFile)
	}
	for i := range c.Tokens {
		anchor(&c.Tokens[i].file)
	}
	return c, nil
}

// ReadSketchKey returns the key in SketchKeyFile, or nil if no file is named.
func (c *Config) ReadSketchKey() (*downsample.Key, error) {
	if c.SketchKeyFile == "" {
		return nil, nil
	}
	secret, err := os.ReadFile(c.SketchKeyFile)
	if err != nil {
		return nil, fmt.Errorf("sketch_key_file: %w", err)
	}
	key, err := downsample.ParseKey(secret)
	if err != nil {
		return nil, fmt.Errorf("sketch_key_file: %s: %w", c.SketchKeyFile, err)
	}
	return &key, nil
}

// Parse reads the text of a configuration file.
func Parse(text []byte) (Config, error) {
	c := Default()
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var document, second yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return c, nil
	} else if err != nil {
		return Config{}, explainSyntax(err, text)
	}
	if err := decoder.Decode(&second); err == nil {
		return Config{}, errorAt(&second, "the file must hold one YAML document")
	} else if !errors.Is(err, io.EOF) {
		return Config{}, explainSyntax(err, text)
	}
	err := keys{
		"retention":       func(n *yaml.Node) error { return readRetention(&c.Retention, n) },
		"rollups":         list(&c.Rollups, readRule),
		"replicas":        c.Replicas.read,
		"limits":          c.Limits.read,
		"query":           c.Query.read,
		"tokens":          list(&c.Tokens, readToken),
		"cluster":         c.readCluster,
		"sketch_key_file": scalar(&c.SketchKeyFile, parseText),
	}.read(document.Content[0])
	return c, err
}

// strayBlank finds what looks like YAML's space and is none, outside comments.
var strayBlank = regexp.MustCompile(`(?m)^ *\t[ \t]*[^#\s]|^[^#\n]*\x{a0}`)

// explainSyntax adds a cause that cannot be seen. It also rewords the one error
// that quotes the file: a token that begins with * is read as an alias.
func explainSyntax(err error, text []byte) error {
	if strings.Contains(err.Error(), "unknown anchor") {
		return errors.New("yaml: an alias has no anchor; a value that begins with * needs quotes")
	}
	if at := strayBlank.FindIndex(text); at != nil {
		return fmt.Errorf("%w; line %d has a tab or a no-break space, where YAML takes only spaces", err, 1+bytes.Count(text[:at[0]], []byte("\n")))
	}
	return err
}

func (r *Replicas) read(node *yaml.Node) error {
	err := keys{"label": scalar(&r.Label, parseText), "target": list(&r.Target, readName)}.read(node)
	switch {
	case err != nil || isBlank(node):
		return err
	case r.Label == "":
		return errorAt(node, "replicas needs label, the one that tells the replicas apart")
	case r.Label == model.MetricNameLabel:
		return errorAt(node, "the metric name cannot tell replicas apart")
	case slices.Contains(r.Target, r.Label):
		return errorAt(node, "target has %q, which would make each replica a target of its own", r.Label)
	}
	return nil
}

func (l *Limits) read(node *yaml.Node) error {
	return keys{
		"remembered_ids": scalar(&l.RememberedIDs, parseCount),
		"counter_inputs": scalar(&l.CounterInputs, parseCount),
	}.read(node)
}

func (q *Query) read(node *yaml.Node) error {
	return keys{
		"timeout":        scalar(&q.Timeout, parsePositiveDuration),
		"lookback":       scalar(&q.Lookback, parsePositiveDuration),
		"max_concurrent": scalar(&q.MaxConcurrent, parseCount),
		"max_memory":     scalar(&q.MaxMemory, parseSize),
	}.read(node)
}

func readRetention(r *tsdb.Retention, node *yaml.Node) error {
	// Overrides inherit from the default, which may come later in the file.
	var overrides *yaml.Node
	err := readLifetime(&r.Default, node, keys{"overrides": func(n *yaml.Node) error {
		overrides = n
		return nil
	}})
	if err != nil || overrides == nil {
		return err
	}
	return list(&r.Overrides, func(n *yaml.Node) (tsdb.Override, error) { return readOverride(r.Default, n) })(overrides)
}

func readOverride(inherited tsdb.Lifetime, node *yaml.Node) (tsdb.Override, error) {
	o := tsdb.Override{Lifetime: inherited}
	err := readLifetime(&o.Lifetime, node, keys{"match": scalar(&o.Match, parseSelector)})
	if err == nil && len(o.Match) == 0 {
		err = errorAt(node, "an override needs match, a selector")
	}
	return o, err
}

// readLifetime reads a mapping that has a lifetime beside some other keys.
func readLifetime(l *tsdb.Lifetime, node *yaml.Node, known keys) error {
	known["raw"] = scalar(&l.Raw, parseLifetime)
	known["rollups"] = scalar(&l.Rollups, parseLifetime)
	if err := known.read(node); err != nil {
		return err
	}
	if l.Rollups != 0 && (l.Raw == 0 || l.Rollups < l.Raw) {
		raw := forever
		if l.Raw != 0 {
			raw = model.Duration(l.Raw).String()
		}
		return errorAt(node, "rollups (%s) must be kept at least as long as raw samples (%s)", model.Duration(l.Rollups), raw)
	}
	return nil
}

func readRule(node *yaml.Node) (downsample.Rule, error) {
	var r downsample.Rule
	err := keys{
		"match":        scalar(&r.Match, parseSelector),
		"kind":         scalar(&r.Kind, parseKind),
		"unique":       list(&r.Unique, readName),
		"drop":         list(&r.Drop, readName),
		"keep":         list(&r.Keep, readName),
		"granularity":  scalar(&r.Granularity, parsePositiveDuration),
		"exact":        scalar(&r.Exact, parseBool),
		"id":           scalar(&r.ID, parseText),
		"dedup_window": scalar(&r.DedupWindow, parsePositiveDuration),
		"version":      scalar(&r.Version, parseText),
	}.read(node)
	switch {
	case err != nil:
		return r, err
	case len(r.Match) == 0:
		return r, errorAt(node, "a rule needs match, a selector")
	case r.Kind == "":
		return r, errorAt(node, "a rule needs a kind: %s", kindNames)
	}
	if err := r.Validate(); err != nil {
		return r, errorAt(node, "%w", err)
	}
	return r, nil
}

func readName(node *yaml.Node) (name string, err error) {
	err = scalar(&name, parseText)(node)
	return name, err
}
