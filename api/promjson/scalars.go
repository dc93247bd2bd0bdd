package promjson

import (
	"encoding/binary"
	"strconv"
	"unicode/utf8"
)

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
	for i := plainPrefix(s); i < len(s); {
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

// plainPrefix returns the length of a prefix of s that needs no escape, going by eight bytes at a time.
func plainPrefix(s string) int {
	const ones, highBits = 0x01010101_01010101, 0x80808080_80808080
	isPlain := func(s string) bool {
		word := binary.LittleEndian.Uint64([]byte(s[:8]))
		quote, backslash := word^ones*'"', word^ones*'\\'
		return (word|(word-ones*' ')|(quote-ones)|(backslash-ones))&highBits == 0
	}
	i := 0
	for ; i < len(s)-8; i += 8 {
		if !isPlain(s[i:]) {
			return i
		}
	}
	// The last word overlaps the one before.
	if len(s) >= 8 && isPlain(s[len(s)-8:]) {
		return len(s)
	}
	return i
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
