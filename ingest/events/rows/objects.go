package rows

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/decimal"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/jsonscan"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// betweenObjects is what is skipped before a row. A comma too many or too few changes no meaning.
const betweenObjects = "\n\r ,\t"

var (
	errNotAnObject  = errors.New("an event must be a JSON object")
	errEscape       = errors.New("invalid JSON: a string has a bad escape")
	errBareWord     = errors.New("invalid JSON: a value without quotes must be a number, true, false or null, and not NaN or Infinity")
	errNestedArray  = errors.New("a field is an array of objects or arrays; if they are the events, send that array alone")
	errInvalidArray = errors.New("invalid JSON: an array has a bad item")
	errLongName     = fmt.Errorf("a field's name is longer than %d bytes", ingest.MaxNameBytes)
)

// objects is the format of JSON objects, one after another or in arrays.
type objects struct {
	arrays, inArray bool
	time, value     column
	valueIsNumber   bool // in the last row, rather than a string
	scanner         jsonscan.Scanner
	scratch         []byte // the row's text that is not in the window as it is
	compacted       bytes.Buffer
}

func (o *objects) reset(arrays bool, time, value column) {
	o.arrays, o.inArray, o.time, o.value = arrays, false, time, value
}

// findJSON returns the bracket or brace that JSON in text begins with, or 0. It
// looks past a comment or a damaged line, lest the rest be taken for a table.
func findJSON(text []byte) byte {
	lines, quotes := 0, 0
	for line := range bytes.Lines(bytes.TrimSpace(text)) {
		line = bytes.TrimSpace(line)
		if len(line) > 0 && (line[0] == '{' || line[0] == '[') {
			// An odd number of quotes would put this line within a table's cell.
			opens := quotes%2 == 0 && (len(line) == 1 || bytes.HasPrefix(line, []byte("[{")))
			if lines == 0 || opens || bytes.HasPrefix(line, []byte(`{"`)) && json.Valid(line) {
				return line[0]
			}
		}
		quotes += bytes.Count(line, []byte(`"`))
		if lines++; lines == sampledRows {
			break
		}
	}
	return 0
}

func (o *objects) next(in *window, row *Row) error {
	text := in.skipAny(betweenObjects)
	for o.arrays && len(text) > 0 && (o.inArray && text[0] == ']' || !o.inArray && text[0] == '[') {
		o.inArray = !o.inArray
		in.consume(1)
		text = in.skipAny(betweenObjects)
	}
	row.Line = in.line
	switch {
	case len(text) == 0 && o.inArray:
		return fmt.Errorf("line %d: invalid JSON: the array has no end", in.line)
	case len(text) == 0:
		return io.EOF
	case !o.inArray:
		o.readLine(in, text, row)
		return nil
	}
	// After broken structure, nothing shows where an array's next item starts.
	if err := o.scan(text, row); err != nil {
		return fmt.Errorf("line %d: %w", in.line, err)
	}
	in.consume(o.scanner.At)
	return nil
}

// readLine consumes an object that is in no array, or what stands in its place.
func (o *objects) readLine(in *window, text []byte, row *Row) {
	broken := errNotAnObject
	if text[0] == '{' {
		broken = o.scan(text, row)
	}
	if broken == nil {
		// Objects may share a line, as they do once curl -d has dropped the line ends.
		if rest := bytes.TrimLeft(text[o.scanner.At:], " \t,"); len(rest) == 0 || endsLine(rest[0]) || rest[0] == '{' {
			in.consume(o.scanner.At)
			return
		}
		broken = errors.New("invalid JSON: want the end of the line after the object")
	}
	row.Err = broken
	skipBrokenObject(in)
}

// skipBrokenObject moves to the next line or, if the object is spread over
// lines, to the next that starts one without indentation.
func skipBrokenObject(in *window) {
	spread := string(bytes.TrimSpace(firstLine(in.peek()))) == "{"
	for {
		in.skipLine()
		if text := in.skipAny("\r\n"); !spread || len(text) == 0 || text[0] == '{' {
			return
		}
	}
}

