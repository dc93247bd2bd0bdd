package api

import (
	"fmt"
	"net/http"
	"net/http/pprof"

	"github.com/rollcall-tsdb/rollcall/api/access"
)

// compact seals and compacts. That loses nothing, so on loopback it needs no
// token, unless it is also to expire data ahead of time.
func (a *API) compact(policy access.Policy) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		expire := r.URL.Query().Get("expire")
		if (expire != "" || !policy.Loopback) && !policy.RequireAdmin(w, r) {
			return
		}
		if expire != "" && expire != "now" {
			a.fail(w, r, invalidParameter("expire", fmt.Errorf(`got %q, want "now"`, expire)))
			return
		}
		if err := a.opts.DB.Compact(r.Context(), expire == "now"); err != nil {
			a.fail(w, r, fmt.Errorf("%w: compact: %w", errInternal, err))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, "{}")
	}
}

// profiles serves Go's profiles to the admin.
func profiles(policy access.Policy) http.HandlerFunc {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/cmdline", pprof.Cmdline)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return func(w http.ResponseWriter, r *http.Request) {
		if policy.RequireAdmin(w, r) {
			mux.ServeHTTP(w, r)
		}
	}
}
