package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// maxSealWait is long enough to ask for an hour as it begins.
const maxSealWait = 2 * time.Hour

type partitionService struct {
	rollcallv1.UnimplementedPartitionServiceServer
	store Store
}

func (a *API) servePartitions(s surfaces) {
	rollcallv1.RegisterPartitionServiceServer(s.grpc(access.Read, nil), partitionService{store: a.opts.Store})
	connect(s, rollcallv1.RegisterPartitionServiceHandlerClient, rollcallv1.NewPartitionServiceClient)
	s.rest(access.Read, onlyGet, "/v1/partitions")
}

func (s partitionService) ListPartitions(ctx context.Context, r *rollcallv1.ListPartitionsRequest) (*rollcallv1.ListPartitionsResponse, error) {
	if r.GetWaitUntilSealed() != nil {
		if err := s.wait(ctx, r); err != nil {
			return nil, err
		}
	}
	layouts, err := s.store.Layouts(ctx)
	if err != nil {
		return nil, err
	}
	return describeLayouts(layouts), nil
}

// describeLayouts tells of the shards as of one store.
func describeLayouts(layouts []tsdb.Layout) *rollcallv1.ListPartitionsResponse {
	reply := &rollcallv1.ListPartitionsResponse{Head: new(rollcallv1.Head)}
	partitions := map[int64]*rollcallv1.Partition{}
	unsealed, sealedThrough := downsample.Span{}, int64(downsample.Forever)
	for i, layout := range layouts {
		var shard *uint32
		if len(layouts) > 1 {
			shard = new(uint32(i))
		}
		reply.Head.Series += uint32(layout.Head.Series)
		reply.Head.Bytes += uint64(layout.Head.Bytes)
		unsealed, sealedThrough = unsealed.Hull(layout.Head.Span), min(sealedThrough, layout.SealedThrough)
		for _, p := range layout.Partitions {
			if partitions[p.Period.Lo] == nil {
				partitions[p.Period.Lo] = &rollcallv1.Partition{Start: rollcallv1.Timestamp(p.Period.Lo), End: rollcallv1.Timestamp(p.Period.Hi)}
			}
			addBlocks(partitions[p.Period.Lo], p, shard)
		}
		for _, d := range layout.SetAside {
			damage := &rollcallv1.Damage{Id: d.ID, Cause: d.Cause, Shard: shard}
			damage.FirstLost, damage.LastLost = firstAndLast(d.Lost)
			reply.SetAside = append(reply.SetAside, damage)
		}
	}
	reply.Head.First, reply.Head.Last = firstAndLast(unsealed)
	reply.SealedThrough = rollcallv1.Timestamp(sealedThrough)
	for _, start := range slices.Sorted(maps.Keys(partitions)) {
		reply.Partitions = append(reply.Partitions, partitions[start])
	}
	return reply
}

func (s partitionService) wait(ctx context.Context, r *rollcallv1.ListPartitionsRequest) error {
	var p params
	hour := downsample.Ceil(p.timestamp("wait_until_sealed", r.GetWaitUntilSealed(), 0), downsample.Hour)
	patience := cmp.Or(r.GetTimeout().AsDuration(), maxSealWait)
	if patience < 0 || patience > maxSealWait {
		p.reject("timeout", fmt.Errorf("it must be positive, and at most %v", maxSealWait))
	}
	if time.Until(time.UnixMilli(hour)) > maxSealWait {
		p.reject("wait_until_sealed", fmt.Errorf("that hour ends in more than %v, which is the longest wait", maxSealWait))
	}
	if p.err != nil {
		return p.err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := s.store.AwaitSealed(ctx, hour)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the hour through %s is not sealed yet: %w", downsample.FormatSecond(hour), err)
	}
	return err
}

func addBlocks(message *rollcallv1.Partition, p tsdb.Partition, shard *uint32) {
	expired := int64(downsample.Never)
	if message.RawExpiredThrough != nil {
		expired = message.RawExpiredThrough.AsTime().UnixMilli()
	}
	for _, meta := range p.Blocks {
		b := &rollcallv1.Block{
			Id: meta.ID, Series: uint32(meta.Series), Samples: uint64(meta.FineRows),
			RawBytes: uint64(meta.RawBytes), RollupBytes: uint64(meta.RollupBytes), Compacted: meta.Compacted, Shard: shard,
		}
		b.First, b.Last = firstAndLast(meta.Span)
		message.Blocks = append(message.Blocks, b)
		message.Samples += b.Samples
		message.RawBytes += b.RawBytes
		message.RollupBytes += b.RollupBytes
		expired = max(expired, meta.RolledThrough)
	}
	if expired > downsample.Never {
		message.RawExpiredThrough = rollcallv1.Timestamp(min(expired, p.Period.Hi))
	}
}

func firstAndLast(span downsample.Span) (first, last *timestamppb.Timestamp) {
	if span.Empty() {
		return nil, nil
	}
	return rollcallv1.Timestamp(span.Lo + 1), rollcallv1.Timestamp(span.Hi)
}
