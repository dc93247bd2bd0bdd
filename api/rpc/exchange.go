package rpc

import (
	"context"
	"net/http"
	"sync"
)

// An exchange is the HTTP request that a call came in. The libraries run a call on
// goroutines of their own, and do not wait for them; the exchange does.
type exchange struct {
	writer  http.ResponseWriter
	request *http.Request
	cancel  context.CancelFunc
	inside  sync.RWMutex // held by those goroutines
	json    *jsonBody    // nil for gRPC
}

type exchangeKey struct{}

// begin returns the exchange of a request, and a context that leads to it. The caller must end it.
func begin(w http.ResponseWriter, r *http.Request) (*exchange, context.Context) {
	e := &exchange{writer: w, request: r}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), exchangeKey{}, e))
	e.cancel = cancel
	return e, ctx
}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// enter reports whether the exchange is still going on. If so, the caller must leave.
func (e *exchange) enter() bool { return e.inside.TryRLock() }

func (e *exchange) leave() { e.inside.RUnlock() }

func (e *exchange) end() {
	e.cancel()
	e.inside.Lock()
}
