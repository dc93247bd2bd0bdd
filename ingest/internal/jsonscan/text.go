package jsonscan

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Scalar returns what a string says, or a number or a truth value as it is
// written. Null and a missing value are empty. It fails for anything else.
func Scalar(value []byte) (text []byte, ok bool) {
	switch {
	case len(value) == 0 || string(value) == "null":
		return nil, true
	case value[0] == '"':
		var scratch []byte
		return Unquote(&scratch, value)
	}
	return value, value[0] != '{' && value[0] != '['
}

// Unquote returns what a string that a Scanner found says: a part of it or, if
// it has escapes, bytes appended to scratch. Invalid UTF-8 is passed on to be
// refused, where encoding/json would replace it.
func Unquote(scratch *[]byte, quoted []byte) (text []byte, ok bool) {
	text = quoted[1 : len(quoted)-1]
	i := bytes.IndexByte(text, '\\')
	if i < 0 {
		return text, true
	}
	out := *scratch
	for ; i >= 0; i = bytes.IndexByte(text, '\\') {
		r, size := escape(text[i:])
		if size == 0 {
			return nil, false
		}
		out, text = utf8.AppendRune(append(out, text[:i]...), r), text[i+size:]
	}
	out = append(out, text...)
	text, *scratch = out[len(*scratch):], out
	return text, true
}

// escape decodes the escape that text begins with. Its size is 0 if it is invalid.
func escape(text []byte) (r rune, size int) {
	if i := strings.IndexByte(`"\/bfnrt`, text[1]); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), 2
	}
	r, size = codeUnit(text)
	if utf16.IsSurrogate(r) {
		low, _ := codeUnit(text[size:])
		if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
			size *= 2
		}
	}
	return r, size
}

func codeUnit(text []byte) (r rune, size int) {
	const length = len(`\u0000`)
	if len(text) < length || string(text[:2]) != `\u` {
		return 0, 0
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], text[2:length]); err != nil {
		return 0, 0
	}
	return rune(unit[0])<<8 | rune(unit[1]), length
}
