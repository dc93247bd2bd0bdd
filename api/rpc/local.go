package rpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// Invoke implements grpc.ClientConnInterface, for a request that a [Gateway] serves.
func (s *Server) Invoke(ctx context.Context, name string, request, reply any, _ ...grpc.CallOption) error {
	stream, err := s.NewStream(ctx, &grpc.StreamDesc{}, name)
	if err != nil {
		return err
	}
	if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return stream.RecvMsg(reply)
}

// NewStream implements grpc.ClientConnInterface, for a request that a [Gateway] serves.
func (s *Server) NewStream(ctx context.Context, desc *grpc.StreamDesc, name string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	e := exchangeOf(ctx)
	if !e.enter() {
		return nil, context.Canceled
	}
	if e.json.streamed = desc.ClientStreams; desc.ClientStreams && desc.ServerStreams && e.request.ProtoMajor == 1 {
		// Answers go out while the body comes in, so its end may never be read.
		_ = http.NewResponseController(e.writer).EnableFullDuplex()
		e.writer.Header().Set("Connection", "close")
	}
	headers, _ := metadata.FromOutgoingContext(ctx)
	call := &localCall{
		ctx: metadata.NewIncomingContext(ctx, headers), body: e.json,
		requests: make(chan proto.Message), replies: make(chan []byte), answering: make(chan struct{}), done: make(chan struct{}),
	}
	go func() {
		defer e.leave()
		defer close(call.done)
		call.err = s.methods[name].run(localStream{call}, true)
	}()
	return localClient{call}, nil
}

// A localCall joins the gateway to a service in the same process.
type localCall struct {
	ctx       context.Context
	body      *jsonBody
	requests  chan proto.Message // the gateway makes a new one each time
	replies   chan []byte        // a service may reuse its own
	answer    sync.Once
	answering chan struct{} // closed before the first reply
	done      chan struct{} // closed when the service has returned err
	err       error
}

func (c *localCall) Context() context.Context { return c.ctx }

// localClient is the gateway's end.
type localClient struct{ *localCall }

func (c localClient) SendMsg(message any) error {
	select {
	case c.requests <- message.(proto.Message):
		return nil
	case <-c.done:
		return io.EOF
	}
}

func (c localClient) CloseSend() error {
	close(c.requests)
	return nil
}

// Header waits for the first reply, so that an earlier failure gets an HTTP status.
func (c localClient) Header() (metadata.MD, error) {
	select {
	case <-c.answering:
		return nil, nil
	case <-c.done:
		return nil, c.err
	}
}

func (c localClient) RecvMsg(message any) error {
	select {
	case reply := <-c.replies:
		return proto.Unmarshal(reply, message.(proto.Message))
	case <-c.done:
		return cmp.Or(c.err, io.EOF)
	}
}

func (localClient) Trailer() metadata.MD { return nil }

// localStream is the service's end. REST carries no headers or trailers of a service's.
type localStream struct{ *localCall }

func (s localStream) RecvMsg(message any) error {
	select {
	case request, ok := <-s.requests:
		if !ok {
			// The gateway also ends a stream at a message that it cannot read.
			return cmp.Or(s.body.failure(), io.EOF)
		}
		return receiveInto(message, func(raw *Raw) error {
			encoded, err := proto.Marshal(request)
			raw.take().Write(encoded)
			return err
		})
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (s localStream) SendMsg(message any) error {
	if err := checkAnswer(message); err != nil {
		return err
	}
	reply, err := proto.Marshal(message.(proto.Message))
	if err != nil {
		return err
	}
	s.answer.Do(func() { close(s.answering) })
	select {
	case s.replies <- reply:
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (localStream) SetHeader(metadata.MD) error  { return nil }
func (localStream) SendHeader(metadata.MD) error { return nil }
func (localStream) SetTrailer(metadata.MD)       {}
