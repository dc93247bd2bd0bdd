package rows

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/decimal"
)

// sampledRows is how many rows are looked at to find the header.
const sampledRows = 32

// separators are in the order that wins a tie.
var separators = []byte(",;\t|")

var (
	errNotText  = errors.New("the header is not UTF-8 text; save the file as CSV in UTF-8")
	errNoHeader = errors.New("a table needs a header that names its columns, and this row has a time or a number")
	errNoRows   = errors.New("there is a header but no rows; want JSON Lines, a JSON array or CSV with its line ends (curl -d drops them; use --data-binary)")
)

// readHeader chooses the separator, and consumes the header and any title above it.
func (t *table) readHeader(in *window, time, value column, mention func([]byte) string) error {
	text := in.peek()
	offset, named := t.findNamedHeader(text, time, value)
	if !named {
		offset = t.findHeaderByShape(text)
	}
	in.consume(offset)
	t.headerLine = in.line
	length, err := t.split(in.peek())
	if err == nil {
		t.names = t.names[:0]
		for _, cell := range withoutEmptyEnd(t.cells) {
			t.names = append(t.names, bytes.Clone(bytes.TrimSpace(cell)))
		}
		in.consume(length)
		err = t.checkHeader(named, len(in.skipAny("\r\n")) > 0, mention)
	}
	for _, c := range []column{time, value} {
		if err == nil && c.required && !c.in(t.names) {
			err = fmt.Errorf("the header has no %s column %.64q", c.role, c.name)
		}
	}
	if err != nil {
		return fmt.Errorf("line %d: %w", t.headerLine, err)
	}
	return nil
}

func (t *table) checkHeader(named, hasRows bool, mention func([]byte) string) error {
	if len(t.names) == 0 {
		return errEmpty
	}
	for i, name := range t.names {
		switch {
		case !utf8.Valid(name) || bytes.IndexByte(name, 0) >= 0:
			return errNotText
		case !hasRows:
			return errNoRows
		case !named && looksLikeData(name):
			return errNoHeader
		case len(name) > 0 && slices.ContainsFunc(t.names[:i], func(other []byte) bool { return bytes.Equal(name, other) }):
			return fmt.Errorf("column %d of the header repeats the name %s", i+1, mention(name))
		}
	}
	return nil
}

func looksLikeData(cell []byte) bool {
	_, isNumber := decimal.Parse(cell)
	_, err := parseTime(cell, DayFirst, false)
	return isNumber || !errors.Is(err, errTime)
}

// sample yields the offset and cells of the first rows that are not empty.
func (t *table) sample(text []byte, separator byte) iter.Seq2[int, [][]byte] {
	return func(yield func(int, [][]byte) bool) {
		t.separator = separator
		for at, rows := 0, 0; at < len(text) && rows < sampledRows; {
			length, err := t.split(text[at:])
			switch {
			case err != nil:
				length = len(firstLine(text[at:]))
				rows++
			case filled(t.cells) > 0:
				if rows++; !yield(at, t.cells) {
					return
				}
			}
			at += length
		}
	}
}

// findNamedHeader looks for a row that names the time or the value, and is
// wider than all above it: else it is data that happens to hold that word.
func (t *table) findNamedHeader(text []byte, time, value column) (offset int, found bool) {
	widest, best := 0, separators[0]
	for _, separator := range separators {
		above := 0
		for at, cells := range t.sample(text, separator) {
			width := filled(cells)
			if width > above && (time.in(cells) || value.in(cells)) {
				if width > widest {
					offset, widest, best = at, width, separator
				}
				break
			}
			above = max(above, width)
		}
	}
	t.separator = best
	return offset, widest > 0
}

// findHeaderByShape takes the separator that splits the most rows, and the
// first row that it splits. Unless it splits most, the table has one column.
func (t *table) findHeaderByShape(text []byte) (offset int) {
	most, best := 0, separators[0]
	for at := range t.sample(text, best) {
		offset = at
		break
	}
	for _, separator := range separators {
		rows, split, first := 0, 0, -1
		for at, cells := range t.sample(text, separator) {
			if first < 0 && filled(cells) > 1 {
				first = at
			}
			if rows++; first >= 0 && len(cells) > 1 {
				split++
			}
		}
		if 2*split > rows && split > most {
			offset, most, best = first, split, separator
		}
	}
	t.separator = best
	return offset
}
