package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-tsdb/rollcall/api/access"
)

func loadTokens(t *testing.T, text string) ([]access.Token, error) {
	dir := t.TempDir()
	for name, content := range map[string]string{"rollcall.yml": text, "good": " from-a-file\n", "empty": "\n", "two": "sesame\nsesame\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := Load(filepath.Join(dir, "rollcall.yml"))
	if err != nil {
		return nil, err
	}
	return c.ReadTokens()
}

func TestTokensAreInlineOrInFiles(t *testing.T) {
	got, err := loadTokens(t, "tokens: [{token: 0123, scopes: [read, write]}, {file: good, scopes: [admin]}]")
	want := []access.Token{{Secret: "0123", Scopes: access.Read | access.Write}, {Secret: "from-a-file", Scopes: access.Admin}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestAMistakeInATokenIsExplainedWithoutTheSecret(t *testing.T) {
	for entry, cause := range map[string]string{
		"sesame":                                      "line 2: want a mapping",
		"{sesame: read}":                              "line 2: unknown key",
		"{token:sesame, scopes: [read]}":              "line 2: unknown key",
		"{token: sesame}":                             "line 2: a token needs scopes",
		"{token: read, scopes: [sesame]}":             "line 2: unknown scope",
		"{token: sesame, scopes: read}":               "line 2: want a list",
		"{token: sesame, file: good, scopes: [read]}": "line 2: a token needs either",
		"{scopes: [read]}":                            "line 2: a token needs either",
		"{token: open sesame, scopes: [read]}":        "line 2: a token must be one word",
		"{token: *sesame, scopes: [read]}":            "needs quotes",
		"{token: &sesame , scopes: [read]}":           "line 2: the value is missing",
		"{token: !sesame , scopes: [read]}":           "line 2: a token must be one word",
		"{file: sesame, scopes: [read]}":              "line 2: no such file",
		"{file: empty, scopes: [read]}":               "empty: a token must be one word",
		"{file: two, scopes: [read]}":                 "two: a token must be one word",
	} {
		_, err := loadTokens(t, "tokens:\n  - "+entry)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: got %v, want %q", entry, err, cause)
		}
	}
}
