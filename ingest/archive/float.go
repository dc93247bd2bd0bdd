package archive

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/ingest/internal/decimal"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// A float keeps all its bits in JSON.
type float float64

func (f float) MarshalJSON() ([]byte, error) { return appendFloat(nil, float64(f)), nil }

func (f *float) UnmarshalJSON(text []byte) error {
	v, err := parseFloat(text)
	*f = float(v)
	return err
}

var floatWords = [...]struct {
	text string
	bits uint64
}{
	{`"stale"`, value.StaleNaN},
	{`"NaN"`, value.NormalNaN},
	{`"Infinity"`, math.Float64bits(math.Inf(1))},
	{`"-Infinity"`, math.Float64bits(math.Inf(-1))},
	{`-0.0`, 1 << 63}, // many readers take -0 for an integer, and lose its sign
}

func appendFloat(dst []byte, v float64) []byte {
	switch size, bits := math.Abs(v), math.Float64bits(v); {
	case size < 1<<53 && bits == math.Float64bits(float64(int64(v))):
		return strconv.AppendInt(dst, int64(v), 10)
	case size >= 1e-6 && size < 1<<53:
		return appendFraction(dst, v)
	case size > 0 && size <= math.MaxFloat64:
		return strconv.AppendFloat(dst, v, 'e', -1, 64)
	}
	for _, word := range floatWords {
		if word.bits == math.Float64bits(v) {
			return append(dst, word.text...)
		}
	}
	return fmt.Appendf(dst, `"NaN:%016x"`, math.Float64bits(v))
}

// appendFraction appends the shortest decimal of a number that is not whole. Most have three places or fewer, and need no search for it.
func appendFraction(dst []byte, v float64) []byte {
	digits, correction, ok := codec.ToDecimal(v, 3)
	if !ok || correction != 0 || v < 0 {
		return strconv.AppendFloat(dst, v, 'f', -1, 64)
	}
	dst = append(strconv.AppendInt(dst, digits/1000, 10), '.', byte('0'+digits/100%10), byte('0'+digits/10%10), byte('0'+digits%10))
	for dst[len(dst)-1] == '0' {
		dst = dst[:len(dst)-1]
	}
	return dst
}

// It does not quote the text, since a rule may fold a sample's value.
var errNotFloat = errors.New(`want a number, "Infinity", "-Infinity", "stale", "NaN", or a NaN's bits as in "NaN:fff8000000000123"`)

func parseFloat(text []byte) (float64, error) {
	if v, ok := decimal.Parse(text); ok {
		return v, nil
	}
	for _, word := range floatWords {
		if word.text == string(text) {
			return math.Float64frombits(word.bits), nil
		}
	}
	digits, ok := strings.CutPrefix(string(text), `"NaN:`)
	bits, err := strconv.ParseUint(strings.TrimSuffix(digits, `"`), 16, 64)
	if !ok || err != nil || !math.IsNaN(math.Float64frombits(bits)) {
		return 0, errNotFloat
	}
	return math.Float64frombits(bits), nil
}