// scan reads the value that text begins with into row. It returns an error if
// the value's end is unknown; other faults go to row.Err.
func (o *objects) scan(text []byte, row *Row) error {
	s := &o.scanner
	*s, o.scratch = jsonscan.Scanner{Text: text}, o.scratch[:0]
	if text[0] == '{' {
		o.addMembers(nil, row)
	} else {
		s.Value()
		row.Err = errNotAnObject
	}
	switch {
	case s.Err == nil && s.At <= maxRowBytes:
		return nil
	case s.Err == nil || len(firstLine(text)) > maxRowBytes && (s.Err.At > maxRowBytes || isOpenString(text[s.Err.At:])):
		return errLongRow
	}
	return errors.New("invalid JSON: want " + s.Err.Want)
}

func isOpenString(text []byte) bool { return text[0] == '"' && jsonscan.ClosingQuote(text) < 0 }

// addMembers adds the object that comes next, naming its members parent.member.
func (o *objects) addMembers(parent []byte, row *Row) {
	s := &o.scanner
	for more := s.Enter('}'); more; more = s.More('}') {
		if parent == nil && row.Err == nil && o.addPlainMember(row) {
			continue
		}
		key := s.Key()
		if s.Err != nil || row.Err != nil {
			s.Value()
			continue
		}
		name, err := o.name(parent, key)
		// A time that is an object must be refused, not taken for absent.
		if err == nil && s.Peek() == '{' && !o.time.is(name) && !o.value.is(name) {
			o.addMembers(name, row)
			continue
		}
		value := s.Value()
		if s.Err != nil {
			return
		}
		if o.value.is(name) {
			o.valueIsNumber = value[0] != '"'
		}
		value, valueErr := o.text(value)
		if row.Err = cmp.Or(err, valueErr); row.Err == nil {
			row.add(name, value)
		}
	}
}

// addPlainMember is the quick way for a member that needs no decoding.
func (o *objects) addPlainMember(row *Row) bool {
	name, value, ok := o.scanner.PlainMember()
	if ok {
		o.valueIsNumber = o.valueIsNumber && !o.value.is(name)
		row.add(name, value)
	}
	return ok
}

func (row *Row) add(name, value []byte) {
	switch {
	case len(value) == 0:
	case len(row.Labels) == maxFields:
		row.Err = errTooManyFields
	default:
		row.Labels = append(row.Labels, tsdb.Label{Name: name, Value: value})
	}
}

func (o *objects) name(parent, key []byte) ([]byte, error) {
	name, ok := jsonscan.Unquote(&o.scratch, key)
	switch {
	case !ok:
		return nil, errEscape
	case parent == nil:
		return name, nil
	case len(parent)+len(name) >= ingest.MaxNameBytes:
		return nil, errLongName
	}
	return o.keep(parent, []byte("."), name), nil
}

// keep joins parts in memory that lasts until the next row.
func (o *objects) keep(parts ...[]byte) []byte {
	start := len(o.scratch)
	for _, part := range parts {
		o.scratch = append(o.scratch, part...)
	}
	return o.scratch[start:]
}

// text returns a JSON value as a field's text.
func (o *objects) text(value []byte) ([]byte, error) {
	switch {
	case value[0] == '"':
		text, ok := jsonscan.Unquote(&o.scratch, value)
		if !ok {
			return nil, errEscape
		}
		return text, nil
	case value[0] == '[':
		return o.arrayText(value)
	case string(value) == "null":
		return nil, nil
	case value[0] == '{' || string(value) == "true" || string(value) == "false":
		return value, nil
	}
	if _, ok := decimal.Parse(value); !ok && !json.Valid(value) {
		return nil, errBareWord
	}
	// An ID must not become another by passing through a float.
	if whole, fraction, _ := bytes.Cut(value, []byte(".")); len(bytes.TrimLeft(fraction, "0")) == 0 {
		return whole, nil
	}
	return value, nil
}

// arrayText refuses an array of objects, because {"events": [...]} would
// otherwise be one event with every user's name in a label.
func (o *objects) arrayText(array []byte) ([]byte, error) {
	s := jsonscan.Scanner{Text: array}
	more := s.Enter(']')
	if !more {
		return nil, nil
	}
	for ; more; more = s.More(']') {
		if first := s.Value()[0]; first == '{' || first == '[' {
			return nil, errNestedArray
		}
	}
	o.compacted.Reset()
	if json.Compact(&o.compacted, array) != nil {
		return nil, errInvalidArray
	}
	return o.keep(o.compacted.Bytes()), nil
}
