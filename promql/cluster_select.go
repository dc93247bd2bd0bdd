package promql

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// Raw samples come to the asked node only as they are read. A selection brings the labels of all its series and
// a first page of samples from each owner, and an iterator that leaves the page fetches the one that begins there.
// So memory follows the series and not the samples, as on one node, and any number of sets can be read side by side.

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

// A labelsRequest is answered by the names of labels, or by the values of one.
type labelsRequest struct {
	lookup
	wantsValues bool
	name        string
}

func (r *labelsRequest) carry(w *wire) {
	r.lookup.carry(w)
	w.flag(&r.wantsValues)
	w.text(&r.name)
}

func (q *clusterQuerier) LabelNames(ctx context.Context, hints *storage.LabelHints, matchers ...*labels.Matcher) ([]string, annotations.Annotations, error) {
	return q.union(ctx, &labelsRequest{}, hints, matchers)
}

func (q *clusterQuerier) LabelValues(ctx context.Context, name string, hints *storage.LabelHints, matchers ...*labels.Matcher) ([]string, annotations.Annotations, error) {
	return q.union(ctx, &labelsRequest{wantsValues: true, name: name}, hints, matchers)
}

// textOverhead is about the memory of a string in a list, besides its bytes.
const textOverhead = 32

func (q *clusterQuerier) union(ctx context.Context, r *labelsRequest, hints *storage.LabelHints, matchers []*labels.Matcher) (all []string, _ annotations.Annotations, _ error) {
	if r.lookup = (lookup{q.mint, q.maxt, matchers, 0}); hints != nil {
		r.limit = max(hints.Limit, 0)
	}
	notes, err := q.askWithin(ctx, r, func(from *partner, w *wire) error {
		all = append(all, string(w.in.Bytes()))
		return q.hold(from, len(all[len(all)-1])+textOverhead)
	})
	if err != nil {
		return nil, nil, err
	}
	slices.Sort(all)
	return firstOf(slices.Compact(all), r.limit), notes, nil
}

// firstOf takes a limit of 0 for none.
func firstOf[T any](all []T, limit int) []T { return all[:min(len(all), cmp.Or(limit, len(all)))] }

func (r *labelsRequest) answer(o *owner) (err error) {
	var found []string
	q, hints := o.snapshot.Querier(r.mint, r.maxt), &storage.LabelHints{Limit: r.limit}
	if r.wantsValues {
		found, o.annotations, err = q.LabelValues(o.ctx, r.name, hints, r.matchers...)
	} else {
		found, o.annotations, err = q.LabelNames(o.ctx, hints, r.matchers...)
	}
	for i := 0; i < len(found) && err == nil; i++ {
		err = o.put(func(w *wire) { w.text(&found[i]) })
	}
	return err
}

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

func (s *clusterSeries) Batch(dst *raw.Samples, unread downsample.Span) (int64, error) {
	p := s.part
	found := p.find(s.number, unread.Lo)
	if found == nil {
		p.page, p.pageBytes = nil, 0
		if _, err := p.ask([]*partner{p.owner}, &samplesRequest{p.set, s.number, unread.Lo}, p.takeFetched); err != nil {
			return 0, err
		}
		if found = p.find(s.number, unread.Lo); found == nil {
			return 0, errMalformed
		}
	}
	w := reading(found.samples)
	w.columns = p.decoding.scratch()
	if w.samples(dst); w.err() != nil {
		dst.Reset()
		return 0, w.err()
	}
	if run := unread.Run(dst.T); run != dst.Whole() {
		*dst = dst.Slice(run)
	}
	return found.span.Hi, nil
}

// A setPart is what the asked node knows of an ownedSet.
type setPart struct {
	*cluster
	owner       *partner
	set, length int
	// page is the last that came. Memory is claimed for the largest.
	page               []chunk
	pageBytes, claimed int
}

// A chunk is all of a series' samples in a span, encoded.
type chunk struct {
	series  int
	span    downsample.Span
	samples []byte
}

func (c *chunk) carry(w *wire) {
	number(w, &c.series)
	w.span(&c.span)
	w.bytes(&c.samples)
}

const (
	// A page ends with the batch that takes it past pageBytes.
	pageBytes       = 512 << 10
	chunkOverhead   = 48
	maxChunkSamples = 1 << 16
)

func (p *setPart) takeFetched(from *partner, w *wire) error {
	w.expect(!w.has(false))
	return p.takeChunk(from, w)
}

func (p *setPart) takeChunk(_ *partner, w *wire) error {
	var c chunk
	c.carry(w)
	p.page, p.pageBytes = append(p.page, c), p.pageBytes+len(c.samples)+chunkOverhead
	more := max(0, p.pageBytes-p.claimed)
	p.claimed += more
	return p.snapshot.Memory.Take(more)
}

// find returns the chunk of the page that has what follows a time, or nil.
func (p *setPart) find(series int, after int64) *chunk {
	i := sort.Search(len(p.page), func(i int) bool {
		return p.page[i].series > series || p.page[i].series == series && p.page[i].span.Hi > after
	})
	if i == len(p.page) || p.page[i].series != series || p.page[i].span.Lo > after || p.page[i].span.Hi <= after {
		return nil
	}
	return &p.page[i]
}

// A samplesRequest is answered by the page that begins after a time of a series, and goes on into the next ones.
type samplesRequest struct {
	set, series int
	after       int64
}

func (r *samplesRequest) carry(w *wire) {
	w.count(&r.set, math.MaxInt)
	w.count(&r.series, math.MaxInt)
	number(w, &r.after)
}

func (r *samplesRequest) answer(o *owner) error {
	if r.set >= len(o.sets) {
		return errMalformed
	}
	return o.putPage(o.sets[r.set], r.series, r.after)
}

func (o *owner) putPage(set *ownedSet, series int, after int64) error {
	var batch raw.Samples
	var encoded wire
	size := 0
	for ; series < len(set.series) && size < pageBytes; series, after = series+1, math.MinInt64 {
		unread := set.series[series].Extent()
		for unread.Lo = max(unread.Lo, after); !unread.Empty() && size < pageBytes; {
			batch.Reset()
			through, err := set.series[series].Batch(&batch, unread)
			for from := 0; unread.Lo < through && err == nil; from += maxChunkSamples {
				some := batch.Slice(downsample.Run{Lo: int32(from), Hi: int32(min(from+maxChunkSamples, batch.Len()))})
				c := chunk{series: series, span: downsample.Span{Lo: unread.Lo, Hi: through}}
				if from+maxChunkSamples < batch.Len() {
					c.span.Hi = some.T[some.Len()-1]
				}
				encoded.out = encoded.out[:0]
				encoded.samples(&some)
				c.samples, unread.Lo, size = encoded.out, c.span.Hi, size+len(encoded.out)+chunkOverhead
				err = cmp.Or(encoded.err(), o.put(func(w *wire) { w.has(false); c.carry(w) }))
			}
			if err = cmp.Or(err, o.ctx.Err()); err != nil {
				return err
			}
		}
	}
	_, read := set.querier.Stats()
	o.stats.RawSamples, set.told = read.RawSamples-set.told.RawSamples, read
	return nil
}

func (w *wire) samples(s *raw.Samples) {
	n := s.Len()
	if w.count(&n, maxChunkSamples); n == 0 {
		return
	}
	w.ints(&s.T, n)
	w.floats(&s.V, n)
	if w.has(len(s.Start) > 0) {
		w.ints(&s.Start, n)
	}
	if w.has(len(s.H) > 0) {
		list(w, &s.H, w.histogram)
		w.expect(len(s.H) == n)
	}
}
