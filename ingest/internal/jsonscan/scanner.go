// Package jsonscan locates JSON values without decoding them. It exists because
// the formats work on raw text without allocating, and because a bare NaN, which
// Python writes, must fail one point and not the request. So a [Scanner] checks
// only structure, and leaves words and escapes to whoever reads them.
package jsonscan

import (
	"encoding/binary"
	"fmt"
	"math/bits"
)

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

// PlainMember moves past the member that comes next only if it is "name":"value"
// without spaces or escapes, as most labels are, and returns the two unquoted.
func (s *Scanner) PlainMember() (name, value []byte, ok bool) {
	const joint = `":"`
	b := s.Text[s.At:]
	if len(b) == 0 || b[0] != '"' {
		return nil, nil, false
	}
	nameEnd := quoteOrEscape(b, 1)
	start := nameEnd + len(joint)
	if start > len(b) || string(b[nameEnd:start]) != joint {
		return nil, nil, false
	}
	end := quoteOrEscape(b, start)
	if end == len(b) || b[end] != '"' {
		return nil, nil, false
	}
	s.At += end + 1
	return b[1:nameEnd], b[start:end], true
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
			if _, _, plain := s.PlainMember(); !plain {
				s.Key()
				s.Value()
			}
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
	for i := quoteOrEscape(b, 1); i < len(b); i = quoteOrEscape(b, i+2) {
		if b[i] == '"' {
			return i
		}
	}
	return -1
}

// quoteOrEscape returns the index of the first quote or backslash from i on, or
// one outside b if there is none. It looks at eight bytes at once.
func quoteOrEscape(b []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(b); i += 8 {
		word := binary.LittleEndian.Uint64(b[i:])
		quotes, escapes := word^(ones*'"'), word^(ones*'\\')
		// A borrow can mark a wrong byte only after a right one.
		if zeros := ((quotes-ones)&^quotes | (escapes-ones)&^escapes) & highs; zeros != 0 {
			return i + bits.TrailingZeros64(zeros)/8
		}
	}
	for i < len(b) && b[i] != '"' && b[i] != '\\' {
		i++
	}
	return i
}
