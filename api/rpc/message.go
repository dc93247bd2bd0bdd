package rpc

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/alecthomas/units"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

const (
	// MaxMessageBytes limits a request as sent, and an answer as protobuf.
	MaxMessageBytes = ingest.MaxBodyBytes
	// MaxValues limits the fields and list items of a request that is unmarshaled,
	// since two bytes can stand for a struct of hundreds.
	MaxValues = 2 << 20

	maxDepth = 32
)

var errTooManyValues = fmt.Errorf("%w: the limit is %d values", ingest.ErrTooLarge, MaxValues)

func tooLarge(limit int) error {
	return fmt.Errorf("%w: the limit for a message is %s, both as sent and once inflated", ingest.ErrTooLarge, units.Base2Bytes(limit))
}

// ErrAnswerTooLarge is the error for an answer past MaxMessageBytes.
var ErrAnswerTooLarge = fmt.Errorf("the answer is over the limit of %d MiB for one message; ask for less", MaxMessageBytes>>20)

func checkAnswer(message any) error {
	if proto.Size(message.(proto.Message)) > MaxMessageBytes {
		return ErrAnswerTooLarge
	}
	return nil
}

// A Raw takes the place of a message in RecvMsg, and gets its bytes.
type Raw struct{ buffer *bytes.Buffer }

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Bytes returns the message, which is valid until the next RecvMsg or Free.
func (r *Raw) Bytes() []byte { return r.buffer.Bytes() }

// Free gives the message's memory to other calls.
func (r *Raw) Free() {
	recycle(r.buffer)
	r.buffer = nil
}

// take is called only once a message arrives, so that a quiet stream holds no memory.
func (r *Raw) take() *bytes.Buffer {
	r.buffer = buffers.Get().(*bytes.Buffer)
	r.buffer.Reset()
	return r.buffer
}

func recycle(buffer *bytes.Buffer) {
	if buffer != nil && buffer.Cap() <= ingest.MaxPooledBytes {
		buffers.Put(buffer)
	}
}

// receiveInto fills a Raw or a message with the bytes that read brings.
func receiveInto(dst any, read func(*Raw) error) error {
	if raw, ok := dst.(*Raw); ok {
		raw.Free()
		return read(raw)
	}
	var raw Raw
	defer raw.Free()
	if err := read(&raw); err != nil {
		return err
	}
	message := dst.(proto.Message)
	if countValues(raw.Bytes(), message.ProtoReflect().Descriptor(), maxDepth) > MaxValues {
		return errTooManyValues
	}
	if err := (proto.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal(raw.Bytes(), message); err != nil {
		return fmt.Errorf("%w: not a %s: %w", ingest.ErrMalformed, proto.MessageName(message), err)
	}
	return nil
}

// countValues counts the fields of a message and of those within it, as far as they can be unmarshaled.
func countValues(b []byte, message protoreflect.MessageDescriptor, depth int) (count int) {
	for len(b) > 0 && depth >= 0 && count <= MaxValues {
		number, kind, size := protowire.ConsumeField(b)
		if size < 0 {
			break
		}
		if field := message.Fields().ByNumber(number); kind == protowire.BytesType && field != nil && field.Message() != nil {
			_, _, tagSize := protowire.ConsumeTag(b)
			inner, _ := protowire.ConsumeBytes(b[tagSize:])
			count += countValues(inner, field.Message(), depth-1)
		}
		count, b = count+1, b[size:]
	}
	return count
}

// readBytes reads a request's body, or a part of it, whose size is -1 if unknown. The
// body counts itself against the intake, which lets short ones through, such as queries.
func readBytes(dst *bytes.Buffer, body io.Reader, size int64) error {
	return ingest.ReadBody(dst, &http.Request{Method: http.MethodPost, ContentLength: size, Body: io.NopCloser(body)})
}
