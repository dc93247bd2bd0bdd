// Package jsonscan locates JSON values without decoding them. It exists because
// the formats work on raw text without allocating, and because a bare NaN, which
// Python writes, must fail one point and not the request. So a [Scanner] checks
// only structure, and leaves words and escapes to whoever reads them.
package jsonscan

import "fmt"

// maxDepth limits nesting.
const maxDepth = 32

// SyntaxError is a fault in the structure. It quotes no input.
type SyntaxError struct {
	At   int
	Want string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("invalid JSON at byte %d: want %s", e.At, e.Want)
}

// Scanner walks Text. Its first error ends the scan.
type Scanner struct {
	Text  []byte
	At    int
	Err   *SyntaxError
	depth int
}

// Fail ends the scan, because something else was wanted here.
func (s *Scanner) Fail(want string) {
	if s.Err == nil {
		s.Err = &SyntaxError{At: s.At, Want: want}
	}
	s.At = len(s.Text)
}

// Peek skips white space and returns the next byte, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.At < len(s.Text); s.At++ {
		if c := s.Text[s.At]; c > ' ' || (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
			return c
		}
	}
	return 0
}

// Take moves past c if it comes next.
func (s *Scanner) Take(c byte) bool {
	if s.Peek() != c {
		return false
	}
	s.At++
	return true
}

// Enter moves into the array or object that comes next, and reports whether it has an item.
func (s *Scanner) Enter(closer byte) bool {
	s.At++
	if s.Take(closer) {
		return false
	}
	if s.depth++; s.depth > maxDepth {
		s.Fail(fmt.Sprintf("at most %d levels of nesting", maxDepth))
	}
	return s.Err == nil
}

// More moves to the next item of an array or object, or out of it.
func (s *Scanner) More(closer byte) bool {
	if s.Take(',') {
		return true
	}
	if s.depth--; !s.Take(closer) {
		s.Fail("a comma or " + string(closer))
	}
	return false
}

// Key returns the name of the member that comes next, still quoted, and moves to its value.
func (s *Scanner) Key() []byte {
	if s.Peek() != '"' {
		s.Fail("a quoted name")
		return nil
	}
	key := s.quoted()
	if !s.Take(':') {
		s.Fail("a colon")
	}
	return key
}

// Value moves past the next value and returns its text.
func (s *Scanner) Value() []byte {
	first := s.Peek()
	start := s.At
	switch first {
	case '"':
		return s.quoted()
	case '{':
		for ok := s.Enter('}'); ok; ok = s.More('}') {
			s.Key()
			s.Value()
		}
	case '[':
		for ok := s.Enter(']'); ok; ok = s.More(']') {
			s.Value()
		}
	default:
		// A number or a word. Whoever needs it checks it.
		for s.At < len(s.Text) && isBare(s.Text[s.At]) {
			s.At++
		}
		if s.At == start {
			s.Fail("a value")
		}
	}
	return s.Text[start:s.At]
}

func isBare(c byte) bool {
	return c-'0' <= 9 || c == '.' || c == '-' || c == '+' || (c|0x20)-'a' < 26
}

func (s *Scanner) quoted() []byte {
	rest := s.Text[s.At:]
	end := ClosingQuote(rest) + 1
	if end == 0 {
		s.Fail("the end of this string")
		return nil
	}
	s.At += end
	return rest[:end]
}

// ClosingQuote returns the index of the quote that ends the one at b[0], or -1.
func ClosingQuote(b []byte) int {
	for i := 1; i < len(b); i++ {
		switch b[i] {
		case '\\':
			i++
		case '"':
			return i
		}
	}
	return -1
}
