package load

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"
)

const writeStreamMethod = "/rollcall.v1.WriteService/WriteStream"

// StreamWriter is the [Poster] of Rollcall's gRPC stream, through the stock client.
// Like the others, it waits for each acknowledgement before it sends more.
type StreamWriter struct {
	poster
	conn    *grpc.ClientConn
	stream  grpc.ClientStream
	message []byte
	// numbers are those of the series that the stream has named, by where their labels lie.
	numbers map[*byte]uint64
	series  []byte
}

// NewStreamWriter returns a writer to the server at address, which is host:port.
func NewStreamWriter(address string) *StreamWriter {
	w := &StreamWriter{}
	w.takeBody = func() []byte {
		body := w.message
		w.message = w.message[:0]
		return body
	}
	w.deliver, w.hangUp = w.write, func() {
		if w.conn != nil {
			_ = w.conn.Close()
		}
	}
	w.conn, w.err = grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	return w
}

// AddSample queues a sample. A WriteRequest lists its series as remote write 1.0 does.
func (w *StreamWriter) AddSample(ctx context.Context, labels Labels, millis int64, value float64) {
	if w.numbers != nil {
		w.appendNumbered(labels, millis, value)
	} else {
		w.message = appendSeries(w.message, labels, []int64{millis}, []float64{value})
	}
	w.queued(ctx, 1)
}

// NewNumberingWriter returns a writer that sends each series' labels once, and then its number.
func NewNumberingWriter(address string) *StreamWriter {
	w := NewStreamWriter(address)
	w.numbers = map[*byte]uint64{}
	return w
}

// appendNumbered appends a series of one sample, which has its labels only the first time.
func (w *StreamWriter) appendNumbered(labels Labels, millis int64, value float64) {
	const fieldSeries, fieldNumber = 1, 7
	key := &labels[0]
	number, known := w.numbers[key]
	if known {
		labels = nil
	} else {
		number = uint64(len(w.numbers) + 1)
		w.numbers[key] = number
	}
	w.series = appendSeries(w.series[:0], labels, []int64{millis}, []float64{value})
	fields, _ := protowire.ConsumeBytes(w.series[1:])
	fields = protowire.AppendVarint(protowire.AppendTag(fields, fieldNumber, protowire.VarintType), number)
	w.message = protowire.AppendBytes(protowire.AppendTag(w.message, fieldSeries, protowire.BytesType), fields)
}

func (w *StreamWriter) write(ctx context.Context, body []byte) (err error) {
	if w.stream == nil {
		if w.stream, err = w.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, writeStreamMethod); err != nil {
			return err
		}
	}
	// Unknown fields are sent as they are, so no generated code is needed.
	var request, reply emptypb.Empty
	request.ProtoReflect().SetUnknown(body)
	if err := w.stream.SendMsg(&request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return w.stream.RecvMsg(&reply)
}
