package promql

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// Querier returns a querier of the engine's Owners, which works as long as ctx lasts. It is for one goroutine.
func (e *Engine) Querier(ctx context.Context, mint, maxt int64) (storage.Querier, error) {
	return e.openQuerier(ctx, clusterQuerier{mint: mint, maxt: maxt})
}

// RemoteQuerier is Querier with the selections of a [view.RemoteQuerier].
func (e *Engine) RemoteQuerier(ctx context.Context, mint, maxt int64) (storage.Querier, error) {
	return e.openQuerier(ctx, clusterQuerier{mint: mint, maxt: maxt, isRemote: true})
}

func (e *Engine) openQuerier(ctx context.Context, q clusterQuerier) (storage.Querier, error) {
	snapshot, err := e.db.Snapshot()
	if err != nil {
		return nil, err
	}
	q.cluster, q.isAlone = newCluster(e.newPlanner(ctx, snapshot), Request{}, nil), true
	if err := q.begin(); err != nil {
		return nil, errors.Join(err, q.Close())
	}
	return &q, nil
}

func (c *cluster) querier(mint, maxt int64) storage.Querier {
	return &clusterQuerier{cluster: c, mint: mint, maxt: maxt}
}

type clusterQuerier struct {
	*cluster
	mint, maxt int64
	// isAlone is set if it is no part of a query.
	isAlone, isRemote bool
}

func (q *clusterQuerier) Close() error {
	if !q.isAlone {
		return nil
	}
	q.close()
	return q.snapshot.Close()
}

// A lookup is what the requests of a querier have in common.
type lookup struct {
	mint, maxt int64
	matchers   []*labels.Matcher
	limit      int
}

func (l *lookup) carry(w *wire) {
	number(w, &l.mint)
	number(w, &l.maxt)
	list(w, &l.matchers, w.matcher)
	w.count(&l.limit, math.MaxInt)
}

// askWithin asks all owners, and ends the conversation if ctx ends meanwhile.
func (q *clusterQuerier) askWithin(ctx context.Context, r request, take taker) (annotations.Annotations, error) {
	defer context.AfterFunc(ctx, func() { q.end(context.Cause(ctx)) })()
	if err := q.begin(); err != nil {
		return nil, err
	}
	return q.ask(q.owners, r, take)
}

// firstOf takes a limit of 0 for none.
func firstOf[T any](all []T, limit int) []T { return all[:min(len(all), cmp.Or(limit, len(all)))] }

// A selectRequest adds a set to the conversation. It is answered by the series in order, and then by a page.
type selectRequest struct {
	lookup
	isRemote, onlyLabels bool
}

func (r *selectRequest) carry(w *wire) {
	r.lookup.carry(w)
	w.flag(&r.isRemote)
	w.flag(&r.onlyLabels)
}

// An ownedSet is an owner's part of a selection.
type ownedSet struct {
	querier *view.Querier
	series  []view.Batcher
	told    view.Stats
}

func (r *selectRequest) answer(o *owner) error {
	owned := &ownedSet{querier: o.snapshot.Querier(r.mint, r.maxt)}
	o.sets = append(o.sets, owned)
	var q storage.Querier = owned.querier
	if r.isRemote {
		q = view.RemoteQuerier{Querier: owned.querier}
	}
	hints := &storage.SelectHints{Start: r.mint, End: r.maxt, Limit: r.limit}
	if r.onlyLabels {
		hints.Func = "series"
	}
	set := q.Select(o.ctx, true, hints, r.matchers...)
	for (r.limit == 0 || len(owned.series) < r.limit) && set.Next() {
		series := set.At().(view.Batcher)
		owned.series = append(owned.series, series)
		told := clusterSeries{labels: set.At().Labels(), extent: series.Extent()}
		if err := o.put(func(w *wire) { w.has(true); told.carry(w) }); err != nil {
			return err
		}
	}
	selected, _ := owned.querier.Stats()
	if o.annotations, o.stats.Series = set.Warnings(), int64(selected); set.Err() != nil || r.onlyLabels {
		return set.Err()
	}
	return o.putPage(owned, 0, math.MinInt64)
}

// Select gives the series in order. It asks only once they are used, which those of a stand-in never are.
func (q *clusterQuerier) Select(ctx context.Context, _ bool, hints *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
	r := &selectRequest{lookup: lookup{q.mint, q.maxt, matchers, 0}, isRemote: q.isRemote}
	if hints != nil && !q.isRemote {
		if r.mint, r.maxt, r.onlyLabels = hints.Start, hints.End, hints.Func == "series"; r.onlyLabels {
			r.limit = max(hints.Limit, 0)
		}
	}
	return view.Lazily(func() storage.SeriesSet {
		set, parts := &clusterSet{}, map[*partner]*setPart{}
		q.sets++
		var err error
		set.warnings, err = q.askWithin(ctx, r, func(from *partner, w *wire) error {
			if parts[from] == nil {
				parts[from] = &setPart{cluster: q.cluster, owner: from, set: q.sets - 1}
			}
			part := parts[from]
			if isSeries := w.has(false); !isSeries {
				return part.takeChunk(from, w)
			}
			series := &clusterSeries{part: part, number: part.length}
			series.carry(w)
			set.series, part.length = append(set.series, series), part.length+1
			return q.hold(from, rowOverhead)
		})
		if err != nil {
			return storage.ErrSeriesSet(err)
		}
		slices.SortFunc(set.series, func(a, b *clusterSeries) int { return labels.Compare(a.labels, b.labels) })
		set.series = firstOf(set.series, r.limit)
		return set
	})
}

type clusterSet struct {
	series   []*clusterSeries
	next     int
	warnings annotations.Annotations
}

func (s *clusterSet) Next() bool {
	s.next++
	return s.next <= len(s.series)
}

func (s *clusterSet) At() storage.Series                { return s.series[s.next-1] }
func (*clusterSet) Err() error                          { return nil }
func (s *clusterSet) Warnings() annotations.Annotations { return s.warnings }

type clusterSeries struct {
	labels labels.Labels
	extent downsample.Span
	part   *setPart
	// number is its place in its part.
	number int
}

func (s *clusterSeries) carry(w *wire) {
	w.labels(&s.labels)
	w.span(&s.extent)
}

func (s *clusterSeries) Labels() labels.Labels   { return s.labels }
func (s *clusterSeries) Extent() downsample.Span { return s.extent }

func (s *clusterSeries) Iterator(reuse chunkenc.Iterator) chunkenc.Iterator {
	return view.Iterate(s, reuse)
}
