package rows

import (
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/decimal"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/jsonscan"
)

// Rows that are not flat come together, so after one NextFlat declines so many unseen.
const flatPause = 16

// NextFlat is the quick way for the usual row of JSON: a good one whose labels need no decoding. It
// leaves them out of the row, and appends them to dst as they are spelled, for [AddFlatLabels].
// For anything else it returns no row, and Next must be asked.
func (r *Reader) NextFlat(dst []byte) (spelled []byte, _ *Row) {
	if r.paused = max(r.paused-1, 0); r.paused > 0 || r.format != &r.objects {
		return dst, nil
	}
	text := r.in.skipAny(betweenObjects)
	spelled, size, isTimed := r.scanFlat(dst, text)
	if size == 0 || size > maxRowBytes || r.in.err != nil || !r.objects.inArray && size < len(text) && !endsLine(text[size]) {
		r.paused = flatPause
		return dst, nil
	}
	if !isTimed {
		r.row.Time = r.opts.Now.UnixMilli()
		r.untimed++
	}
	r.row.Line, r.row.Labels, r.row.Err = r.in.line, r.row.Labels[:0], nil
	if size < len(text) && text[size] == '\n' {
		size++
	}
	r.in.consume(size)
	return spelled, &r.row
}

// scanFlat reads the time and value into the row, and returns the object's size, or 0 if it is not flat and good.
func (r *Reader) scanFlat(dst, text []byte) (spelled []byte, size int, isTimed bool) {
	if len(text) == 0 || text[0] != '{' {
		return dst, 0, false
	}
	var m jsonscan.FlatMember
	at, copied, hasValue := 1, 1, false
	r.row.Value = 1
	for fields := 0; text[at-1] != '}'; at, fields = m.End, fields+1 {
		if !m.Find(text, at) || fields == maxFields {
			return dst, 0, false
		}
		var ok bool
		switch name, value := text[m.Name:m.NameEnd], text[m.Value:m.ValueEnd]; {
		case r.time.is(name):
			ok, isTimed = !isTimed && r.readFlatTime(value, m.IsQuoted()), true
		case r.value.is(name):
			ok, hasValue = !hasValue && r.readFlatValue(value, m.IsQuoted()), true
		case m.IsQuoted() || allDigits(value):
			continue
		}
		if !ok {
			return dst, 0, false
		}
		dst, copied = append(dst, text[copied:at]...), m.End
	}
	if r.time.required && !isTimed || r.value.required && !hasValue {
		return dst, 0, false
	}
	return append(dst, text[copied:at]...), at, isTimed
}

func (r *Reader) readFlatTime(text []byte, isQuoted bool) bool {
	var err error
	if !isQuoted && !allDigits(text) {
		text, err = r.objects.text(text)
	}
	if err == nil && len(text) > 0 {
		r.row.Time, err = parseTime(text, r.opts.Dates, true)
	}
	return err == nil && len(text) > 0
}

func (r *Reader) readFlatValue(text []byte, isQuoted bool) (ok bool) {
	if isQuoted {
		var err error
		r.row.Value, err = parseNumber(text, r.opts.Decimal, true)
		return err == nil
	}
	r.row.Value, ok = decimal.Parse(text)
	return ok && (decimal.IsDigit(text[0]) || decimal.IsDigit(text[1]) && text[0] == '-')
}

// AddFlatLabels adds the labels that NextFlat has spelled.
func AddFlatLabels(ls *ingest.Labels, spelled []byte) {
	var m jsonscan.FlatMember
	for at := 0; m.Find(spelled, at); at = m.End {
		if m.Value < m.ValueEnd {
			ls.Add(spelled[m.Name:m.NameEnd], spelled[m.Value:m.ValueEnd])
		}
	}
}
