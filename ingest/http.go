package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	// MaxBodyBytes limits a request's body, both as sent and once inflated.
	MaxBodyBytes = 32 << 20
	// MaxPooledBytes is the largest request whose buffers are worth keeping for the next.
	MaxPooledBytes = 4 << 20
)

// Errors that fail a request as a whole, to be wrapped with the details.
var (
	ErrMethod      = errors.New("writes must use POST")
	ErrMalformed   = errors.New("malformed request")
	ErrTooLarge    = errors.New("request too large")
	ErrUnsupported = errors.New("unsupported media type")
)

// ErrBodyTooLarge is the error for a body past MaxBodyBytes.
var ErrBodyTooLarge = fmt.Errorf("%w: the limit is %d MiB, both as sent and once inflated", ErrTooLarge, MaxBodyBytes>>20)

// ReadBody replaces the contents of dst with the body of r, as sent.
func ReadBody(dst *bytes.Buffer, r *http.Request) error {
	switch {
	case r.Method != http.MethodPost:
		return ErrMethod
	case r.ContentLength > MaxBodyBytes:
		return ErrBodyTooLarge
	}
	return ReadLimited(dst, r.Body)
}

// ReadLimited replaces the contents of dst with at most MaxBodyBytes from src.
// The buffer grows with what arrives, not with what the sender claims.
func ReadLimited(dst *bytes.Buffer, src io.Reader) error {
	dst.Reset()
	n, err := dst.ReadFrom(io.LimitReader(src, MaxBodyBytes+1))
	if n > MaxBodyBytes {
		return ErrBodyTooLarge
	}
	if err != nil {
		return fmt.Errorf("%w: reading the body: %w", ErrMalformed, err)
	}
	return nil
}

// AllowsPartial reports whether the sender wants success although some samples were refused.
func AllowsPartial(r *http.Request) bool { return r.URL.Query().Get("partial") == "ok" }

// Fail drops the batch of a request that failed as a whole, and records that.
// It returns the status to answer with, and sets the headers that go with it.
func (w *Writer) Fail(header http.Header, err error) int {
	w.Reset()
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, ErrMalformed):
		status = http.StatusBadRequest
	case errors.Is(err, ErrMethod):
		status = http.StatusMethodNotAllowed
		header.Set("Allow", http.MethodPost)
	case errors.Is(err, ErrTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, ErrUnsupported):
		status = http.StatusUnsupportedMediaType
	case errors.Is(err, tsdb.ErrUnavailable):
		status = http.StatusServiceUnavailable
		header.Set("Retry-After", "1")
	}
	w.in.failedRequests.WithLabelValues(w.source.protocol, strconv.Itoa(status)).Inc()
	w.logFailure(err)
	return status
}
