package api

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/api/rpc"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/remotewrite"
)

// A writeService takes its messages as bytes, so it has handlers of its own and not the generated ones.
type writeService struct {
	*API
	writers sync.Pool
	// numbered counts the bytes of the labels that streams have given numbers to.
	numbered atomic.Int64
}

func (a *API) serveWrite(s surfaces) {
	service := &writeService{API: a, writers: sync.Pool{New: func() any { return remotewrite.NewMessageWriter(a.opts.Ingester) }}}
	desc := rollcallv1.WriteService_ServiceDesc
	desc.Methods, desc.Streams = nil, []grpc.StreamDesc{
		{StreamName: "Write", Handler: service.write},
		{StreamName: "WriteStream", Handler: service.writeStream, ClientStreams: true, ServerStreams: true},
	}
	s.grpc(access.Write, nil).RegisterService(&desc, nil)
	connect(s, rollcallv1.RegisterWriteServiceHandlerClient, rollcallv1.NewWriteServiceClient)
	s.rest(access.Write, onlyPost, "/v1/write")
	s.rest(access.Write, onlyPost, "/v1/write/stream")
}

func (s *writeService) newNumbers() *remotewrite.Numbers {
	return &remotewrite.Numbers{Held: &s.numbered, Limit: s.readers.Load().maxMemory / 4}
}

func (s *writeService) write(_ any, stream grpc.ServerStream) error {
	numbers := s.newNumbers()
	defer numbers.Close()
	return s.writeNext(stream, numbers, rpc.IdempotencyKey(stream.Context()), false)
}

func (s *writeService) writeStream(_ any, stream grpc.ServerStream) error {
	if rpc.IdempotencyKey(stream.Context()) != "" {
		return invalidParameter("Idempotency-Key", errors.New("in a stream, give each message its own idempotency_key"))
	}
	numbers := s.newNumbers()
	defer numbers.Close()
	for {
		// To fail for a bad sample would hurt the messages that are on their way.
		if err := s.writeNext(stream, numbers, "", true); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s *writeService) writeNext(stream grpc.ServerStream, numbers *remotewrite.Numbers, key string, alwaysPartial bool) error {
	var message rpc.Raw
	defer message.Free()
	if err := stream.RecvMsg(&message); err != nil {
		return err
	}
	writer := s.writers.Get().(*remotewrite.MessageWriter)
	result, partial, err := writer.Write(message.Bytes(), key, numbers)
	if len(message.Bytes()) <= ingest.MaxPooledBytes {
		s.writers.Put(writer)
	}
	if err != nil {
		return err
	}
	if result.Refused > 0 && !partial && !alwaysPartial {
		return classified{badData, result.Refusals()}
	}
	return stream.SendMsg(&rollcallv1.WriteResponse{
		Samples: uint32(result.Samples), Histograms: uint32(result.Histograms), Exemplars: uint32(result.Exemplars),
		Duplicates: uint32(result.Duplicates), Standby: uint32(result.Standby), Refused: uint32(result.Refused), Refusals: result.Reasons,
	})
}
