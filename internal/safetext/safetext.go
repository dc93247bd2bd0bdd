// Package safetext keeps text that others chose from acting as anything but text.
//
// Label names and values come from senders. Printed as they are, they could steer a
// terminal, or run as formulas in a spreadsheet. Each function here is for one
// kind of output, and leaves ordinary text in any script as it is.
package safetext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// steers reports whether a terminal would act on r instead of showing it.
func steers(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Word returns text as it is, or quoted as in PromQL if it has control characters.
func Word(text string) string {
	if strings.ContainsFunc(text, steers) || !utf8.ValidString(text) {
		return strconv.Quote(text)
	}
	return text
}

// Lines spells out control characters as in \u001b, except for tabs and line feeds.
// That is an escape in JSON too, so JSON with no carriage returns keeps its meaning.
func Lines(text string) string {
	escaped := func(r rune) bool { return steers(r) && r != '\n' && r != '\t' }
	if text = strings.ToValidUTF8(text, string(utf8.RuneError)); !strings.ContainsFunc(text, escaped) {
		return text
	}
	var out []byte
	for _, r := range text {
		if escaped(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	return string(out)
}
