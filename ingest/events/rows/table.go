package rows

import (
	"bytes"
	"fmt"
	"io"
	"slices"
)

// table is the format of CSV and its relatives.
type table struct {
	splitter
	names      [][]byte
	headerLine int
}

func (t *table) next(in *window, row *Row) error {
	for {
		text := in.skipAny("\r\n")
		if len(text) == 0 {
			return io.EOF
		}
		row.Line = in.line
		length, err := t.split(text)
		if err != nil {
			// A stray quote must not take the rows after it along.
			in.skipLine()
			row.Err = err
			return nil
		}
		in.consume(length)
		// The header comes again where files were joined.
		if cells := withoutEmptyEnd(t.cells); len(cells) > 0 && !slices.EqualFunc(cells, t.names, bytes.Equal) {
			t.addFields(cells, row)
			return nil
		}
	}
}

func withoutEmptyEnd(cells [][]byte) [][]byte {
	for len(cells) > 0 && len(cells[len(cells)-1]) == 0 {
		cells = cells[:len(cells)-1]
	}
	return cells
}

func (t *table) addFields(cells [][]byte, row *Row) {
	if len(t.cells) < len(t.names) || len(cells) > len(t.names) {
		row.Err = fmt.Errorf("the header on line %d has %d cells separated by %q, and this row has %d",
			t.headerLine, len(t.names), t.separator, len(t.cells))
		return
	}
	for i, cell := range cells {
		switch {
		case len(t.names[i]) > 0:
			row.add(t.names[i], cell)
		case i > 0 && len(cell) > 0: // A first column without a name numbers the rows, as pandas and R write them.
			row.Err = fmt.Errorf("column %d has no name in the header on line %d", i+1, t.headerLine)
		}
	}
}
