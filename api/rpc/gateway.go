package rpc

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/metadata"
)

const idempotencyHeader = "Idempotency-Key"

// IdempotencyKey returns a call's header of that name, if it has one.
func IdempotencyKey(ctx context.Context) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, idempotencyHeader), ",")
}

// A Gateway serves REST. Routes are registered on Mux, with clients that call a Server.
type Gateway struct{ Mux *runtime.ServeMux }

// NewGateway returns a Gateway that leaves it to fail to answer a failed request.
func NewGateway(fail func(http.ResponseWriter, *http.Request, error)) *Gateway {
	return &Gateway{Mux: runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, jsonCodec),
		runtime.WithDisablePathLengthFallback(), // by which a form's POST may become another method
		runtime.WithIncomingHeaderMatcher(func(name string) (string, bool) { return name, name == idempotencyHeader }),
		runtime.WithErrorHandler(func(ctx context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
			// The generated code keeps only the text of an error in the body.
			fail(w, r, cmp.Or(exchangeOf(ctx).json.failure(), err))
		}),
	)}
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	e, ctx := begin(w, r)
	defer e.end()
	e.json = &jsonBody{request: r, end: MaxMessageBytes}
	inner := r.WithContext(ctx)
	inner.Body, inner.Header = e.json, r.Header.Clone()
	// The gateway would consume as a form what curl sends by default.
	inner.Header.Del("Content-Type")
	g.Mux.ServeHTTP(w, inner)
}
