package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/dryrun"
	"github.com/rollcall-tsdb/rollcall/api/pbjson"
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

// dryRun tells what some rules and retentions would do. That changes nothing, so
// on loopback it needs no token.
func (a *API) dryRun(policy access.Policy) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !policy.Loopback && !policy.RequireAdmin(w, r) {
			return
		}
		report, err := a.tryRequest(w, r)
		if err != nil {
			a.fail(w, r, err)
			return
		}
		writeJSON(w, report)
	}
}

func (a *API) tryRequest(w http.ResponseWriter, r *http.Request) (*dryrun.Report, error) {
	var request dryrun.Request
	err := pbjson.Decode(http.MaxBytesReader(w, r.Body, maxFormBytes), &request)
	if err != nil {
		return nil, fmt.Errorf("%w request: %w", errInvalid, err)
	}
	// Each run holds a list of all series.
	select {
	case a.dryRuns <- struct{}{}:
		defer func() { <-a.dryRuns }()
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	return dryrun.Run(r.Context(), a.opts.DB, request, time.Now())
}

// writeJSON sends the short answer of a route under /v1.
func writeJSON(w http.ResponseWriter, answer any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // fails only if the client has left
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
