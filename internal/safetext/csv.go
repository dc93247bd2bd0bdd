package safetext

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A CSV spells text as cells, and remembers whether it had to change any.
type CSV struct{ changed bool }

// AppendCells appends texts as cells, with commas between them.
func (c *CSV) AppendCells(dst []byte, texts ...string) []byte {
	for i, text := range texts {
		if i > 0 {
			dst = append(dst, ',')
		}
		cell := Lines(text)
		if isFormula(cell) {
			cell = "'" + cell
		}
		c.changed = c.changed || cell != text
		// Some spreadsheets split at semicolons and tabs too.
		if strings.ContainsAny(cell, ",;\"\n\t") {
			cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
		dst = append(dst, cell...)
	}
	return dst
}

func isFormula(cell string) bool {
	if cell = strings.TrimSpace(cell); cell == "" || !strings.ContainsAny(cell[:1], "=+-@") {
		return false
	}
	_, err := strconv.ParseFloat(cell, 64)
	return err != nil // -5 is a number, and the bucket bound +Inf can do no harm
}

// Warnings tells of the changes, if there were any.
func (c *CSV) Warnings() []string {
	if !c.changed {
		return nil
	}
	return []string{`some text was changed for CSV: what would be a formula begins with ', and control characters are spelled as in \u001b; JSON keeps both`}
}

// Columns returns a column name for each label. It is the label's own name, unless
// that is one of the fixed columns.
func Columns(labels []string, fixed ...string) []string {
	names := slices.Clone(labels)
	for i, name := range labels {
		if slices.ContainsFunc(fixed, func(f string) bool { return strings.EqualFold(f, name) }) {
			for slices.Contains(names, name) {
				name = "label_" + name
			}
			names[i] = name
		}
	}
	return names
}

// AppendNumber appends the shortest digits that read back as v, or NaN, Inf or -Inf.
func AppendNumber(dst []byte, v float64) []byte {
	switch size := math.Abs(v); {
	case size >= 1 && size < 1<<53 && v == math.Trunc(v):
		return strconv.AppendInt(dst, int64(v), 10)
	case math.IsInf(v, 1):
		return append(dst, "Inf"...) // a spreadsheet takes +Inf for a formula
	case size != 0 && (size < 1e-6 || size >= 1<<53):
		return strconv.AppendFloat(dst, v, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, v, 'f', -1, 64)
}

// AppendTime appends milliseconds in RFC 3339, in UTC and always equally wide.
func AppendTime(dst []byte, ms int64) []byte {
	t := time.UnixMilli(ms).UTC()
	dst = t.AppendFormat(dst, time.RFC3339) // the one layout that time formats quickly
	fraction := t.Nanosecond() / 1e6
	return append(dst[:len(dst)-1], '.', byte('0'+fraction/100), byte('0'+fraction/10%10), byte('0'+fraction%10), 'Z')
}
