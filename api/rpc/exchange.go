package rpc

import (
	"context"
	"net/http"
	"sync"
	"time"
)

// An exchange is the HTTP request that a call came in. The libraries run a call on
// goroutines of their own, and do not wait for them; the exchange does.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	opts    *Options
	cancel  context.CancelFunc
	inside  sync.RWMutex // held by those goroutines
	json    *jsonBody    // nil for gRPC
}

type exchangeKey struct{}

// begin returns the exchange of a request, and a context that leads to it. The caller must end it.
func (s *Server) begin(w http.ResponseWriter, r *http.Request) (*exchange, context.Context) {
	e := &exchange{ResponseWriter: w, request: r, opts: &s.opts}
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

func (e *exchange) control() *http.ResponseController {
	return http.NewResponseController(e.ResponseWriter)
}

func (e *exchange) Write(p []byte) (int, error) {
	// A writer with no deadlines, as in tests, cannot stall either.
	_ = e.control().SetWriteDeadline(time.Now().Add(e.opts.SendTimeout))
	return e.ResponseWriter.Write(p)
}

// Flush ends the deadline that Write set, which under HTTP/2 would cut off a quiet stream.
func (e *exchange) Flush() {
	_ = e.control().Flush() // fails only if the client has left
	_ = e.control().SetWriteDeadline(time.Time{})
}
