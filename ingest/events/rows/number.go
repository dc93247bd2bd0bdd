package rows

import (
	"bytes"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/decimal"
)

// DecimalMark says what 1.234 and 1,234 mean. The zero value leaves that open.
type DecimalMark rune

// The decimal marks.
const (
	DecimalPoint DecimalMark = '.'
	DecimalComma DecimalMark = ','
)

// groupMarks may stand between thousands.
const groupMarks = ".,' \u2019\u00a0\u202f\u2009"

var (
	errNumber          = errors.New("is not a finite number without a unit, such as 1234.5")
	errAmbiguousNumber = errors.New("is ambiguous: its mark may separate thousands or decimals; set decimal=point or decimal=comma")
)

// parseNumber reads a number as people write it. With pointIsDecimal, 1.234 is not ambiguous.
func parseNumber(text []byte, mark DecimalMark, pointIsDecimal bool) (float64, error) {
	if mark == DecimalPoint || (mark == 0 && pointIsDecimal) {
		if v, ok := decimal.Parse(text); ok {
			return v, nil
		}
	}
	digits, sign := cutSign(bytes.TrimSpace(text))
	withPoint, pointOK := parseGrouped(digits, DecimalPoint)
	withComma, commaOK := parseGrouped(digits, DecimalComma)
	pointOK, commaOK = pointOK && mark != DecimalComma, commaOK && mark != DecimalPoint
	switch {
	case pointOK && commaOK && withPoint != withComma && (!pointIsDecimal || withPoint > withComma):
		return 0, errAmbiguousNumber
	case pointOK:
		return sign * withPoint, nil
	case commaOK:
		return sign * withComma, nil
	}
	return 0, errNumber
}

func cutSign(text []byte) (digits []byte, sign float64) {
	switch first, size := utf8.DecodeRune(text); {
	case first == '-' || first == '\u2212':
		return text[size:], -1
	case first == '+':
		return text[size:], 1
	case first == '(' && text[len(text)-1] == ')': // as in accounts
		return text[1 : len(text)-1], -1
	}
	return text, 1
}

// parseGrouped reads an unsigned number with the given decimal mark, and any other mark between thousands.
func parseGrouped(text []byte, mark DecimalMark) (float64, bool) {
	whole, fraction, hasFraction := bytes.Cut(text, []byte{byte(mark)})
	plain := make([]byte, 0, 32)
	if i := bytes.IndexAny(whole, groupMarks); i < 0 {
		plain = append(plain, whole...)
	} else {
		_, size := utf8.DecodeRune(whole[i:])
		if i == 0 || i > 3 || whole[0] == '0' {
			return 0, false
		}
		plain = append(plain, whole[:i]...)
		for groupMark, rest := whole[i:i+size], whole[i:]; len(rest) > 0; rest = rest[size+3:] {
			if len(rest) < size+3 || !bytes.HasPrefix(rest, groupMark) {
				return 0, false
			}
			plain = append(plain, rest[size:size+3]...)
		}
		if !allDigits(plain) {
			return 0, false
		}
	}
	if hasFraction {
		plain = append(append(plain, '.'), fraction...)
	}
	if len(plain) > 0 && strings.IndexByte("+-", plain[0]) >= 0 {
		return 0, false
	}
	return decimal.Parse(plain)
}

func allDigits(text []byte) bool {
	for _, c := range text {
		if !decimal.IsDigit(c) {
			return false
		}
	}
	return true
}
