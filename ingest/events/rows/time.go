package rows

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/decimal"
)

// The size of a number since 1970 tells its unit, for times from March 1973 on.
const (
	minSeconds      = 1e8
	minMilliseconds = 1e11
	minMicroseconds = 1e14
	minNanoseconds  = 1e17
)

var (
	errTime = errors.New("is neither a date such as 2024-02-01T15:04:05Z nor seconds, milliseconds, microseconds or nanoseconds since 1970")

	errSmallTime   = errors.New("is too small to be counted from 1970, and may be a spreadsheet's day number; write it as 2024-02-01T15:04:05Z")
	errRoundedTime = errors.New("has an exponent, so a spreadsheet may have rounded it; write all its digits")
	errDigitsTime  = errors.New("is ambiguous: it may be a date or milliseconds since 1970; write it as 2024-02-01T15:04:05Z")
)

// parseTime returns milliseconds. Anything finer is cut off. An exponent is
// trusted only in JSON, whose encoders print every digit that they have.
func parseTime(text []byte, order DateOrder, isJSON bool) (int64, error) {
	text = bytes.TrimSpace(text)
	c := cursor(text)
	whole, digits := c.number()
	if len(c) == 0 {
		if t, ok := parseDigitsAsDate(text); ok && digits == len("200601021504") {
			return 0, errDigitsTime
		} else if ok {
			return t, nil
		}
	}
	if thousandths := c.fraction(); digits > 0 && len(c) == 0 {
		return sinceEpoch(whole, thousandths)
	}
	if len(c) > 0 && c[0]|0x20 == 'e' {
		if v, ok := decimal.Parse(text); ok && isJSON {
			return parseTime(strconv.AppendFloat(nil, v, 'f', -1, 64), order, false)
		} else if ok {
			return 0, errRoundedTime
		}
	}
	return parseDate(text, order)
}

// parseDigitsAsDate reads 20240201 and 20240201150405, which as numbers would be far from our time.
func parseDigitsAsDate(digits []byte) (int64, bool) {
	const layout = "20060102150405"
	if n := len(digits); (n != 8 && n != 12 && n != 14) || (string(digits[:2]) != "19" && string(digits[:2]) != "20") {
		return 0, false
	}
	t, err := time.Parse(layout[:len(digits)], string(digits))
	return t.UnixMilli(), err == nil
}

func sinceEpoch(whole, thousandths int64) (int64, error) {
	switch {
	case whole < minSeconds:
		return 0, errSmallTime
	case whole < minMilliseconds:
		return whole*1000 + thousandths, nil
	case whole < minMicroseconds:
		return whole, nil
	case whole < minNanoseconds:
		return whole / 1e3, nil
	case whole < math.MaxInt64:
		return whole / 1e6, nil
	}
	return 0, errTime
}

// cursor is the unread part of a time.
type cursor []byte

// number reads digits. Too many give math.MaxInt64.
func (c *cursor) number() (n int64, digits int) {
	text := *c
	for ; digits < len(text) && decimal.IsDigit(text[digits]); digits++ {
		if n >= math.MaxInt64/10 {
			n = math.MaxInt64
		} else {
			n = n*10 + int64(text[digits]-'0')
		}
	}
	*c = text[digits:]
	return n, digits
}

// fraction reads a decimal mark and its digits, if they come next.
func (c *cursor) fraction() (thousandths int64) {
	text := *c
	if len(text) < 2 || (text[0] != '.' && text[0] != ',') || !decimal.IsDigit(text[1]) {
		return 0
	}
	i := 1
	for weight := int64(100); i < len(text) && decimal.IsDigit(text[i]); i, weight = i+1, weight/10 {
		thousandths += weight * int64(text[i]-'0')
	}
	*c = text[i:]
	return thousandths
}

// word reads letters.
func (c *cursor) word() []byte {
	text, n := *c, 0
	for n < len(text) && (text[n]|0x20)-'a' < 26 {
		n++
	}
	*c = text[n:]
	return text[:n]
}

// take reads the next byte if it is in set, and returns it or 0.
func (c *cursor) take(set string) byte {
	for i := 0; i < len(set) && len(*c) > 0; i++ {
		if (*c)[0] == set[i] {
			*c = (*c)[1:]
			return set[i]
		}
	}
	return 0
}

// takeWord reads the next word if it is one of these, in any letter case.
func (c *cursor) takeWord(words ...string) bool {
	rest := *c
	next := rest.word()
	for _, word := range words {
		if len(next) == len(word) && bytes.EqualFold(next, []byte(word)) {
			*c = rest
			return true
		}
	}
	return false
}

// skipSpace also skips the no-break spaces that some systems put before AM and PM.
func (c *cursor) skipSpace() { *c = bytes.TrimSpace(*c) }
