package jsonscan

import (
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
)

func TestFastPathsMatchTheirGrammar(t *testing.T) {
	quoted := regexp.MustCompile(`(?s)^"([^"\\]|\\.)*"`)
	plainMember := regexp.MustCompile(`^"([^"\\]*)":"([^"\\]*)"`)
	// Some differ from a quote or a backslash in one bit.
	pieces := []string{`"`, `"`, `":"`, `":"`, `\`, ":", " ", "#", "]", "\xa2", "\xdc", "\x00", "abc", "0123456789"}
	rng := ingesttest.Rand(t)
	for range 20_000 {
		var b strings.Builder
		b.WriteByte('"')
		for range rng.IntN(12) {
			b.WriteString(pieces[rng.IntN(len(pieces))])
		}
		text := b.String()
		if got, want := ClosingQuote([]byte(text)), len(quoted.FindString(text))-1; got != want {
			t.Fatalf("%q: the closing quote is at %d, want %d", text, got, want)
		}
		s := Scanner{Text: []byte(text)}
		name, value, ok := s.PlainMember()
		want := append(plainMember.FindStringSubmatch(text), "", "", "")
		if ok != (want[0] != "") || s.At != len(want[0]) || string(name) != want[1] || string(value) != want[2] {
			t.Fatalf("%q: got %q, %q, %v at %d", text, name, value, ok, s.At)
		}
	}
}
