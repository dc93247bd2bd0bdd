package ingest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"time"
)

// versionLayouts are the spellings of a time that cannot be misread. One with no zone is in UTC.
var versionLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", time.DateTime, time.DateOnly}

// appendVersion appends bytes that compare as versions do. A version is a number,
// or a time, which counts as its Unix seconds.
func appendVersion(dst []byte, label string, text []byte) ([]byte, error) {
	whole, fraction, ok := parseVersion(view(text))
	if !ok {
		return dst, fmt.Errorf("the label %q must give the sample's version, as a number or a time such as 2015-03-24T14:00:00Z", label)
	}
	dst = binary.BigEndian.AppendUint64(dst, uint64(whole)^1<<63)
	var rest [8]byte
	binary.BigEndian.PutUint64(rest[:], uint64(min(fraction, 1-0x1p-53)*(1<<64)))
	return append(dst, bytes.TrimRight(rest[:], "\x00")...), nil
}

func parseVersion(text string) (whole int64, fraction float64, ok bool) {
	// A time in nanoseconds has more digits than a float.
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, 0, true
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		return int64(math.Floor(f)), f - math.Floor(f), math.Abs(f) < 1<<63
	}
	for _, layout := range versionLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t.Unix(), float64(t.Nanosecond()) / 1e9, true
		}
	}
	return 0, 0, false
}
