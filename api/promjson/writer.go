// Package promjson writes the values of the Prometheus HTTP API as JSON, spelled
// as Prometheus spells them.
//
// A Writer appends to one pooled buffer and passes it on whenever it fills, so
// an answer of any size takes constant memory, and one that never fills it is
// passed on whole by Close. Almost all of a large answer is points: their times
// are formatted once and copied for later series, the usual values avoid the
// general search for the shortest digits, and all cores share the work.
package promjson

import (
	"io"
	"strconv"
	"sync"
)

// BufferSize is the least that a Writer passes on at once, until Close.
const BufferSize = 64 << 10

// A Writer writes one JSON document. The caller supplies the punctuation between
// values with Raw. After a failed write it discards the rest, and Close tells why.
type Writer struct {
	out    io.Writer
	err    error
	buf    []byte
	stamps []stamp
}

var writers = sync.Pool{New: func() any {
	return &Writer{buf: make([]byte, 0, BufferSize+BufferSize/8)}
}}

// NewWriter returns a Writer to out, which the caller must close.
func NewWriter(out io.Writer) *Writer {
	w := writers.Get().(*Writer)
	w.out = out
	return w
}

// Close writes what is buffered and returns the first error. The Writer must not be used again.
func (w *Writer) Close() error {
	w.flush()
	err := w.err
	w.out, w.err = nil, nil
	if cap(w.buf) <= 8*BufferSize {
		writers.Put(w)
	}
	return err
}

// Raw writes text that is JSON already.
func (w *Writer) Raw(text string) { w.buf = append(w.buf, text...) }

// Int writes n as a number.
func (w *Writer) Int(n int64) { w.buf = strconv.AppendInt(w.buf, n, 10) }

// Number writes v, which must be finite, as a number.
func (w *Writer) Number(v float64) { w.buf = appendFloat(w.buf, v) }

// String writes s as a string.
func (w *Writer) String(s string) { w.buf = appendString(w.buf, s) }

// Strings writes an array of strings.
func (w *Writer) Strings(values []string) {
	w.Raw("[")
	buf := w.buf
	for i, s := range values {
		if i > 0 {
			buf = append(buf, ',')
		}
		if plainPrefix(s) == len(s) {
			buf = append(append(append(buf, '"'), s...), '"')
		} else {
			buf = appendString(buf, s)
		}
		if len(buf) >= BufferSize {
			w.buf = buf
			w.flush()
			buf = w.buf
		}
	}
	w.buf = buf
	w.Raw("]")
}

// Array writes an array, calling write for each item. It stops early if the output fails.
func Array[T any](w *Writer, items []T, write func(T)) {
	w.Raw("[")
	for i := 0; i < len(items) && w.err == nil; i++ {
		if i > 0 {
			w.Raw(",")
		}
		write(items[i])
		if len(w.buf) >= BufferSize {
			w.flush()
		}
	}
	w.Raw("]")
}

func (w *Writer) flush() {
	if w.err == nil && len(w.buf) > 0 {
		_, w.err = w.out.Write(w.buf)
	}
	w.buf = w.buf[:0]
}
