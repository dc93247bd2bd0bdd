// Package request holds what the text formats share of HTTP: a body that may be
// compressed, and the Idempotency-Key header.
package request

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

// gzipMagic begins no text, so a .gz file needs no Content-Encoding.
var gzipMagic = []byte{0x1f, 0x8b}

// Body is the memory that reading a body needs, kept for the next.
type Body struct {
	sent, inflated bytes.Buffer
	gunzip         gzip.Reader
}

// Read returns the body of r, inflated. It is valid until the next call.
func (b *Body) Read(r *http.Request) ([]byte, error) {
	encoding := strings.ToLower(r.Header.Get("Content-Encoding"))
	gzipped := encoding == "gzip" || encoding == "x-gzip"
	if !gzipped && encoding != "deflate" && encoding != "" && encoding != "identity" {
		return nil, fmt.Errorf("%w: Content-Encoding is %.100q; want gzip, deflate or none", ingest.ErrUnsupported, encoding)
	}
	if err := ingest.RefuseMultipart(r); err != nil {
		return nil, err
	}
	if err := ingest.ReadBody(&b.sent, r); err != nil {
		return nil, err
	}
	if encoding == "deflate" {
		inflater, err := zlib.NewReader(&b.sent)
		if err != nil {
			return nil, fmt.Errorf("%w: the body is not zlib, which deflate stands for: %w", ingest.ErrMalformed, err)
		}
		return b.inflate(r, inflater)
	}
	if !gzipped && !bytes.HasPrefix(b.sent.Bytes(), gzipMagic) {
		return b.sent.Bytes(), nil
	}
	if err := b.gunzip.Reset(&b.sent); err != nil {
		return nil, fmt.Errorf("%w: the body is not gzip: %w", ingest.ErrMalformed, err)
	}
	return b.inflate(r, &b.gunzip)
}

func (b *Body) inflate(r *http.Request, inflater io.Reader) ([]byte, error) {
	err := ingest.ReadLimited(r.Context(), &b.inflated, inflater)
	return b.inflated.Bytes(), err
}

// WorthKeeping reports whether the buffers are small enough for a pool.
func (b *Body) WorthKeeping() bool {
	return max(b.sent.Cap(), b.inflated.Cap()) <= ingest.MaxPooledBytes
}

// Once makes the events of w's batch count once for the Idempotency-Key of r,
// if it has one. The same key in another scope is another key.
func Once(w *ingest.Writer, r *http.Request, scope string) {
	if key := r.Header.Get("Idempotency-Key"); key != "" {
		w.Once([]byte(scope), []byte(key))
	}
}
