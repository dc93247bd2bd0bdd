package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A reader stores the value of one YAML node. The file is read node by node,
// and not into tagged structs, so that every error can name a line.
type reader func(*yaml.Node) error

func errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", node.Line, fmt.Errorf(format, args...))
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// isBlank reports whether a key has no value, as when all below it is commented out.
func isBlank(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// keys are the keys that a mapping may have.
type keys map[string]reader

func (known keys) names() string { return strings.Join(slices.Sorted(maps.Keys(known)), ", ") }

// readSecret is read for a mapping where a slip, as in {token:abc}, would make a key of a secret.
func (known keys) readSecret(node *yaml.Node) error {
	for i, key := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && known[key.Value] == nil {
			return errorAt(key, "unknown key; the keys here are %s", known.names())
		}
	}
	return known.read(node)
}

func (known keys) read(node *yaml.Node) error {
	if isBlank(node) {
		return nil
	}
	names := known.names()
	if node.Kind != yaml.MappingNode {
		return errorAt(node, "want a mapping with keys among %s", names)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], resolve(pair[1])
		read, ok := known[key.Value]
		if !ok {
			return errorAt(key, "unknown key %q; the keys here are %s", key.Value, names)
		}
		if seen[key.Value] {
			return errorAt(key, "key %q is repeated", key.Value)
		}
		seen[key.Value] = true
		if err := read(value); err != nil {
			return err
		}
	}
	return nil
}

// list reads a sequence. A blank leaves dst nil, and [] makes it empty.
func list[T any](dst *[]T, read func(*yaml.Node) (T, error)) reader {
	return func(node *yaml.Node) error {
		if isBlank(node) {
			return nil
		}
		if node.Kind != yaml.SequenceNode {
			return errorAt(node, "want a list, such as [a, b]")
		}
		*dst = make([]T, len(node.Content))
		for i, item := range node.Content {
			var err error
			if (*dst)[i], err = read(resolve(item)); err != nil {
				return err
			}
		}
		return nil
	}
}

// scalar reads a single value.
func scalar[T any](dst *T, parse func(string) (T, error)) reader {
	return func(node *yaml.Node) error {
		if node.Kind != yaml.ScalarNode {
			return errorAt(node, "want a single value; one that begins with { or [ needs quotes")
		}
		if isBlank(node) {
			return errorAt(node, "the value is missing")
		}
		var err error
		if *dst, err = parse(node.Value); err != nil {
			return errorAt(node, "%w", err)
		}
		return nil
	}
}
