package api

import (
	"context"

	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/metadata"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/api/pieces"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/api/rollups"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A Store is the data of one node or of a whole cluster, for all but PromQL and writes.
// Its methods mean what those of [tsdb.DB] do. They answer for all of the data, or fail.
type Store interface {
	Retry(read func() error) error
	Querier(ctx context.Context, mint, maxt int64) (storage.Querier, error)
	// RemoteQuerier selects as a [view.RemoteQuerier] does.
	RemoteQuerier(ctx context.Context, mint, maxt int64) (storage.Querier, error)
	Exemplars(ctx context.Context, mint, maxt int64, selectors ...[]*labels.Matcher) ([]exemplar.QueryResult, annotations.Annotations, error)
	Metadata(ctx context.Context) (map[string][]metadata.Metadata, error)
	Cardinality(ctx context.Context, limit int) (tsdb.Cardinality, error)
	Inventory(ctx context.Context, do func(view.Entry) error) error
	rollups.Source
	Export(ctx context.Context, q view.ExportQuery, begin func(view.Survey) error, do func(p *rollcallv1.ExportPiece, done int64) error) error

	// Cluster is nil for one node.
	Cluster() *rollcallv1.Cluster
	// Layouts has one layout for each shard.
	Layouts(ctx context.Context) ([]tsdb.Layout, error)
	AwaitSealed(ctx context.Context, t int64) error
	Imports(ctx context.Context) ([]tsdb.Receipt, error)

	Delete(ctx context.Context, d tsdb.Deletion) (tsdb.Deleted, error)
	Purge(ctx context.Context) error
	Compact(ctx context.Context, expireNow bool) error
	// AcceptDamage takes a shard's place among the layouts.
	AcceptDamage(ctx context.Context, shard int, id uint64) (found bool, err error)
	Backup(ctx context.Context, held map[string]int64) (*tsdb.Backup, error)
}

// oneNode is the Store of a server that is in no cluster.
type oneNode struct{ *tsdb.DB }

func (n oneNode) Querier(_ context.Context, mint, maxt int64) (storage.Querier, error) {
	return n.DB.Querier(mint, maxt)
}

func (n oneNode) Metadata(context.Context) (map[string][]metadata.Metadata, error) {
	return n.DB.Metadata(), nil
}

func (n oneNode) Cardinality(_ context.Context, limit int) (tsdb.Cardinality, error) {
	return n.DB.Cardinality(limit)
}

func (n oneNode) Export(ctx context.Context, q view.ExportQuery, begin func(view.Survey) error, do func(*rollcallv1.ExportPiece, int64) error) error {
	return n.DB.Export(ctx, q, begin, func(p *view.Piece, done int64) error { return do(pieces.Encode(p), done) })
}

func (oneNode) Cluster() *rollcallv1.Cluster { return nil }

func (n oneNode) Layouts(context.Context) ([]tsdb.Layout, error) {
	return []tsdb.Layout{n.Layout()}, nil
}

func (n oneNode) Imports(context.Context) ([]tsdb.Receipt, error) { return n.DB.Imports(), nil }

func (n oneNode) AcceptDamage(ctx context.Context, _ int, id uint64) (bool, error) {
	return n.DB.AcceptDamage(ctx, id)
}
