package load

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// Object is the text of a series' samples around the time and the value.
type Object struct{ head, middle, tail string }

func marshal(labels series.Labels) string {
	text, _ := json.Marshal(labels) // A map of strings cannot fail.
	return string(text)
}

// EncodePoint prepares the data points of OpenTSDB's /api/put.
func EncodePoint(labels series.Labels) Object {
	tags := maps.Clone(labels)
	delete(tags, series.NameLabel)
	return Object{`{"metric":"` + labels[series.NameLabel] + `","timestamp":`, `,"value":`, `,"tags":` + marshal(tags) + "}"}
}

// EncodeEvent prepares the rows of Rollcall's /api/v1/events. The labels must
// not be empty, and the metric's name goes in the URL.
func EncodeEvent(labels series.Labels) Object {
	return Object{`{"timestamp":`, `,"value":`, "," + marshal(labels)[1:]}
}

// EncodeImport prepares the lines of VictoriaMetrics's /api/v1/import.
func EncodeImport(labels series.Labels) Object {
	return Object{`{"metric":` + marshal(labels) + `,"timestamps":[`, `],"values":[`, "]}"}
}

// EncodeRow prepares rows of CSV: the time, the value, and the labels with these
// names, whose values must need no quotes.
func EncodeRow(labels series.Labels, names []string) Object {
	row := Object{middle: ","}
	for _, name := range names {
		row.tail += "," + labels[name]
	}
	return row
}

// TextWriter is the [Poster] of uncompressed JSON or CSV, with one object or row a sample.
type TextWriter struct {
	poster
	separator byte
	text      []byte
}

// NewArrayWriter returns a writer whose requests to url are arrays.
func NewArrayWriter(url string) *TextWriter { return newTextWriter(url, jsonType, "[", ',', ']') }

// NewLinesWriter returns a writer whose requests to url are JSON Lines.
func NewLinesWriter(url string) *TextWriter { return newTextWriter(url, jsonType, "", '\n', '\n') }

// NewCSVWriter returns a writer whose requests to url are CSV, each after the given heading.
func NewCSVWriter(url, heading string) *TextWriter {
	return newTextWriter(url, "text/csv", heading, '\n', '\n')
}

const jsonType = "application/json"

func newTextWriter(url, contentType, opener string, separator, closer byte) *TextWriter {
	w := &TextWriter{separator: separator, text: []byte(opener)}
	w.poster = newPoster(url, http.Header{"Content-Type": {contentType}}, func() []byte {
		body := w.text
		body[len(body)-1], w.text = closer, body[:len(opener)]
		return body
	})
	return w
}

// AddSample queues a sample.
func (w *TextWriter) AddSample(ctx context.Context, o Object, millis int64, value float64) {
	w.text = strconv.AppendInt(append(w.text, o.head...), millis, 10)
	w.text = strconv.AppendFloat(append(w.text, o.middle...), value, 'f', -1, 64)
	w.text = append(append(w.text, o.tail...), w.separator)
	w.queued(ctx, 1)
}
