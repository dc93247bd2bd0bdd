package api

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serveGuarded serves all routes as a listener off loopback does, with the tokens "read" and "write".
func serveGuarded(t *testing.T) (surfaces, *httptest.Server) {
	db := must(tsdb.Open(vfs.NewMem(), tsdb.Options{Manual: true}))
	t.Cleanup(func() { db.Close() })
	s := New(Options{DB: db, Ingester: ingest.New(db, ingest.Options{}), Registry: prometheus.NewRegistry(), Logger: slog.New(slog.DiscardHandler)}).mainSurfaces()
	var keyring access.Keyring
	keyring.Set("admin", []access.Token{{Secret: "read", Scopes: access.Read}, {Secret: "write", Scopes: access.Write}})
	server := httptest.NewUnstartedServer(access.Policy{Keyring: &keyring}.Guard(s.handler()))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return s, server
}

func statusOf(t *testing.T, server *httptest.Server, method, path, token string) int {
	r := must(http.NewRequestWithContext(t.Context(), method, server.URL+path, nil))
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := server.Client().Do(r)
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	return reply.StatusCode
}

func TestNoRouteAnswersWithoutAToken(t *testing.T) {
	s, server := serveGuarded(t)
	if len(s.methods) < 30 {
		t.Fatalf("only %d paths are listed", len(s.methods))
	}
	for pattern, methods := range s.methods {
		path := strings.TrimSuffix(pattern, "{$}")
		for _, method := range append(methods, http.MethodOptions) {
			if got := statusOf(t, server, method, path, ""); got != http.StatusUnauthorized {
				t.Errorf("%s %s answers %d", method, path, got)
			}
			isAdmin := method != http.MethodOptions && (strings.Contains(path, "/admin/") || strings.HasPrefix(path, "/debug/"))
			for _, token := range []string{"read", "write"} {
				if isAdmin && statusOf(t, server, method, path, token) != http.StatusForbidden {
					t.Errorf("%s %s is open to the scope %s", method, path, token)
				}
			}
		}
	}
	for _, probe := range []string{"/-/healthy", "/-/ready"} {
		if got := statusOf(t, server, http.MethodGet, probe, ""); got != http.StatusOK {
			t.Errorf("%s answers %d", probe, got)
		}
	}
}

func TestNoMethodAnswersWithoutItsScope(t *testing.T) {
	s, server := serveGuarded(t)
	conn := must(grpc.NewClient("passthrough:///"+server.Listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	// call sends no message, so that nothing is done even if it is let in.
	call := func(method, token string) codes.Code {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token)
		stream := must(conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method))
		_ = stream.CloseSend()
		return status.Code(stream.RecvMsg(&emptypb.Empty{}))
	}
	// The tokens that each service lets in, or a method that differs. The rest are the admin's.
	admitted := map[string]string{
		"Health": "none read write", "ServerReflection": "read write",
		"QueryService": "read", "RollupService": "read", "PartitionService": "read", "ExportService": "read", "StatusService": "read",
		"WriteService": "write", "MergeRollups": "write", "ImportService": "write", "ListImports": "read write",
	}
	for service, info := range s.server.GetServiceInfo() {
		for _, method := range info.Methods {
			want, ok := admitted[method.Name]
			if !ok {
				want = admitted[string(protoreflect.FullName(service).Name())]
			}
			for token, refusal := range map[string]codes.Code{"none": codes.Unauthenticated, "read": codes.PermissionDenied, "write": codes.PermissionDenied} {
				if got := call(fmt.Sprintf("/%s/%s", service, method.Name), token); (got == refusal) == strings.Contains(want, token) {
					t.Errorf("%s/%s with the token %q: %v", service, method.Name, token, got)
				}
			}
		}
	}
}

func TestAllThatIsDefinedIsServed(t *testing.T) {
	s, server := serveGuarded(t)
	protoregistry.GlobalFiles.RangeFilesByPackage("rollcall.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			if got := s.server.GetServiceInfo()[string(service.FullName())].Methods; len(got) != service.Methods().Len() {
				t.Errorf("%s is served with the methods %v", service.FullName(), got)
			}
		}
		return true
	})
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal(rollcallv1.OpenAPI, &document); err != nil || len(document.Paths) == 0 {
		t.Fatalf("the OpenAPI document has no paths: %v", err)
	}
	for path, operations := range document.Paths {
		for method := range operations {
			method = strings.ToUpper(method)
			if got := statusOf(t, server, method, path, "admin"); !slices.Contains(s.methods[path], method) || got != http.StatusOK && got != http.StatusBadRequest {
				t.Errorf("%s %s is in the OpenAPI document, and answers %d", method, path, got)
			}
		}
	}
	if got := statusOf(t, server, http.MethodGet, "/v1/openapi.json", "write"); got != http.StatusOK {
		t.Errorf("the OpenAPI document answers %d", got)
	}
}
