package rows

import (
	"bytes"
	"errors"
	"fmt"
)

const maxColumns = 1024

var (
	errOpenQuote      = errors.New("a quoted cell has no end")
	errAfterQuote     = errors.New(`a quoted cell must end at a separator, and double each " within it`)
	errTooManyColumns = fmt.Errorf("the row has more than %d cells", maxColumns)
)

// splitter cuts rows into cells as RFC 4180 does. It also drops white space
// around a cell, and takes a quote within an unquoted cell as it is.
type splitter struct {
	separator byte
	cells     [][]byte // of the last row
	scratch   []byte
}

// split reads the row that text begins with, and returns its length with one byte of its line end.
func (s *splitter) split(text []byte) (length int, err error) {
	s.cells, s.scratch = s.cells[:0], s.scratch[:0]
	for at := 0; len(s.cells) < maxColumns; at++ {
		var cell []byte
		if at = s.skipSpace(text, at); at < len(text) && text[at] == '"' {
			if cell, at = s.quoted(text, at+1); at < 0 {
				return 0, errOpenQuote
			}
			at = s.skipSpace(text, at)
		} else {
			start := at
			for at < len(text) && text[at] != s.separator && !endsLine(text[at]) {
				at++
			}
			cell = bytes.TrimSpace(text[start:at])
		}
		s.cells = append(s.cells, cell)
		switch {
		case at > maxRowBytes:
			return 0, errLongRow
		case at == len(text) || endsLine(text[at]):
			return min(at+1, len(text)), nil
		case text[at] != s.separator:
			return 0, errAfterQuote
		}
	}
	return 0, errTooManyColumns
}

func (s *splitter) skipSpace(text []byte, at int) int {
	for at < len(text) && (text[at] == ' ' || text[at] == '\t') && text[at] != s.separator {
		at++
	}
	return at
}

// quoted returns the cell that starts after a quote, and where its closing quote ends, or -1.
func (s *splitter) quoted(text []byte, start int) (cell []byte, end int) {
	doubled := false
	for end = start; ; end++ {
		i := bytes.IndexByte(text[end:], '"')
		if i < 0 {
			return nil, -1
		}
		if end += i + 1; end == len(text) || text[end] != '"' {
			break
		}
		doubled = true
	}
	cell = text[start : end-1]
	if !doubled && bytes.IndexByte(cell, '\r') < 0 {
		return cell, end
	}
	from := len(s.scratch)
	for i := 0; i < len(cell); i++ {
		if cell[i] == '"' || bytes.HasPrefix(cell[i:], []byte("\r\n")) {
			i++
		}
		s.scratch = append(s.scratch, cell[i])
	}
	return s.scratch[from:], end
}

// filled counts the cells that are not empty.
func filled(cells [][]byte) (n int) {
	for _, cell := range cells {
		if len(cell) > 0 {
			n++
		}
	}
	return n
}
