package archive

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/jsonscan"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// A line is decoded, but not yet checked. It points into its text.
type line struct {
	frame    *frame
	metadata *description

	labels    ingest.Labels
	fold      *downsample.Fold
	expired   *int64
	rows      []row
	samples   raw.Samples // its notes are versions
	exemplars []ingest.Labels

	scanner jsonscan.Scanner
	scratch []byte
}

func decodeJSON[T any](text []byte, dst *T) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(dst)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s has the wrong type", cmp.Or(mismatch.Field, "it"))
	}
	return err
}

// decode's errors quote no value, since a rule may fold it.
func (l *line) decode(text []byte) error {
	l.samples.Reset()
	*l = line{labels: l.labels[:0], samples: l.samples, scratch: l.scratch[:0], scanner: jsonscan.Scanner{Text: text}}
	s := &l.scanner
	seen := map[string]bool{}
	err := l.each('{', '}', func() error {
		name := string(s.Key())
		if s.Err != nil {
			return nil
		}
		if seen[name] {
			return fmt.Errorf("%s is given twice", name)
		}
		seen[name] = true
		return l.field(name)
	})
	if err == nil && s.Err == nil && (s.Peek() != 0 || s.At < len(text)) {
		s.Fail("the end of the line")
	}
	if s.Err != nil {
		return s.Err
	}
	return err
}

// each calls item at each member of the object or list that comes next.
func (l *line) each(opener, closer byte, item func() error) error {
	s := &l.scanner
	if s.Peek() != opener {
		s.Fail(string(opener))
		return nil
	}
	for more := s.Enter(closer); more; more = s.More(closer) {
		if err := item(); err != nil {
			return err
		}
	}
	return nil
}

func (l *line) field(quotedName string) (err error) {
	s := &l.scanner
	switch quotedName {
	case `"rollcall"`:
		s.Value()
		return decodeJSON(s.Text, &l.frame)
	case `"version"`, `"keyId"`, `"rollups"`:
		s.Value() // the frame has them
	case `"metadata"`:
		err = decodeJSON(s.Value(), &l.metadata)
	case `"labels"`:
		err = l.labelSet(&l.labels)
	case `"fold"`:
		l.fold, err = parseFold(s.Value())
	case `"expiredThrough"`:
		err = decodeJSON(s.Value(), &l.expired)
	case `"rows"`:
		err = l.each('[', ']', l.row)
	case `"timestamps"`:
		err = l.times(&l.samples.T)
	case `"starts"`:
		err = l.times(&l.samples.Start)
	case `"values"`:
		err = l.each('[', ']', l.value)
	case `"versions"`:
		err = l.each('[', ']', l.version)
	case `"exemplars"`:
		err = l.each('[', ']', func() error {
			l.exemplars = append(l.exemplars, nil)
			return cmp.Or(l.labelSet(&l.exemplars[len(l.exemplars)-1]), checkLength(len(l.exemplars)))
		})
	default:
		return fmt.Errorf("the field %.40q is unknown", quotedName[1:len(quotedName)-1])
	}
	if err != nil {
		return fmt.Errorf("%s: %w", quotedName[1:len(quotedName)-1], err)
	}
	return nil
}

// maxItems bounds a line's lists, whose items can take far more memory than text.
const maxItems = 100_000

var errLongList = fmt.Errorf("the list has more than %d items; split the line", maxItems)

func checkLength(n int) error {
	if n > maxItems {
		return errLongList
	}
	return nil
}

func (l *line) labelSet(dst *ingest.Labels) error {
	return l.each('{', '}', func() error {
		name, value := l.scanner.Key(), l.scanner.Value()
		if l.scanner.Err != nil {
			return nil
		}
		if value[0] != '"' {
			return errors.New("a label's value must be a string")
		}
		name, nameOK := jsonscan.Unquote(&l.scratch, name)
		value, valueOK := jsonscan.Unquote(&l.scratch, value)
		if !nameOK || !valueOK {
			return errors.New("a label has an invalid escape")
		}
		dst.Add(name, value)
		return nil
	})
}

func (l *line) times(dst *[]int64) error {
	return l.each('[', ']', func() error {
		t, err := strconv.ParseInt(string(l.scanner.Value()), 10, 64)
		if err != nil {
			return fmt.Errorf("item %d is not a whole number of milliseconds", len(*dst)+1)
		}
		*dst = append(*dst, t)
		return checkLength(len(*dst))
	})
}

func (l *line) value() (err error) {
	s, text := &l.samples, l.scanner.Value()
	var v float64
	if len(text) > 0 && text[0] == '{' {
		var h raw.Histogram
		if h, err = parseHistogram(text); err == nil {
			s.H, v = raw.Put(s.H, len(s.V), h), h.Value()
		}
	} else {
		v, err = parseFloat(text)
	}
	if s.V = append(s.V, v); err != nil {
		return fmt.Errorf("item %d: %w", len(s.V), err)
	}
	return checkLength(len(s.V))
}

func (l *line) version() (err error) {
	var version []byte
	if text := l.scanner.Value(); string(text) != "null" {
		version, err = ingest.ParseStoredVersion(string(bytes.Trim(text, `"`)))
	}
	l.samples.Notes = append(l.samples.Notes, version)
	return cmp.Or(err, checkLength(len(l.samples.Notes)))
}

func (l *line) row() error {
	l.rows = append(l.rows, row{})
	if err := decodeJSON(l.scanner.Value(), &l.rows[len(l.rows)-1]); err != nil {
		return fmt.Errorf("item %d: %w", len(l.rows), err)
	}
	return checkLength(len(l.rows))
}

// checkShape refuses a line of a series whose fields do not go together.
func (l *line) checkShape() error {
	s := &l.samples
	n := s.Len()
	for _, list := range [...]struct {
		name   string
		length int
	}{{"values", len(s.V)}, {"starts", cmp.Or(len(s.Start), n)}, {"versions", cmp.Or(len(s.Notes), n)}, {"exemplars", cmp.Or(len(l.exemplars), n)}} {
		if list.length != n {
			return fmt.Errorf("there are %d timestamps, but %d %s", n, list.length, list.name)
		}
	}
	s.Pad()
	switch hasRows := len(l.rows) > 0; {
	case l.metadata != nil:
		return errors.New("metadata needs a line of its own")
	case l.fold != nil && n > 0:
		return errors.New("a series with a fold has rows, not samples")
	case hasRows && l.fold == nil && l.expired == nil:
		return errors.New("rows need a fold or expiredThrough")
	case !hasRows && (l.fold != nil || l.expired != nil || n == 0):
		return errors.New("the line has no rows or samples to go with its other fields")
	case len(l.exemplars) > 0 && (hasRows || len(s.H)+len(s.Start)+len(s.Notes) > 0):
		return errors.New("exemplars go only with timestamps and float values")
	}
	return nil
}
