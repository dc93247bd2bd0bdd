package rpc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/ingest"
)

const testMethod = "/test.Service/Call"

// serverOf has one method, and reports how each call of it ends.
func serverOf(handler func(grpc.ServerStream) error) (*Server, chan error) {
	ended := make(chan error, 10)
	s := NewServer(func(_ Call, err error) error { ended <- err; return err })
	terms := Terms{Admit: func(context.Context) error { return nil }, MaxBytes: 1 << 20}
	Registrar{s, func(string) Terms { return terms }}.RegisterService(&grpc.ServiceDesc{ServiceName: "test.Service", Streams: []grpc.StreamDesc{{
		StreamName: "Call", ClientStreams: true, ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error { return handler(stream) },
	}}}, nil)
	return s, ended
}

// connect returns a function that begins a call.
func connect(t *testing.T, h http.Handler) func(context.Context) grpc.ClientStream {
	server := httptest.NewUnstartedServer(h)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	conn, err := grpc.NewClient("passthrough:///"+server.Listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return func(ctx context.Context) grpc.ClientStream {
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, testMethod)
		if err != nil {
			t.Fatal(err)
		}
		return stream
	}
}

var halfMiB = wrapperspb.Bytes(make([]byte, 1<<19))

func TestASenderIsHeldBackWhileTheServiceIsBusy(t *testing.T) {
	s, _ := serverOf(func(stream grpc.ServerStream) error { <-stream.Context().Done(); return nil })
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	stream := connect(t, s)(ctx)
	for sent := 0; stream.SendMsg(halfMiB) == nil; sent++ {
		if sent > 16 {
			t.Fatal("8 MiB were taken that nobody had asked for")
		}
	}
}

func TestTheHandlerOutlastsTheServiceOfAClientThatLeft(t *testing.T) {
	var done atomic.Bool
	began, wasDone := make(chan struct{}), make(chan bool)
	s, _ := serverOf(func(stream grpc.ServerStream) error {
		close(began)
		err := stream.RecvMsg(&Raw{})
		time.Sleep(50 * time.Millisecond)
		done.Store(true)
		return err
	})
	ctx, cancel := context.WithCancel(t.Context())
	connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.ServeHTTP(w, r); wasDone <- done.Load() }))(ctx)
	<-began
	if cancel(); !<-wasDone {
		t.Error("the handler returned while the service ran")
	}
}

func TestAStreamOfAnswersEndsOnceItsCallerIsNotAdmitted(t *testing.T) {
	var refusal error
	revoked := errors.New("revoked")
	s, ended := serverOf(func(stream grpc.ServerStream) error {
		refusal = revoked
		return stream.SendMsg(halfMiB)
	})
	m := s.methods[testMethod]
	m.Admit, m.desc.ClientStreams = func(context.Context) error { return refusal }, false
	if err := connect(t, s)(t.Context()).RecvMsg(&wrapperspb.BytesValue{}); err == nil || !errors.Is(<-ended, revoked) {
		t.Errorf("got %v", err)
	}
}

func TestAPanicEndsOnlyItsCall(t *testing.T) {
	s, ended := serverOf(func(grpc.ServerStream) error { panic("a bug") })
	if err := connect(t, s)(t.Context()).RecvMsg(&wrapperspb.BytesValue{}); err == nil || !errors.Is(<-ended, ErrPanic) {
		t.Errorf("got %v", err)
	}
}

func TestAMessageCountsAsAWriteInFlightUntilTheNextIsAskedFor(t *testing.T) {
	received, proceed := make(chan struct{}, 3), make(chan struct{})
	s, _ := serverOf(func(stream grpc.ServerStream) error {
		for stream.RecvMsg(&Raw{}) == nil {
			received <- struct{}{}
			select {
			case <-proceed:
			case <-stream.Context().Done():
			}
		}
		return nil
	})
	// One write may overdraw the intake, which has room for none.
	call := connect(t, ingest.NewIntake(1).Admit(s))
	_ = call(t.Context()).SendMsg(halfMiB)
	<-received
	_ = call(t.Context()).SendMsg(halfMiB)
	select {
	case <-received:
		t.Fatal("two writes were in flight")
	case <-time.After(100 * time.Millisecond):
	}
	proceed <- struct{}{}
	select {
	case <-received:
	case <-time.After(10 * time.Second):
		t.Fatal("an idle stream kept its room")
	}
}

func FuzzFrames(f *testing.F) {
	message, _ := proto.Marshal(&rollcallv1.Rollups{KeyId: "k", Series: []*rollcallv1.RollupSeries{{Rows: []*rollcallv1.RollupRow{{Count: 1}}}}})
	frame := append([]byte{0, 0, 0, 0, byte(len(message))}, message...)
	f.Add(bytes.Repeat(frame, 2))
	f.Add(frame[:len(frame)-1])
	f.Add([]byte{1, 0, 0, 0, 0})
	f.Add([]byte{0, 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, body []byte) {
		r := httptest.NewRequest(http.MethodPost, testMethod, bytes.NewReader(body))
		r.Header.Set("Grpc-Encoding", "gzip")
		stream, rest := wireStream{exchange: &exchange{request: r}, terms: Terms{MaxBytes: 1 << 10}}, body
		for {
			err := receiveInto(&rollcallv1.Rollups{}, stream.read)
			if err != nil {
				if errors.Is(err, io.EOF) != (len(rest) == 0) || len(rest) > 0 && !errors.Is(err, ingest.ErrMalformed) && !errors.Is(err, ingest.ErrTooLarge) {
					t.Fatalf("with %d bytes left: %v", len(rest), err)
				}
				return
			}
			rest = rest[5+(int(rest[3])<<8|int(rest[4])):]
		}
	})
}

func FuzzParseQuery(f *testing.F) {
	f.Add("match[]=a&match[]=b&start=1.5&end=2026-03-24T00:00:00Z&limit=3")
	f.Add("start=1e300&end=-1e300&resolution=")
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		var request rollcallv1.GetRollupsRequest
		if err := ParseQuery(&request, values); err != nil {
			if !strings.HasPrefix(err.Error(), "invalid parameter") {
				t.Fatal(err)
			}
		} else if len(request.GetMatch()) != len(values["match"])+len(values["match[]"]) || request.GetStart() != nil && !request.GetStart().IsValid() {
			t.Fatalf("got %v", &request)
		}
	})
}
