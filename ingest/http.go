package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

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

// ReadBody replaces the contents of dst with the body of r, as sent, and counts it
// against the request's [Intake].
func ReadBody(dst *bytes.Buffer, r *http.Request) error {
	switch {
	case r.Method != http.MethodPost:
		return ErrMethod
	case r.ContentLength > MaxBodyBytes:
		return ErrBodyTooLarge
	}
	expected := MaxBodyBytes
	if r.ContentLength > 0 {
		expected = int(r.ContentLength)
	}
	return readCounted(r.Context(), dst, r.Body, expected)
}

// ReadLimited replaces the contents of dst with at most MaxBodyBytes from src, which
// inflates a body, and counts them against the [Intake] of the request that ctx is of.
func ReadLimited(ctx context.Context, dst *bytes.Buffer, src io.Reader) error {
	return readCounted(ctx, dst, src, MaxBodyBytes)
}

// readCounted takes memory in step with what arrives, not with what the sender claims.
func readCounted(ctx context.Context, dst *bytes.Buffer, src io.Reader, expected int) error {
	const firstStep = 16 << 10
	dst.Reset()
	buf, held := dst.AvailableBuffer(), 0
	defer func() { *dst = *bytes.NewBuffer(buf) }()
	for {
		if len(buf) == held {
			if held > expected {
				expected = MaxBodyBytes
			}
			// Each step ends a read, so they are longer within a buffer that is there already.
			size := max(2*held, min(8*held, cap(buf)), firstStep)
			if size >= expected {
				size = expected + 1 // room for the read that finds the end
			}
			if err := Hold(ctx, size-held); err != nil {
				return err
			}
			if held = size; cap(buf) < size {
				buf = append(make([]byte, 0, size), buf...)
			}
		}
		n, err := src.Read(buf[len(buf):held])
		switch buf = buf[:len(buf)+n]; {
		case len(buf) > MaxBodyBytes:
			return ErrBodyTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, tsdb.ErrUnavailable):
			return err
		case errors.Is(err, os.ErrDeadlineExceeded):
			return errStalled
		case err != nil:
			return fmt.Errorf("%w: reading the body: %w", ErrMalformed, err)
		}
	}
}

// RefuseMultipart fails for an upload as curl -F makes it, whose envelope would be read as rows.
func RefuseMultipart(r *http.Request) error {
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		return fmt.Errorf("%w: send the file itself as the body, as curl --data-binary @FILE does, and not a multipart form", ErrUnsupported)
	}
	return nil
}

// AllowsPartial reports whether the sender wants success although some samples were refused.
func AllowsPartial(r *http.Request) bool { return r.URL.Query().Get("partial") == "ok" }

// Answer replies to a write request in plain text: with its failure, with its refusals, or with 204.
func (w *Writer) Answer(out http.ResponseWriter, r *http.Request, result Result, err error) {
	switch {
	case err != nil:
		http.Error(out, err.Error(), w.Fail(out.Header(), err))
	case result.Refused > 0 && !AllowsPartial(r):
		http.Error(out, result.Refusals(), http.StatusBadRequest)
	default:
		out.WriteHeader(http.StatusNoContent)
	}
}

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
		if errors.Is(err, errStalled) {
			header.Set("Connection", "close")
		}
	}
	w.in.failedRequests.WithLabelValues(w.source.protocol, strconv.Itoa(status)).Inc()
	w.logFailure(err)
	return status
}
