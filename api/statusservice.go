package api

import (
	"context"

	"github.com/prometheus/prometheus/promql/parser"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/dryrun"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
)

func (a *API) serveStatus(s surfaces) {
	rollcallv1.RegisterStatusServiceServer(s.grpc(access.Read, nil), statusService{API: a})
	connect(s, rollcallv1.RegisterStatusServiceHandlerClient, rollcallv1.NewStatusServiceClient)
	s.rest(access.Read, onlyGet, "/v1/status")
}

type statusService struct {
	rollcallv1.UnimplementedStatusServiceServer
	*API
}

func (s statusService) GetStatus(context.Context, *rollcallv1.GetStatusRequest) (*rollcallv1.GetStatusResponse, error) {
	status := &rollcallv1.GetStatusResponse{Version: s.opts.Build.Version, Demo: s.opts.Demo, Cluster: s.opts.Store.Cluster()}
	for _, rule := range s.opts.Ingester.Rules() {
		status.Rules = append(status.Rules, describeRule(rule))
	}
	for _, r := range s.opts.Ingester.RecentRefusals() {
		status.Refusals = append(status.Refusals, &rollcallv1.Refusal{
			Time: timestamppb.New(r.Time), Protocol: r.Protocol, Writes: int64(r.Writes), Samples: int64(r.Samples), Reasons: r.Reasons,
		})
	}
	return status, nil
}

func describeRule(r downsample.Rule) *rollcallv1.ActiveRule {
	rule := &rollcallv1.ActiveRule{
		Match: dryrun.Selector(r.Match).String(), Kind: string(r.Kind), Unique: r.Unique, Drop: r.Drop, Keep: rollcallv1.NameList(r.Keep),
		Exact: r.Exact, Id: r.ID, Version: r.Version,
	}
	if _, err := parser.NewParser(parser.Options{}).ParseMetricSelector(rule.Match); err != nil {
		rule.Match = dryrun.Selector(r.Match).Braced()
	}
	if r.Kind != downsample.KindLatest {
		rule.Granularity = durationpb.New(r.Granularity)
	}
	return rule
}
