package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/dryrun"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
)

// A dry run counts the series that any selector matches, which is a way to read labels.
const dryRunScopes = access.Maintain | access.Read

func (a *API) serveAdmin(s surfaces) {
	rollcallv1.RegisterAdminServiceServer(s.grpc(access.Maintain, scopes{
		rollcallv1.AdminService_Delete_FullMethodName:       access.Admin,
		rollcallv1.AdminService_AcceptDamage_FullMethodName: access.Admin,
		rollcallv1.AdminService_DryRun_FullMethodName:       dryRunScopes,
	}), adminService{API: a})
	connect(s, rollcallv1.RegisterAdminServiceHandlerClient, rollcallv1.NewAdminServiceClient)
	s.rest(access.Maintain, onlyPost, "/v1/admin/compact")
	s.rest(dryRunScopes, onlyPost, "/v1/admin/dry-run")
	s.rest(access.Admin, onlyPost, "/v1/admin/accept-damage")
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
	if err := s.opts.Store.Compact(ctx, r.GetExpire() == "now"); err != nil {
		return nil, ourFault(fmt.Errorf("compact: %w", err))
	}
	return &rollcallv1.CompactResponse{}, nil
}

func (s adminService) DryRun(ctx context.Context, r *rollcallv1.DryRunRequest) (*rollcallv1.DryRunResponse, error) {
	trial, err := dryrun.New(r, time.Now())
	if err != nil {
		return nil, fmt.Errorf("%w request: %w", errInvalid, err)
	}
	// Each run holds a list of all series.
	select {
	case s.dryRuns <- struct{}{}:
		defer func() { <-s.dryRuns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if err := s.opts.Store.Inventory(ctx, trial.Add); err != nil {
		return nil, err
	}
	return trial.Report(s.opts.DB.SketchKey()), nil
}

func (s adminService) AcceptDamage(ctx context.Context, r *rollcallv1.AcceptDamageRequest) (*rollcallv1.AcceptDamageResponse, error) {
	layouts, err := s.opts.Store.Layouts(ctx)
	if err != nil {
		return nil, err
	}
	// Shards number their files alike, so a default might name another's damage.
	if shards := uint32(len(layouts)); r.Shard == nil && shards > 1 || r.GetShard() >= shards {
		return nil, invalidParameter("shard", errors.New("give the one that /v1/partitions lists with the damage, if any"))
	}
	found, err := s.opts.Store.AcceptDamage(ctx, int(r.GetShard()), r.GetId())
	if err == nil && !found {
		err = invalidParameter("id", fmt.Errorf("/v1/partitions lists no damage with the ID %d", r.GetId()))
	}
	return &rollcallv1.AcceptDamageResponse{}, err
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
