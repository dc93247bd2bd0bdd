package promql

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/promqltest"
	"github.com/prometheus/prometheus/storage"
)

// scriptStore lets Prometheus's scripts load a store. They call no other method.
type scriptStore struct {
	storage.Storage
	store *store
	// engine has the features on that the scripts assume, and shipped has not.
	engine  *Engine
	shipped interface {
		Query(context.Context, Request) (*Result, error)
	}
	afterLoad func(*store)
}

func (s *scriptStore) Close() error                                  { return s.store.Close() }
func (s *scriptStore) AppenderV2(context.Context) storage.AppenderV2 { return s }

func (s *scriptStore) Append(_ storage.SeriesRef, ls labels.Labels, start, t int64, v float64, h *histogram.Histogram, fh *histogram.FloatHistogram, _ storage.AppendV2Options) (storage.SeriesRef, error) {
	return 0, s.store.add(ls, start, t, v, h, fh)
}

func (s *scriptStore) Commit() error {
	s.store.commit()
	s.afterLoad(s.store)
	return nil
}

func (s *scriptStore) Rollback() error {
	for _, d := range s.store.all() {
		d.batch.Reset()
	}
	return nil
}

// checkAsShipped holds the planner, in the mode that users get, to what the engine alone makes of the same store.
func (s *scriptStore) checkAsShipped(ctx context.Context, r Request) {
	query, err := prepare(ctx, NewEngine(s.store.DB, Options{}).allow(math.MaxInt64, nil).engine(), r, s.store.DB)
	if err != nil {
		return
	}
	want := query.Exec(ctx)
	got, err := s.shipped.Query(ctx, r)
	if (err == nil) != (want.Err == nil) {
		s.store.Errorf("%+v: got error %v, want %v", r, err, want.Err)
	} else if err == nil {
		if found := differences(flatten(got.Value), flatten(want.Value)); found != "" {
			s.store.Errorf("%+v:\n%s", r, found)
		}
	}
}

// scriptEngine lets Prometheus's scripts query a scriptStore.
type scriptEngine struct{}

type scriptQuery struct {
	upstream.Query
	exec func(context.Context) *upstream.Result
}

func (q scriptQuery) Exec(ctx context.Context) *upstream.Result { return q.exec(ctx) }
func (scriptQuery) Close()                                      {}

func (e scriptEngine) NewInstantQuery(ctx context.Context, q storage.Queryable, opts upstream.QueryOpts, query string, at time.Time) (upstream.Query, error) {
	return e.NewRangeQuery(ctx, q, opts, query, at, at, 0)
}

func (scriptEngine) NewRangeQuery(_ context.Context, q storage.Queryable, _ upstream.QueryOpts, query string, start, end time.Time, step time.Duration) (upstream.Query, error) {
	return scriptQuery{exec: func(ctx context.Context) *upstream.Result {
		s, r := q.(*scriptStore), Request{Query: query, Start: start.UnixMilli(), End: end.UnixMilli(), Step: step.Milliseconds()}
		s.checkAsShipped(ctx, r)
		result, err := s.engine.Query(ctx, r)
		if err != nil {
			return &upstream.Result{Err: err}
		}
		return &upstream.Result{Value: result.Value, Warnings: result.Annotations}
	}}, nil
}

func TestPrometheusScriptsPass(t *testing.T) {
	if testing.Short() {
		t.Skip("slow under the race detector, which the random queries give the same paths")
	}
	for stage, afterLoad := range map[string]func(*store){"head": func(*store) {}, "sealed": (*store).seal, "compacted": (*store).compact, "cluster": (*store).seal} {
		t.Run(stage, func(t *testing.T) {
			t.Parallel()
			promqltest.RunBuiltinTestsWithStorage(t, scriptEngine{}, func(t testing.TB) storage.Storage {
				if stage == "cluster" {
					s := newStore(t)
					engine, _ := s.cluster(Options{experimental: true})
					return &scriptStore{store: s, engine: engine, shipped: s.pair(), afterLoad: afterLoad}
				}
				s := newStoreWith(t, 0)
				return &scriptStore{store: s, engine: NewEngine(s.DB, Options{experimental: true}), shipped: NewEngine(s.DB, Options{}), afterLoad: afterLoad}
			})
		})
	}
}
