package ingest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// This file is for samples that have been stored before, and come back from an export.

// BeginStored makes ls the current series. Rules apply as to any other, except that
// a series that has lost its version label to a rule of the latest kind is not refused for that.
func (w *Writer) BeginStored(ls Labels) {
	w.pin()
	w.labels = append(w.labels[:0], ls...)
	w.identify(tsdb.Alias{}, nil)
	if s, r := &w.current, w.event.rule; s.folded && r.fold.Kind == downsample.KindLatest && len(w.labels.get(r.version)) == 0 {
		s.folded, s.malformed = false, nil
	}
}

// AddVersioned writes a sample with a version from ParseStoredVersion, or counts it as refused.
func (w *Writer) AddVersioned(t int64, v float64, version []byte) {
	if w.current.folded {
		_ = w.Add(0, t, v) // it is counted
		return
	}
	keep, err := w.admit(t, v)
	if keep {
		err = w.batch.AddVersioned(w.current.ref, t, v, version)
	}
	w.tally(&w.result.Samples, err)
}

// CountRows notes rows that reach the import without a Writer. Like those of AddRow, they count as samples.
func (l *Load) CountRows(n int) { l.counts.Samples += n }

// NormalizeSeries sorts and validates the labels of a series that does not go through a Writer.
func (ls *Labels) NormalizeSeries() error { return ls.normalizeSeries(false) }

// FormatStoredVersion spells a stored version exactly: a whole number, and any
// fraction after a plus sign, as in 1427205600+0.25.
func FormatStoredVersion(version []byte) string {
	var padded [16]byte
	copy(padded[:], version)
	text := strconv.FormatInt(int64(binary.BigEndian.Uint64(padded[:])^1<<63), 10)
	if fraction := binary.BigEndian.Uint64(padded[8:]); fraction != 0 {
		text += "+" + strconv.FormatFloat(float64(fraction)/(1<<64), 'f', -1, 64)
	}
	return text
}

// ParseStoredVersion is the inverse of FormatStoredVersion.
func ParseStoredVersion(text string) ([]byte, error) {
	whole, fraction, hasFraction := strings.Cut(text, "+0.")
	_, err := strconv.ParseInt(whole, 10, 64)
	version, wholeErr := appendVersion(nil, "", []byte(whole))
	rest, fractionErr := appendVersion(nil, "", fmt.Appendf(nil, "0.%s", fraction))
	if err != nil || wholeErr != nil || fractionErr != nil || hasFraction && fraction == "" || strings.Trim(fraction, "0123456789") != "" {
		return nil, errors.New(`a version is a whole number in quotes, with any fraction after a plus sign, as in "7+0.25"`)
	}
	return append(version, rest[8:]...), nil
}
