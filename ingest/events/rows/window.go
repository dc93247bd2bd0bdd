package rows

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

const (
	maxRowBytes = 256 << 10
	// maxFields leaves room for a metric name. It counts the time and the value.
	maxFields = ingest.MaxLabels - 1
)

var (
	errLongRow       = fmt.Errorf("the row is longer than %d KiB", maxRowBytes>>10)
	errTooManyFields = fmt.Errorf("the row has more than %d fields", maxFields)
)

// window is the text that comes next.
type window struct {
	src  io.Reader // nil once it has ended
	buf  bytes.Buffer
	line int
	// afterCR keeps a CRLF that is consumed in two steps from counting twice.
	afterCR bool
	err     error
}

func (w *window) reset(src io.Reader) {
	w.src = transform.NewReader(src, unicode.BOMOverride(transform.Nop))
	w.buf.Reset()
	w.line, w.afterCR, w.err = 1, false, nil
}

// peek returns the rest of the input, or one byte more of it than a row may
// have. That stays valid, even once consumed, until the next peek or skip.
func (w *window) peek() []byte {
	if w.buf.Len() <= maxRowBytes && w.src != nil {
		w.fill()
	}
	text := w.buf.Bytes()
	return text[:min(len(text), maxRowBytes+1)]
}

func (w *window) fill() {
	_, err := io.CopyN(&w.buf, w.src, 2*maxRowBytes)
	if err != nil {
		w.src = nil
	}
	if !errors.Is(err, io.EOF) {
		w.err = err
	}
}

// consume moves past n bytes and counts their lines, which end in LF, CRLF or CR.
func (w *window) consume(n int) {
	if n == 0 {
		return
	}
	text := w.buf.Next(n)
	w.line += bytes.Count(text, []byte("\n"))
	if returns := bytes.Count(text, []byte("\r")); returns > 0 {
		w.line += returns - bytes.Count(text, []byte("\r\n"))
	}
	if w.afterCR && text[0] == '\n' {
		w.line--
	}
	w.afterCR = text[n-1] == '\r'
}

// skipAny moves past bytes that are in set, and returns what follows as peek does.
func (w *window) skipAny(set string) []byte {
	for {
		text, n := w.peek(), 0
		for n < len(text) && strings.IndexByte(set, text[n]) >= 0 {
			n++
		}
		if n == 0 {
			return text
		}
		w.consume(n)
	}
}

// skipLine moves to the end of the line, however long it is.
func (w *window) skipLine() {
	for text := w.peek(); len(text) > 0 && !endsLine(text[0]); text = w.peek() {
		w.consume(len(firstLine(text)))
	}
}

func endsLine(c byte) bool { return c == '\n' || c == '\r' }

func firstLine(text []byte) []byte {
	if end := bytes.IndexAny(text, "\r\n"); end >= 0 {
		return text[:end]
	}
	return text
}
