package config

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-tsdb/rollcall/api/access"
)

// A Token is an entry of the tokens section. No error quotes any part of one,
// since a secret may have been put in the wrong place.
type Token struct {
	secret, file string // one is set
	scopes       access.Scope
	line         int
}

// ReadTokens returns the tokens, with the secrets that their files hold now.
func (c *Config) ReadTokens() ([]access.Token, error) {
	tokens := make([]access.Token, len(c.Tokens))
	for i, t := range c.Tokens {
		tokens[i] = access.Token{Secret: t.secret, Scopes: t.scopes}
		if t.file == "" {
			continue
		}
		text, err := os.ReadFile(t.file)
		if err != nil {
			return nil, fmt.Errorf("tokens: cannot read the file on line %d: %w", t.line, errors.Unwrap(err))
		}
		if tokens[i].Secret, err = parseSecret(strings.TrimSpace(string(text))); err != nil {
			return nil, fmt.Errorf("tokens: %s: %w", t.file, err)
		}
	}
	return tokens, nil
}

func readToken(node *yaml.Node) (Token, error) {
	t := Token{line: node.Line}
	var scopes []access.Scope
	err := keys{
		"token":  scalar(&t.secret, parseSecret),
		"file":   scalar(&t.file, parseText),
		"scopes": list(&scopes, readScope),
	}.readSecret(node)
	for _, s := range scopes {
		t.scopes |= s
	}
	switch {
	case err != nil:
		return t, err
	case (t.secret == "") == (t.file == ""):
		return t, errorAt(node, "a token needs either token or file")
	case t.scopes == 0:
		return t, errorAt(node, "a token needs scopes, among %s", scopeNames)
	}
	return t, nil
}

const scopeNames = "read, write and admin"

func readScope(node *yaml.Node) (access.Scope, error) {
	scope, ok := map[string]access.Scope{"read": access.Read, "write": access.Write, "admin": access.Admin}[node.Value]
	if !ok {
		return 0, errorAt(node, "unknown scope; the scopes are %s", scopeNames)
	}
	return scope, nil
}

// parseSecret admits what both an HTTP header and gRPC's metadata can carry.
func parseSecret(text string) (string, error) {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("a token must be one word of printable ASCII")
	}
	return text, nil
}
