package promql

import (
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"
)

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
