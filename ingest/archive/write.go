package archive

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/metadata"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// Each Append function of this file appends one line, without its line feed.

const (
	formatVersion = 1
	begins, ends  = "export", "end"
)

// A frame is the first or the last line of an archive.
type frame struct {
	Rollcall string `json:"rollcall"` // begins or ends
	Version  int    `json:"version,omitempty"`
	KeyID    string `json:"keyId,omitempty"`
	Rollups  string `json:"rollups,omitempty"`
}

type description struct {
	Metric string           `json:"metric"`
	Type   model.MetricType `json:"type"`
	Help   string           `json:"help,omitempty"`
	Unit   string           `json:"unit,omitempty"`
}

// AppendHeader begins an archive whose sketches were made under the key with the given ID.
// If it holds only rollups, which cannot be read back, rollups names their width.
func AppendHeader(dst []byte, keyID, rollups string) []byte {
	return appendJSON(dst, frame{begins, formatVersion, keyID, rollups})
}

// AppendEnd says that the archive is complete.
func AppendEnd(dst []byte) []byte { return appendJSON(dst, frame{Rollcall: ends}) }

// AppendMetadata describes a metric family. Of several descriptions, the newest must come last.
func AppendMetadata(dst []byte, family string, m metadata.Metadata) []byte {
	return append(appendJSON(append(dst, `{"metadata":`...), description{family, m.Type, m.Help, m.Unit}), '}')
}

// An Encoder remembers how it spelled the last times, which the series of a target share. The zero value is ready.
type Encoder struct {
	times   []int64
	spelled []byte
}

// AppendPiece appends a stretch of a series.
func (e *Encoder) AppendPiece(dst []byte, p *view.Piece) []byte {
	dst = appendLabels(append(dst, `{"labels":`...), p.Labels)
	if p.Fold != nil {
		dst = AppendFold(append(dst, `,"fold":`...), p.Fold)
	}
	if p.Expired != nil {
		dst = strconv.AppendInt(append(dst, `,"expiredThrough":`...), *p.Expired, 10)
	}
	dst = appendList(dst, "rows", len(p.Rows), func(dst []byte, i int) []byte { return appendJSON(dst, spellRow(&p.Rows[i], p.Fold)) })
	return append(appendSamples(e.appendTimes(dst, p.Samples.T), p), '}')
}

func (e *Encoder) appendTimes(dst []byte, times []int64) []byte {
	if !downsample.Identical(times, e.times) {
		e.times = append(e.times[:0], times...)
		e.spelled = appendList(e.spelled[:0], "timestamps", len(times), func(dst []byte, i int) []byte { return strconv.AppendInt(dst, times[i], 10) })
	}
	return append(dst, e.spelled...)
}

func appendLabels(dst []byte, ls labels.Labels) []byte {
	dst = append(dst, '{')
	ls.Range(func(l labels.Label) { dst = append(appendString(append(appendString(dst, l.Name), ':'), l.Value), ',') })
	return append(bytes.TrimSuffix(dst, []byte{','}), '}')
}

func appendString(dst []byte, s string) []byte {
	for _, c := range []byte(s) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return appendJSON(dst, s)
		}
	}
	return append(append(append(dst, '"'), s...), '"')
}

func appendSamples(dst []byte, p *view.Piece) []byte {
	s := &p.Samples
	var last []byte // the spelling of the float before
	dst = appendList(dst, "values", s.Len(), func(dst []byte, i int) []byte {
		switch {
		case len(s.H) > 0 && !s.H[i].IsZero():
			last = nil
			return AppendHistogram(dst, s.H[i])
		case last != nil && math.Float64bits(s.V[i]) == math.Float64bits(s.V[i-1]):
			return append(dst, last...)
		}
		start := len(dst)
		dst = appendFloat(dst, s.V[i])
		last = dst[start:]
		return dst
	})
	if slices.ContainsFunc(s.Start, func(start int64) bool { return start != 0 }) {
		dst = appendList(dst, "starts", s.Len(), func(dst []byte, i int) []byte { return strconv.AppendInt(dst, s.Start[i], 10) })
	}
	switch {
	case p.Exemplars:
		var b labels.ScratchBuilder
		dst = appendList(dst, "exemplars", s.Len(), func(dst []byte, i int) []byte {
			if len(s.Notes) == 0 {
				return append(dst, "{}"...)
			}
			return appendLabels(dst, index.Labels(s.Notes[i], &b))
		})
	case slices.ContainsFunc(s.Notes, func(note []byte) bool { return len(note) > 0 }):
		dst = appendList(dst, "versions", s.Len(), func(dst []byte, i int) []byte {
			if len(s.Notes[i]) == 0 {
				return append(dst, "null"...)
			}
			return strconv.AppendQuote(dst, ingest.FormatStoredVersion(s.Notes[i]))
		})
	}
	return dst
}

// appendList appends a further field to an object, unless the list is empty.
func appendList(dst []byte, name string, n int, appendItem func(dst []byte, i int) []byte) []byte {
	if n == 0 {
		return dst
	}
	dst = append(append(append(dst, `,"`...), name...), `":[`...)
	for i := range n {
		dst = append(appendItem(dst, i), ',')
	}
	dst[len(dst)-1] = ']'
	return dst
}

func appendJSON[T any](dst []byte, v T) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // no value of this package's types lacks a spelling
	}
	return append(dst, text...)
}
