package load

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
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
	w.message = appendSeries(w.message, labels, []int64{millis}, []float64{value})
	w.queued(ctx, 1)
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
