package server

import (
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/rollcall-tsdb/rollcall/api"
)

// A switchHandler passes requests to the handler that was set last.
type switchHandler struct{ current atomic.Pointer[http.Handler] }

func (s *switchHandler) set(h http.Handler) { s.current.Store(&h) }

func (s *switchHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	(*s.current.Load()).ServeHTTP(w, r)
}

// A gate keeps the database open under running handlers: closing a connection
// does not wait for its handler, which may be reading mapped files.
type gate struct{ inside sync.RWMutex }

// enter reports whether the gate is open. If so, the caller must leave.
func (g *gate) enter() bool { return g.inside.TryRLock() }

func (g *gate) leave() { g.inside.RUnlock() }

func (g *gate) admit(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.enter() {
			api.Unavailable(w, "stopping")
			return
		}
		defer g.leave()
		h.ServeHTTP(w, r)
	})
}

// close waits for the handlers inside, and admits no more.
func (g *gate) close() { g.inside.Lock() }
