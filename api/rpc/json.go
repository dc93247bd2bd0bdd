package rpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"sync/atomic"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// jsonCodec spells zeros out, so that every answer of a kind has the same fields.
var jsonCodec = codec{&runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{EmitDefaultValues: true}}}

type codec struct{ *runtime.JSONPb }

func (c codec) Marshal(v any) ([]byte, error) {
	text, err := c.JSONPb.Marshal(v)
	if err != nil {
		return nil, err
	}
	// The library adds spaces that vary from build to build.
	compact := bytes.NewBuffer(make([]byte, 0, len(text)))
	err = json.Compact(compact, text)
	return compact.Bytes(), err
}

// JSON spells a message as the gateway does.
func JSON(message proto.Message) ([]byte, error) { return jsonCodec.Marshal(message) }

func (codec) NewDecoder(r io.Reader) runtime.Decoder { return r.(*jsonBody) }

// A jsonBody is the body of a REST request: one message, or a stream of them.
type jsonBody struct {
	request   *http.Request
	streamed  bool
	values    *json.Decoder // of a stream
	read, end int64         // the offset reached, and the furthest that the current message may reach
	failed    atomic.Pointer[error]
}

func (b *jsonBody) Read(p []byte) (int, error) {
	if b.read > b.end {
		return 0, tooLarge(MaxMessageBytes)
	}
	n, err := b.request.Body.Read(p[:min(int64(len(p)), b.end+1-b.read)])
	b.read += int64(n)
	return n, err
}

func (b *jsonBody) Close() error { return nil }

// failure returns why a message could not be decoded, if one could not.
func (b *jsonBody) failure() error {
	if err := b.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// Decode implements runtime.Decoder.
func (b *jsonBody) Decode(dst any) error {
	err := b.check(dst)
	if err == nil {
		err = b.decode(dst)
	}
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	if !errors.Is(err, ingest.ErrTooLarge) && !errors.Is(err, ingest.ErrMalformed) && !errors.Is(err, ingest.ErrUnsupported) && !errors.Is(err, tsdb.ErrUnavailable) {
		err = fmt.Errorf("%w: %s", ingest.ErrMalformed, quotedValue.ReplaceAllString(err.Error(), "$1"))
	}
	b.failed.Store(&err)
	return err
}

// quotedValue finds where an error of protojson's repeats the input, which may be a value that a rule folds.
var quotedValue = regexp.MustCompile(`(?s)(invalid value for \w+ \w+ \w+|unexpected token|invalid escape code)\b.*`)

// check refuses what would otherwise be ignored.
func (b *jsonBody) check(dst any) error {
	r := b.request
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return fmt.Errorf("%w: send the JSON without a Content-Encoding", ingest.ErrUnsupported)
	}
	if _, whole := dst.(proto.Message); whole && r.URL.RawQuery != "" {
		return errors.New("this route takes its parameters in the JSON body, not in the URL")
	}
	return nil
}

func (b *jsonBody) decode(dst any) error {
	read := b.whole
	if b.streamed {
		read = b.next
	}
	text, err := read()
	if err != nil {
		return err
	}
	if bytes.Count(text, []byte(","))+bytes.Count(text, []byte("{")) > MaxValues {
		return errTooManyValues
	}
	return jsonCodec.Unmarshal(text, dst)
}

// whole reads a body that is one message.
func (b *jsonBody) whole() (text json.RawMessage, err error) {
	var body bytes.Buffer
	if err := readBytes(&body, b.request.Body, b.request.ContentLength); err != nil {
		return nil, err
	}
	values := json.NewDecoder(&body)
	if err := values.Decode(&text); errors.Is(err, io.EOF) {
		return nil, errors.New("want a JSON object, got nothing")
	} else if err != nil {
		return nil, err
	}
	if _, err := values.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more after the JSON object")
	}
	return text, nil
}

// next reads the next message of a stream.
func (b *jsonBody) next() (text json.RawMessage, err error) {
	if b.values == nil {
		b.values = json.NewDecoder(b)
	}
	ingest.Release(b.request.Context())
	b.end = b.values.InputOffset() + MaxMessageBytes
	err = b.values.Decode(&text)
	return text, err
}
