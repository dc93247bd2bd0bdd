package promjson

import (
	"math"
	"strconv"
	"unicode/utf8"
)

// appendFloat appends the shortest digits that read back as v, in exponent form
// below 1e-6 and from 1e21.
func appendFloat(dst []byte, v float64) []byte {
	// No two decimals of up to 15 digits are the same float64. So if one of them
	// reads back as v, it is the shortest, less its trailing zeros.
	abs := math.Abs(v)
	if abs < 1e15 {
		if whole := int64(abs); float64(whole) == abs {
			return strconv.AppendInt(appendSign(dst, v), whole, 10)
		}
	}
	if abs < 1e9 {
		if millionths := int64(abs*1e6 + 0.5); float64(millionths)/1e6 == abs {
			return appendMillionths(appendSign(dst, v), uint64(millionths))
		}
	}
	if abs < 1e-6 || abs >= 1e21 {
		return strconv.AppendFloat(dst, v, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, v, 'f', -1, 64)
}

func appendSign(dst []byte, v float64) []byte {
	if math.Signbit(v) {
		return append(dst, '-')
	}
	return dst
}

// appendMillionths appends n/1e6, which must not be a whole number.
func appendMillionths(dst []byte, n uint64) []byte {
	dst = append(strconv.AppendUint(dst, n/1e6, 10), '.')
	fraction := uint32(n % 1e6)
	dst = appendThreeDigits(dst, fraction/1000)
	if rest := fraction % 1000; rest != 0 {
		dst = appendThreeDigits(dst, rest)
	}
	for dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

func appendThreeDigits(dst []byte, n uint32) []byte {
	return append(dst, byte('0'+n/100), byte('0'+n/10%10), byte('0'+n%10))
}

// appendTime appends milliseconds as seconds, with three decimals or none.
func appendTime(dst []byte, t int64) []byte {
	abs := uint64(t)
	if t < 0 {
		dst, abs = append(dst, '-'), -abs
	}
	dst = strconv.AppendUint(dst, abs/1000, 10)
	if ms := uint32(abs % 1000); ms != 0 {
		dst = appendThreeDigits(append(dst, '.'), ms)
	}
	return dst
}

// appendString appends s in quotes. Bytes that are not UTF-8 become U+FFFD.
func appendString(dst []byte, s string) []byte {
	dst = append(dst, '"')
	copied := 0
	for i := 0; i < len(s); {
		c := s[i]
		if c >= ' ' && c < utf8.RuneSelf && c != '"' && c != '\\' {
			i++
			continue
		}
		if _, size := utf8.DecodeRuneInString(s[i:]); size > 1 {
			i += size
			continue
		}
		dst = appendEscape(append(dst, s[copied:i]...), c)
		i++
		copied = i
	}
	return append(append(dst, s[copied:]...), '"')
}

func appendEscape(dst []byte, c byte) []byte {
	const hex = "0123456789abcdef"
	switch {
	case c == '"' || c == '\\':
		return append(dst, '\\', c)
	case c == '\n':
		return append(dst, `\n`...)
	case c == '\r':
		return append(dst, `\r`...)
	case c == '\t':
		return append(dst, `\t`...)
	case c < ' ':
		return append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
	default:
		return utf8.AppendRune(dst, utf8.RuneError)
	}
}
