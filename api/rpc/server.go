// Package rpc runs gRPC services inside an http.Handler, for gRPC clients and for
// the REST gateway alike.
//
// Both kinds of call stay within their HTTP request. They have its context, and so
// the caller's grant, and the handler returns only when the service has. They differ
// in how messages travel:
//
//	gRPC ─ grpc.Server.ServeHTTP ─ wireStream ──┐
//	                                            ├─ admit ─ the service ─ one mapping of errors
//	REST ─ grpc-gateway ─ Server ─ localStream ─┘
//
// A message is read only when the service asks for it, so a fast sender is held back
// and a stranger is refused before any is read. It counts against the request's
// ingest.Intake until the next is asked for. A service that walks protobuf by itself
// receives into a [Raw].
package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	_ "google.golang.org/grpc/encoding/gzip" // the compression that every client has
	"google.golang.org/grpc/grpclog"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

func init() {
	// The libraries would print each client's mistake, which the client is told anyway.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
	// This option sets a variable that all gateways share.
	runtime.NewServeMux(runtime.SetQueryParameterParser(queryParser{}))
}

// ErrPanic is wrapped by the error of a service that panicked. A bad message is
// ingest.ErrMalformed or ingest.ErrTooLarge, as the body of a write would be.
var ErrPanic = errors.New("panic")

// A Call is what is known of one that has ended.
type Call struct {
	Method  string // such as /rollcall.v1.QueryService/Query
	REST    bool
	Elapsed time.Duration
}

// A Server holds services, which must all be registered before it serves. It is an
// http.Handler for gRPC, and the grpc.ClientConnInterface by which a gateway calls them.
type Server struct {
	finish  func(Call, error) error
	grpc    *grpc.Server
	methods map[string]*method
}

// NewServer returns a Server with no services. It tells finish how each call ended, and gives the client the error that it returns.
func NewServer(finish func(Call, error) error) *Server {
	return &Server{finish: finish, grpc: grpc.NewServer(), methods: map[string]*method{}}
}

// GetServiceInfo lists the services, for reflection.
func (s *Server) GetServiceInfo() map[string]grpc.ServiceInfo { return s.grpc.GetServiceInfo() }

// Terms are the conditions on which a method is served.
type Terms struct {
	// Admit is asked before a call's first message is read, and again as a stream goes on.
	Admit func(context.Context) error
	// MaxBytes limits each message that gRPC brings.
	MaxBytes int
}

// A Registrar adds services to a Server.
type Registrar struct {
	*Server
	// TermsOf takes a method's full name.
	TermsOf func(method string) Terms
}

// A method is served as a stream, even if it is one of a single message each way.
type method struct {
	Terms
	finish  func(Call, error) error
	name    string
	service any
	desc    grpc.StreamDesc
}

// RegisterService implements grpc.ServiceRegistrar.
func (r Registrar) RegisterService(desc *grpc.ServiceDesc, service any) {
	served := *desc
	served.Methods, served.Streams = nil, nil
	add := func(stream grpc.StreamDesc) {
		name := "/" + desc.ServiceName + "/" + stream.StreamName
		m := &method{r.TermsOf(name), r.finish, name, service, stream}
		r.methods[name], stream.Handler = m, m.serveWire
		served.Streams = append(served.Streams, stream)
	}
	for _, unary := range desc.Methods {
		add(grpc.StreamDesc{StreamName: unary.MethodName, Handler: asStream(unary.Handler)})
	}
	for _, stream := range desc.Streams {
		add(stream)
	}
	r.grpc.RegisterService(&served, service)
}

func asStream(unary grpc.MethodHandler) grpc.StreamHandler {
	return func(service any, stream grpc.ServerStream) error {
		reply, err := unary(service, stream.Context(), stream.RecvMsg, nil)
		if err != nil {
			return err
		}
		return stream.SendMsg(reply)
	}
}

func (m *method) run(stream grpc.ServerStream, rest bool) (err error) {
	began := time.Now()
	defer func() {
		// net/http would survive a panic, but this goroutine is not one of its own.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v\n%s", ErrPanic, cause, debug.Stack())
		}
		err = m.finish(Call{m.name, rest, time.Since(began)}, err)
	}()
	if err := m.Admit(stream.Context()); err != nil {
		return err
	}
	if err = m.desc.Handler(m.service, admittedStream{stream, m}); err == io.EOF { //nolint:errorlint // as RecvMsg returns it
		return fmt.Errorf("%w: the call lacks a message", ingest.ErrMalformed)
	}
	return err
}

// An admittedStream ends once its caller would no longer be admitted.
type admittedStream struct {
	grpc.ServerStream
	*method
}

func (s admittedStream) RecvMsg(message any) error {
	if err := s.ServerStream.RecvMsg(message); err != nil {
		return err
	}
	return s.Admit(s.Context())
}

// SendMsg never withholds the answer to a write, which has been stored by then.
func (s admittedStream) SendMsg(message any) error {
	if s.desc.ServerStreams && !s.desc.ClientStreams {
		if err := s.Admit(s.Context()); err != nil {
			return err
		}
	}
	return s.ServerStream.SendMsg(message)
}
