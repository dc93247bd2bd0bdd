package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/dryrun"
	"github.com/rollcall-tsdb/rollcall/api/pbjson"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
)

func (a *API) serveAdmin(s surfaces) {
	rollcallv1.RegisterAdminServiceServer(s.grpc(access.Maintain, scopes{rollcallv1.AdminService_Delete_FullMethodName: access.Admin}), adminService{API: a})
	connect(s, rollcallv1.RegisterAdminServiceHandlerClient, rollcallv1.NewAdminServiceClient)
	s.rest(access.Maintain, onlyPost, "/v1/admin/compact")
	s.route(access.Maintain, onlyPost, "/v1/admin/dry-run", http.HandlerFunc(a.dryRun))
}

type adminService struct {
	rollcallv1.UnimplementedAdminServiceServer
	*API
}

func (s adminService) Compact(ctx context.Context, r *rollcallv1.CompactRequest) (*rollcallv1.CompactResponse, error) {
	if r.GetExpire() != "" {
		// Compacting loses nothing, but this expires data ahead of time.
		if err := access.Require(ctx, access.Admin); err != nil {
			return nil, err
		}
		if r.GetExpire() != "now" {
			return nil, invalidParameter("expire", fmt.Errorf(`got %.64q, want "now"`, r.GetExpire()))
		}
	}
	if err := s.opts.DB.Compact(ctx, r.GetExpire() == "now"); err != nil {
		return nil, fmt.Errorf("%w: compact: %w", errInternal, err)
	}
	return &rollcallv1.CompactResponse{}, nil
}

func (a *API) dryRun(w http.ResponseWriter, r *http.Request) {
	report, err := a.tryRequest(w, r)
	if err != nil {
		a.fail(w, r, err)
		return
	}
	writeJSON(w, report)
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

// profiles serves Go's profiles.
func profiles() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/cmdline", pprof.Cmdline)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}
