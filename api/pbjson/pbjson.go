// Package pbjson spells values as protobuf's JSON mapping does, where that
// differs from encoding/json, so that the routes under /v1 read the same with or
// without a gateway.
package pbjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
)

// Decode reads one JSON value that has no unknown fields, and nothing after it.
func Decode[T any](r io.Reader, dst *T) error {
	decoder := json.NewDecoder(r)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(dst); errors.Is(err, io.EOF) {
		return errors.New("want a JSON object, got nothing")
	} else if err != nil {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the JSON object")
	}
	return nil
}

// A Double is a number, or one of the strings "NaN", "Infinity" and "-Infinity".
type Double float64

// MarshalJSON implements json.Marshaler.
func (d Double) MarshalJSON() ([]byte, error) {
	switch v := float64(d); {
	case math.IsNaN(v):
		return []byte(`"NaN"`), nil
	case math.IsInf(v, 1):
		return []byte(`"Infinity"`), nil
	case math.IsInf(v, -1):
		return []byte(`"-Infinity"`), nil
	default:
		return json.Marshal(v)
	}
}

// UnmarshalJSON also takes a number in quotes.
func (d *Double) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	v, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	if err != nil {
		return fmt.Errorf("%.40s is not a number", text)
	}
	*d = Double(v)
	return nil
}

// A Duration is a string of seconds, such as "60s" or "0.250s", to the millisecond.
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) {
	seconds := strconv.FormatFloat(time.Duration(d).Seconds(), 'f', 3, 64)
	return []byte(strings.TrimSuffix(seconds, ".000") + "s"), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf(`%.40q is not a duration, such as "60s"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// Time returns milliseconds as a time that encoding/json spells in UTC.
func Time(ms int64) time.Time { return time.UnixMilli(ms).UTC() }
