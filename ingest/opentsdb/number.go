package opentsdb

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/decimal"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// OpenTSDB tells seconds from milliseconds by size.
const (
	maxSeconds      = math.MaxUint32
	maxMilliseconds = 9_999_999_999_999
)

var (
	errTimestamp = errors.New("the timestamp must be a positive number of seconds or milliseconds")
	errValue     = errors.New("the value must be a finite decimal number")
)

// sample is the time and value of a point, or why it has none.
type sample struct {
	t   int64
	v   float64
	err error
}

func parseSample(in *ingest.Ingester, timestamp, value []byte) sample {
	t, ok := parseTimestamp(timestamp)
	if !ok {
		return sample{err: fmt.Errorf("%w, not %s", errTimestamp, in.Mention(timestamp))}
	}
	v, ok := decimal.Parse(value)
	if !ok {
		return sample{err: fmt.Errorf("%w, not %s", errValue, in.Mention(value))}
	}
	return sample{t: t, v: v}
}

// alias returns the alias of the sample's series. A bad sample gets none, so
// that its series is refused as malformed: a field may be missing, and then
// the labels are not those that were meant and must not be trusted to a rule.
func (s *sample) alias(w *ingest.Writer, spelling []byte) tsdb.Alias {
	if s.err != nil {
		return tsdb.Alias{}
	}
	return w.Hash(spelling)
}

// parseTimestamp returns milliseconds. Anything finer is cut off.
func parseTimestamp(text []byte) (int64, bool) {
	var whole int64
	i := 0
	for ; i < len(text) && decimal.IsDigit(text[i]) && whole <= maxMilliseconds; i++ {
		whole = whole*10 + int64(text[i]-'0')
	}
	var thousandths int64
	if i > 0 && i < len(text) && text[i] == '.' {
		weight := int64(100)
		for i++; i < len(text) && decimal.IsDigit(text[i]); i++ {
			thousandths += weight * int64(text[i]-'0')
			weight /= 10
		}
	}
	switch {
	case i < len(text):
		return parseExponentTimestamp(text)
	case whole > maxSeconds:
		return whole, whole <= maxMilliseconds
	}
	t := whole*1000 + thousandths
	return t, t > 0
}

// parseExponentTimestamp is for JSON encoders that print a double as 1.7E9.
func parseExponentTimestamp(text []byte) (int64, bool) {
	v, ok := decimal.Parse(text)
	if !ok || v <= 0 || !bytes.ContainsAny(text, "eE") {
		return 0, false
	}
	return parseTimestamp(strconv.AppendFloat(nil, v, 'f', -1, 64))
}
