package api

import (
	"context"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/api/rpc"
)

// surfaces are where the API is offered. Each takes the scope that a caller needs.
//
// A service has a .proto file, and its REST routes are in proto/http.yaml. It is offered so:
//
//	rollcallv1.RegisterQueryServiceServer(s.grpc(access.Read, nil), service)
//	connect(s, rollcallv1.RegisterQueryServiceHandlerClient, rollcallv1.NewQueryServiceClient)
//	s.rest(access.Read, getOrPost, "/v1/query")
type surfaces struct {
	api     *API
	mux     *http.ServeMux
	methods map[string][]string // of each path
	server  *rpc.Server
	gateway *rpc.Gateway
}

func (a *API) newSurfaces() surfaces {
	server := rpc.NewServer(a.finish)
	return surfaces{a, http.NewServeMux(), map[string][]string{}, server, rpc.NewGateway(a.fail)}
}

func (s surfaces) handler() http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if rpc.IsGRPC(r) {
			s.server.ServeHTTP(w, r)
		} else {
			s.mux.ServeHTTP(w, r)
		}
	}
}

// finish times a call of a service, and gives its error a status.
func (a *API) finish(call rpc.Call, err error) error {
	code := codes.OK
	if err != nil {
		explained := a.explain(call.Method, err)
		code, err = explained.kind.code, explained
	}
	if !call.REST { // which its route times
		a.calls.WithLabelValues(call.Method, code.String()).Observe(call.Elapsed.Seconds())
	}
	return err
}

// readOrWrite is for what describes the server, which senders need as much as readers.
const readOrWrite access.Scope = 0

func require(ctx context.Context, scope access.Scope) error {
	if scope != readOrWrite {
		return access.Require(ctx, scope)
	}
	if access.Require(ctx, access.Write) == nil {
		return nil
	}
	return access.Require(ctx, access.Read)
}

// route serves and times a path, and answers OPTIONS for it.
func (s surfaces) route(scope access.Scope, methods []string, path string, h http.Handler) {
	if s.methods[path] == nil {
		s.mux.Handle("OPTIONS "+path, s.guard(readOrWrite, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["Allow"] = s.methods[path]
			w.WriteHeader(http.StatusNoContent)
		})))
	}
	s.methods[path] = append(s.methods[path], methods...)
	timed := promhttp.InstrumentHandlerDuration(s.api.durations.MustCurryWith(prometheus.Labels{"handler": path}), s.guard(scope, h))
	for _, method := range methods {
		s.mux.Handle(method+" "+path, timed)
	}
}

func (s surfaces) guard(scope access.Scope, h http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := require(r.Context(), scope); err != nil {
			s.api.fail(w, r, err)
			return
		}
		h.ServeHTTP(w, r)
	}
}

// rest passes a path to the gateway.
func (s surfaces) rest(scope access.Scope, methods []string, path string) {
	s.route(scope, methods, path, s.gateway)
}

// scopes holds the methods, by their full names, that need another scope than the rest of their service.
type scopes map[string]access.Scope

// grpc takes a service.
func (s surfaces) grpc(usual access.Scope, others scopes) rpc.Registrar {
	return rpc.Registrar{Server: s.server, TermsOf: func(method string) rpc.Terms {
		scope, ok := others[method]
		if !ok {
			scope = usual
		}
		admit := func(ctx context.Context) error { return require(ctx, scope) }
		return rpc.Terms{Admit: admit, MaxBytes: rpc.MaxMessageBytes}
	}}
}

// connect teaches the gateway a service, given two of its generated functions.
func connect[Client any](s surfaces, register func(context.Context, *runtime.ServeMux, Client) error, newClient func(grpc.ClientConnInterface) Client) {
	_ = register(context.Background(), s.gateway.Mux, newClient(s.server)) // always nil
}

// serveDiscovery offers what tells of the services that are registered so far.
func (s surfaces) serveDiscovery() {
	states := health.NewServer()
	for service := range s.server.GetServiceInfo() {
		states.SetServingStatus(service, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	// It is a probe, so anyone may ask, in a few bytes.
	open := rpc.Terms{Admit: func(context.Context) error { return nil }, MaxBytes: 1 << 10}
	grpc_health_v1.RegisterHealthServer(rpc.Registrar{Server: s.server, TermsOf: func(string) rpc.Terms { return open }}, states)
	reflection.Register(s.grpc(readOrWrite, nil))
	s.route(readOrWrite, onlyGet, "/v1/openapi.json", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(rollcallv1.OpenAPI) // fails only if the client has left
	}))
}
