package opentsdb

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

// maxDepth limits nesting, which only unknown fields have any use for.
const maxDepth = 32

// scanner locates JSON values without decoding them. It exists because tags are
// hashed as raw text, and because a bare NaN, which Python writes, must fail
// one point and not the request. Its first error ends the scan and quotes no input.
type scanner struct {
	text  []byte
	at    int
	depth int
	err   error
}

func (s *scanner) fail(want string) {
	if s.err == nil {
		s.err = fmt.Errorf("%w: invalid JSON at byte %d: want %s", ingest.ErrMalformed, s.at, want)
	}
	s.at = len(s.text)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; !isSpace(c) && c != '\n' {
			return c
		}
	}
	return 0
}

// take moves past c if it comes next.
func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// enter moves into the array or object that comes next, and reports whether it has an item.
func (s *scanner) enter(closer byte) bool {
	s.at++
	if s.take(closer) {
		return false
	}
	if s.depth++; s.depth > maxDepth {
		s.fail(fmt.Sprintf("at most %d levels of nesting", maxDepth))
	}
	return s.err == nil
}

// more moves to the next item of an array or object, or out of it.
func (s *scanner) more(closer byte) bool {
	if s.take(',') {
		return true
	}
	if s.depth--; !s.take(closer) {
		s.fail("a comma or " + string(closer))
	}
	return false
}

// key returns the name of the member that comes next, still quoted, and moves to its value.
func (s *scanner) key() []byte {
	if s.peek() != '"' {
		s.fail("a quoted name")
		return nil
	}
	key := s.quoted()
	if !s.take(':') {
		s.fail("a colon")
	}
	return key
}

// value moves past the next value and returns its text.
func (s *scanner) value() []byte {
	first := s.peek()
	start := s.at
	switch first {
	case '"':
		return s.quoted()
	case '{':
		for ok := s.enter('}'); ok; ok = s.more('}') {
			s.key()
			s.value()
		}
	case '[':
		for ok := s.enter(']'); ok; ok = s.more(']') {
			s.value()
		}
	default:
		// A number or a word. Whoever needs it checks it.
		for s.at < len(s.text) && isBare(s.text[s.at]) {
			s.at++
		}
		if s.at == start {
			s.fail("a value")
		}
	}
	return s.text[start:s.at]
}

func isBare(c byte) bool {
	return isDigit(c) || c == '.' || c == '-' || c == '+' || (c|0x20)-'a' < 26
}

func (s *scanner) quoted() []byte {
	rest := s.text[s.at:]
	end := closingQuote(rest) + 1
	if end == 0 {
		s.fail("the end of this string")
		return nil
	}
	s.at += end
	return rest[:end]
}

// scalarText returns what a string says, or a number or a truth value as it is
// written. Null and a missing value are empty. It fails for anything else.
func scalarText(value []byte) (text []byte, ok bool) {
	switch {
	case len(value) == 0:
		return nil, true
	case value[0] == '"':
		return unquoteJSON(value)
	case string(value) == "null":
		return nil, true
	}
	return value, value[0] != '{' && value[0] != '['
}

func unquoteJSON(quoted []byte) (text []byte, ok bool) {
	text = quoted[1 : len(quoted)-1]
	// Invalid UTF-8 is passed on to be refused; Unmarshal would replace it.
	if bytes.IndexByte(text, '\\') < 0 || !utf8.Valid(text) {
		return text, true
	}
	var unescaped string
	err := json.Unmarshal(quoted, &unescaped)
	return []byte(unescaped), err == nil
}
