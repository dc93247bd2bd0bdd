package rpc

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// IsGRPC reports whether a request is a gRPC call.
func IsGRPC(r *http.Request) bool {
	return r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

// ServeHTTP serves a gRPC call.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e, ctx := begin(w, r)
	defer e.end()
	defer r.Body.Close() // wakes a service that waits for a message
	// The library would read the body into memory as fast as it came, with no bound.
	bodiless := r.WithContext(ctx)
	bodiless.Body = http.NoBody
	s.grpc.ServeHTTP(w, bodiless)
}

func (m *method) serveWire(_ any, stream grpc.ServerStream) error {
	e := exchangeOf(stream.Context())
	if !e.enter() {
		return context.Canceled
	}
	defer e.leave()
	return m.run(&wireStream{ServerStream: stream, exchange: e, terms: m.Terms}, false)
}

// A wireStream sends through the library, and receives from the request's body.
type wireStream struct {
	grpc.ServerStream
	exchange *exchange
	terms    Terms
}

func (s *wireStream) SendMsg(message any) error {
	if err := checkAnswer(message); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(message)
}

func (s *wireStream) RecvMsg(message any) error {
	err := receiveInto(message, s.read)
	if err != nil && s.Context().Err() != nil {
		return s.Context().Err()
	}
	return err
}

// read reads a message as gRPC frames it: a flag for compression, its length, and its bytes.
func (s *wireStream) read(raw *Raw) error {
	ingest.Release(s.exchange.request.Context())
	var header [5]byte
	switch _, err := io.ReadFull(s.exchange.request.Body, header[:]); {
	case errors.Is(err, io.EOF), errors.Is(err, tsdb.ErrUnavailable):
		return err
	case err != nil:
		return fmt.Errorf("%w: reading a message: %w", ingest.ErrMalformed, err)
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if size > int64(s.terms.MaxBytes) {
		return tooLarge(s.terms.MaxBytes)
	}
	sent := raw.take()
	if err := readBytes(sent, io.LimitReader(s.exchange.request.Body, size), size); err != nil {
		return err
	}
	if int64(sent.Len()) < size {
		return fmt.Errorf("%w: the call ends within a message", ingest.ErrMalformed)
	}
	if header[0] != 0 {
		return s.inflate(raw)
	}
	return nil
}

func (s *wireStream) inflate(raw *Raw) error {
	compressor := encoding.GetCompressor(s.exchange.request.Header.Get("Grpc-Encoding"))
	if compressor == nil {
		return fmt.Errorf("%w: a message is compressed, but the call has no grpc-encoding", ingest.ErrMalformed)
	}
	sent := raw.buffer
	defer recycle(sent)
	raw.buffer = nil
	inflated, err := compressor.Decompress(sent)
	if err != nil {
		return fmt.Errorf("%w: the message is not %s: %s", ingest.ErrMalformed, compressor.Name(), err.Error()) // it may be io.EOF, which must not pass for the end
	}
	err = ingest.ReadLimited(s.exchange.request.Context(), raw.take(), io.LimitReader(inflated, int64(s.terms.MaxBytes)+1))
	if err == nil && len(raw.Bytes()) > s.terms.MaxBytes {
		return tooLarge(s.terms.MaxBytes)
	}
	return err
}
