// Package decimal reads finite decimal numbers, the usual ones faster than strconv does.
package decimal

import "strconv"

// exactDigits is how many decimal digits a float64 always holds exactly.
const exactDigits = 15

var powersOfTen = [exactDigits + 1]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// Parse returns the float64 nearest to a decimal number.
func Parse(text []byte) (float64, bool) {
	var mantissa int64
	digits, point := 0, -1
	for i, c := range text {
		switch {
		case IsDigit(c):
			mantissa = mantissa*10 + int64(c-'0')
			digits++
		case c == '.' && point < 0:
			point = digits
		case c != '-' || i > 0:
			return parseAny(text)
		}
	}
	if digits == 0 || digits > exactDigits {
		return parseAny(text)
	}
	v := float64(mantissa)
	if point >= 0 {
		// Both operands are exact, so the quotient is correctly rounded.
		v /= powersOfTen[digits-point]
	}
	if text[0] == '-' {
		v = -v
	}
	return v, true
}

func parseAny(text []byte) (float64, bool) {
	// ParseFloat alone would also take NaN, Inf, hexadecimal and underscores.
	for _, c := range text {
		if !IsDigit(c) && c != '.' && c != '-' && c != '+' && c != 'e' && c != 'E' {
			return 0, false
		}
	}
	v, err := strconv.ParseFloat(string(text), 64)
	return v, err == nil
}

// IsDigit reports whether c is 0 to 9.
func IsDigit(c byte) bool { return c-'0' <= 9 }
