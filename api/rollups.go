package api

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"net/http"

	"google.golang.org/grpc"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/promjson"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/api/rollups"
	"github.com/rollcall-tsdb/rollcall/api/rpc"
	"github.com/rollcall-tsdb/rollcall/ingest"
)

// gRPC clients take messages of 4 MiB by default, and rows take many times their bytes in memory.
const (
	maxRollupBytes      = 4 << 20
	streamedRollupBytes = 1 << 20
)

type rollupService struct {
	rollcallv1.UnimplementedRollupServiceServer
	*API
}

func (a *API) serveRollups(s surfaces) {
	service := rollupService{API: a}
	rollcallv1.RegisterRollupServiceServer(s.grpc(access.Read, scopes{rollcallv1.RollupService_MergeRollups_FullMethodName: access.Write}), service)
	connect(s, rollcallv1.RegisterRollupServiceHandlerClient, rollcallv1.NewRollupServiceClient)
	s.route(access.Read, onlyGet, "/v1/rollups", a.enveloped(service.getAsJSON))
	s.rest(access.Read, onlyGet, "/v1/rollups/stream")
	s.rest(access.Write, onlyPost, "/v1/rollups")
}

func (s rollupService) parse(r *rollcallv1.GetRollupsRequest) (rollups.Query, error) {
	var p params
	q := rollups.Query{Selectors: s.parseSelectors(&p, r.GetMatch()), Limit: int(r.GetLimit())}
	q.Start, q.End = p.period(r.GetStart(), r.GetEnd())
	var err error
	if q.Resolution, err = rollups.ParseResolution(cmp.Or(r.GetResolution(), "hour")); err != nil {
		p.reject("resolution", err)
	}
	return q, p.err
}

func (s rollupService) GetRollups(ctx context.Context, r *rollcallv1.GetRollupsRequest) (*rollcallv1.Rollups, error) {
	q, err := s.parse(r)
	if err != nil {
		return nil, err
	}
	return rollups.Gather(ctx, s.opts.Store, s.opts.DB.SketchKey(), q, maxRollupBytes, func(*rollcallv1.Rollups) error {
		return classified{answerTooLarge, fmt.Sprintf("the rows are over %d MiB; ask for fewer, or call StreamRollups", maxRollupBytes>>20)}
	})
}

func (s rollupService) StreamRollups(r *rollcallv1.GetRollupsRequest, stream grpc.ServerStreamingServer[rollcallv1.Rollups]) error {
	q, err := s.parse(r)
	if err != nil {
		return err
	}
	last, err := rollups.Gather(stream.Context(), s.opts.Store, s.opts.DB.SketchKey(), q, streamedRollupBytes, stream.Send)
	if err != nil {
		return err
	}
	return stream.Send(last)
}

// getAsJSON is GetRollups over REST, where the gateway would hold the whole answer in memory.
func (s rollupService) getAsJSON(c *call) error {
	var r rollcallv1.GetRollupsRequest
	if err := rpc.ParseQuery(&r, c.form); err != nil {
		return classified{badData, err.Error()}
	}
	q, err := s.parse(&r)
	if err != nil {
		return err
	}
	body := newBody(c.w, c.r)
	defer body.close()
	out := bufio.NewWriterSize(body, promjson.BufferSize)
	err = rollups.WriteJSON(c.r.Context(), out, s.opts.Store, s.opts.DB.SketchKey(), q)
	switch {
	case err == nil:
		_ = out.Flush() // fails only if the client has left
	case body.stream != nil:
		// It is too late for a status. A broken connection tells that the answer is incomplete.
		s.logInternal(c.r, err)
		panic(http.ErrAbortHandler)
	}
	return err
}

// MergeRollups stores nothing of a document with a mistake, so that it can be
// mended and sent again without counting a part twice.
func (s rollupService) MergeRollups(ctx context.Context, r *rollcallv1.MergeRollupsRequest) (*rollcallv1.MergeRollupsResponse, error) {
	writer := s.opts.Ingester.NewWriter(ingest.OwnEvents)
	if key := cmp.Or(r.GetIdempotencyKey(), rpc.IdempotencyKey(ctx)); key != "" {
		writer.Once([]byte(rollcallv1.RollupService_MergeRollups_FullMethodName), []byte(key))
	}
	var result ingest.Result
	err := rollups.Read(r.GetRollups(), s.opts.DB.SketchKey(), writer.AddRow)
	if err != nil {
		err = fmt.Errorf("%w: %w; nothing was merged", ingest.ErrMalformed, err)
	} else {
		result, err = writer.Commit()
	}
	if err != nil {
		writer.Fail(http.Header{}, err)
		return nil, err
	}
	if result.Refused > 0 && !r.GetPartial() {
		return nil, classified{badData, result.Refusals()}
	}
	return &rollcallv1.MergeRollupsResponse{
		Merged: uint32(result.Samples - result.Duplicates), Duplicates: uint32(result.Duplicates), Refused: uint32(result.Refused),
	}, nil
}
