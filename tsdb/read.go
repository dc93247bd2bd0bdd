package tsdb

import (
	"context"
	"errors"

	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// IgnoreLabel has the matchers on a label ignored; "" names none.
func (db *DB) IgnoreLabel(name string) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.ignoredLabel = name
}

// Snapshot returns everything that has been committed. The caller must close it.
func (db *DB) Snapshot() (*view.Snapshot, error) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	if db.closed {
		return nil, unavailable(errClosed)
	}
	heads := make([]view.Head, 0, len(db.frozen)+1)
	for _, l := range db.frozen {
		heads = append(heads, view.Head{Head: l.head, Layer: l.id})
	}
	blocks, gaps := db.served()
	snapshot := view.NewSnapshot(blocks, append(heads, view.Head{Head: db.active.head, Layer: db.active.id}))
	snapshot.Tombstones, snapshot.Gaps, snapshot.Ignored = db.manifest.Tombstones, gaps, db.ignoredLabel
	snapshot.Memory = db.NewClaim()
	return snapshot, nil
}

// read runs a function on a snapshot, and on another if it finds damage.
func read[T any](db *DB, do func(*view.Snapshot) (T, error)) (result T, err error) {
	err = db.Retry(func() error {
		return db.readOnce(func(s *view.Snapshot) (err error) {
			result, err = do(s)
			return err
		})
	})
	return result, err
}

func (db *DB) readOnce(do func(*view.Snapshot) error) (err error) {
	snapshot, err := db.Snapshot()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, snapshot.Close()) }()
	return do(snapshot)
}

// Querier returns the raw samples from mint to maxt, as Prometheus's storage would.
func (db *DB) Querier(mint, maxt int64) (storage.Querier, error) {
	snapshot, err := db.Snapshot()
	if err != nil {
		return nil, err
	}
	return snapshot.Querier(mint, maxt), nil
}

// RemoteQuerier is Querier for another store, which takes what it gets for what was written.
func (db *DB) RemoteQuerier(_ context.Context, mint, maxt int64) (storage.Querier, error) {
	snapshot, err := db.Snapshot()
	if err != nil {
		return nil, err
	}
	return view.RemoteQuerier{Querier: snapshot.Querier(mint, maxt)}, nil
}

// Inventory passes what the index knows of every series.
func (db *DB) Inventory(ctx context.Context, do func(view.Entry) error) error {
	return db.readOnce(func(s *view.Snapshot) error { return s.Inventory(ctx, do) })
}

// Export passes the survey of a query, and then its pieces as [view.Export.Each] does,
// each with the number of the survey's steps that are done.
func (db *DB) Export(ctx context.Context, q view.ExportQuery, begin func(view.Survey) error, do func(p *view.Piece, done int64) error) error {
	var snapshot *view.Snapshot
	var export *view.Export
	if err := db.Retry(func() (err error) {
		if snapshot, err = db.Snapshot(); err != nil {
			return err
		}
		if export, err = snapshot.Export(q); err != nil {
			return errors.Join(err, snapshot.Close())
		}
		return nil
	}); err != nil {
		return err
	}
	defer snapshot.Close()
	if err := begin(export.Survey()); err != nil {
		return err
	}
	return export.Each(ctx, func(p *view.Piece) error { return do(p, export.Done) })
}

// Exemplars returns the exemplars from mint to maxt of the series that match any selector.
func (db *DB) Exemplars(ctx context.Context, mint, maxt int64, selectors ...[]*labels.Matcher) ([]exemplar.QueryResult, annotations.Annotations, error) {
	var warnings annotations.Annotations
	results, err := read(db, func(s *view.Snapshot) ([]exemplar.QueryResult, error) {
		s.WarnOfGaps(&warnings, downsample.Closed(mint, maxt))
		return s.Exemplars(ctx, downsample.Closed(mint, maxt), selectors...)
	})
	return results, warnings, err
}

// Rollups passes each matching series with its rows from mint to maxt. Their width
// is an hour, a day, or 0 for the fine rows of events. A plain series has no fold.
// It fails if data has been lost there.
func (db *DB) Rollups(ctx context.Context, mint, maxt, width int64, matchers []*labels.Matcher, do func(labels.Labels, *downsample.Fold, []Row) error) error {
	return db.readOnce(func(s *view.Snapshot) error {
		return s.Rollups(ctx, downsample.Closed(mint, maxt), width, matchers, do)
	})
}

// Cardinality ranks the series that have samples in the two hours up to the newest
// one, or up to now if that is earlier.
func (db *DB) Cardinality(limit int) (Cardinality, error) {
	return read(db, func(s *view.Snapshot) (Cardinality, error) {
		return s.Cardinality(view.CensusSpan(s.Span(), db.now()), limit)
	})
}
