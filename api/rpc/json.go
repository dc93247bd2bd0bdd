package rpc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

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

// A jsonBody is the body of a REST request: one message, which may be a form instead, or a stream of them.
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
	err := b.decode(dst)
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	if !errors.Is(err, ingest.ErrTooLarge) && !errors.Is(err, ingest.ErrMalformed) && !errors.Is(err, ingest.ErrUnsupported) && !errors.Is(err, tsdb.ErrUnavailable) {
		err = fmt.Errorf("%w: %w", ingest.ErrMalformed, err)
	}
	b.failed.Store(&err)
	return err
}

func (b *jsonBody) decode(dst any) error {
	r := b.request
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" && r.ContentLength != 0 {
		return fmt.Errorf("%w: send the JSON without a Content-Encoding", ingest.ErrUnsupported)
	}
	read := b.whole
	if b.streamed {
		read = b.next
	}
	text, err := read()
	if err != nil {
		return err
	}
	request, ok := dst.(proto.Message)
	if !ok { // The body is one field of the request, and the gateway reads the others from the URL.
		return unmarshal(text, dst)
	}
	if !b.streamed && isForm(request, text) {
		return ParseForm(request, r.URL.RawQuery+"&"+string(text))
	}
	if err := unmarshal(text, request); errors.Is(err, errTooManyValues) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w; want %s", err, outline(request))
	}
	return ParseForm(request, r.URL.RawQuery)
}

// quotedValue finds where an error of protojson's repeats the input, which may be a value that a rule folds.
var quotedValue = regexp.MustCompile(`(?s)(invalid value for \w+ \w+ \w+|unexpected token|invalid escape code)\b.*`)

// unmarshal takes a text that is one JSON value.
func unmarshal(text []byte, dst any) error {
	if bytes.Count(text, []byte(","))+bytes.Count(text, []byte("{")) > MaxValues {
		return errTooManyValues
	}
	var value json.RawMessage
	values := json.NewDecoder(bytes.NewReader(text))
	if err := values.Decode(&value); errors.Is(err, io.EOF) {
		return errors.New("want a JSON object, got nothing")
	} else if err != nil {
		return err
	}
	if _, err := values.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the JSON object")
	}
	if err := jsonCodec.Unmarshal(value, dst); err != nil {
		return errors.New(quotedValue.ReplaceAllString(err.Error(), "$1"))
	}
	return nil
}

// outline shows a message's fields and their types, which protojson's errors do not.
func outline(message proto.Message) string {
	fields := message.ProtoReflect().Descriptor().Fields()
	parts := make([]string, fields.Len())
	for i := range parts {
		field := fields.Get(i)
		kind := field.Kind().String()
		if inner := field.Message(); inner != nil {
			kind = cmp.Or(examples[inner.FullName()], string(inner.Name()))
		}
		if field.IsList() {
			kind = "[" + kind + "]"
		}
		parts[i] = field.JSONName() + ": " + kind
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

var examples = map[protoreflect.FullName]string{timestampName: `"2026-03-24T15:00:00Z"`, durationName: `"60s"`}

// whole reads a body that is one message.
func (b *jsonBody) whole() (json.RawMessage, error) {
	var body bytes.Buffer
	err := readBytes(&body, b.request.Body, b.request.ContentLength)
	return bytes.TrimSpace(body.Bytes()), err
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
