// Package rows reads events from a stream of JSON Lines, a JSON array or a
// table such as CSV. It knows nothing of HTTP or storage, and its memory does
// not grow with the input.
//
//	bytes ─ text ─ window ─┬─ JSON objects ─┬─ fields ─ time, value and labels
//	                       └─ table rows ───┘
//
// The window always holds a whole row, so the parsers slice it and never wait
// for input. The first window decides the format and, for a table, the
// separator and the header.
//
// A row that cannot be read comes with its own error, and reading goes on. Any
// spelling of a time or a number that has one meaning is accepted; one that has
// two is an error unless [Options] settle it. Errors quote input only through
// Options.Mention.
package rows

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

const defaultTimeField = "timestamp"

var errEmpty = errors.New("there are no events; want JSON Lines, a JSON array or CSV")

// Options say how fields become an event. Names match in any letter case.
type Options struct {
	// TimeField must be in every row. If it is empty, "timestamp" is used, and Now in a row without it.
	TimeField string
	// ValueField must be in every row. If it is empty, every value is 1.
	ValueField string
	Now        time.Time
	Dates      DateOrder
	Decimal    DecimalMark
	// Mention quotes input for an error, or hides it. It is required.
	Mention func(text []byte) string
}

// Row is an event, or the reason why a row is none.
type Row struct {
	Line   int   // where it starts, from 1
	Time   int64 // milliseconds
	Value  float64
	Labels ingest.Labels // the other fields that are not empty, unchecked
	Err    error
}

// A format splits the input into rows.
type format interface {
	// next consumes a row, which starts at the window's first byte that is not
	// blank, and sets its Line and either its Labels (every field) or its Err.
	// It returns io.EOF after the last, and another error if it cannot go on.
	next(in *window, row *Row) error
}

// Reader reads one input at a time. It allocates nothing for a good row once
// warm. The zero value is ready for Reset.
type Reader struct {
	in          window
	format      format // nil until the first row is asked for
	objects     objects
	table       table
	time, value column
	opts        Options
	row         Row
	untimed     int
	paused      int // for how many more rows NextFlat is
}

// Reset starts on src, which is UTF-8 unless its byte-order mark says UTF-16.
func (r *Reader) Reset(src io.Reader, opts Options) {
	r.in.reset(src)
	r.format, r.opts, r.untimed, r.paused = nil, opts, 0, 0
	r.time = column{role: "time", name: []byte(cmp.Or(opts.TimeField, defaultTimeField)), required: opts.TimeField != ""}
	r.value = column{role: "value", name: []byte(opts.ValueField), required: opts.ValueField != ""}
}

// Next returns the next row, which is valid until the next call, or io.EOF.
// After any other error the input as a whole is unusable.
func (r *Reader) Next() (*Row, error) {
	var err error
	if r.format == nil {
		err = r.start()
	}
	if err == nil {
		r.row = Row{Labels: r.row.Labels[:0]}
		err = r.format.next(&r.in, &r.row)
	}
	// A failed read explains whatever the parser made of the missing bytes.
	if err = cmp.Or(r.in.err, err); err != nil {
		return nil, err
	}
	if r.row.Err == nil {
		r.row.Err = r.takeTimeAndValue(&r.row)
	}
	return &r.row, nil
}

// Untimed returns how many rows have been given Options.Now.
func (r *Reader) Untimed() int { return r.untimed }

func (r *Reader) start() error {
	r.in.skipAny("\r\n")
	text := r.in.peek()
	if len(bytes.TrimSpace(text)) == 0 {
		return errEmpty
	}
	if opener := findJSON(text); opener != 0 {
		r.objects.reset(opener == '[', r.time, r.value)
		r.format = &r.objects
		return nil
	}
	if err := r.table.readHeader(&r.in, r.time, r.value, r.opts.Mention); err != nil {
		return err
	}
	// An empty cell among times is a gap in the data, not a request for now.
	r.time.required = r.time.in(r.table.names)
	r.format = &r.table
	return nil
}

func (r *Reader) takeTimeAndValue(row *Row) error {
	row.Time, row.Value = r.opts.Now.UnixMilli(), 1
	isJSON := r.format == &r.objects
	text, err := r.time.take(&row.Labels)
	if err != nil {
		return err
	}
	if text == nil {
		r.untimed++
	} else if row.Time, err = parseTime(text, r.opts.Dates, isJSON); err != nil {
		return fmt.Errorf("the time %s %w", r.opts.Mention(text), err)
	}
	if text, err = r.value.take(&row.Labels); text == nil {
		return err
	}
	mark := r.opts.Decimal
	if isJSON && r.objects.valueIsNumber {
		mark = DecimalPoint
	}
	// Spreadsheets that write a decimal comma do not separate cells with commas.
	pointIsDecimal := isJSON || r.table.separator == ','
	if row.Value, err = parseNumber(text, mark, pointIsDecimal); err != nil {
		return fmt.Errorf("the value %s %w", r.opts.Mention(text), err)
	}
	return nil
}
