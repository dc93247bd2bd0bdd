package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/metadata"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// This file and the other store files make a Node the API's Store. Each method means what
// that of [tsdb.DB] does. No series is in two shards, so the owners' answers add up.

// nothing is a question or an answer that says no more than its topic.
type nothing = struct{}

type families = map[string][]metadata.Metadata

var askMetadata = newQuestion("metadata", byShard(func(_ context.Context, s *shard, _ nothing, send func(families) error) error {
	return send(s.db.Metadata())
}))

// Metadata returns what is known of each metric family. All of it is in one shard.
func (n *Node) Metadata(ctx context.Context) (map[string][]metadata.Metadata, error) {
	return askMetadata.askOne(ctx, n, ingest.MetadataShard, nothing{})
}

type exemplarQuery struct {
	Span      downsample.Span
	Selectors [][]*labels.Matcher
}

// An exemplarAnswer is either a warning or the exemplars of one series.
type exemplarAnswer struct {
	Gap    *view.Gap
	Series labelList
	Labels []labelList
	Times  []int64
	Values []float64
}

var askExemplars = newQuestion("exemplars", bySnapshot(answerExemplars))

func answerExemplars(ctx context.Context, s *view.Snapshot, q exemplarQuery, send func(exemplarAnswer) error) error {
	if err := compileMatchers(q.Selectors...); err != nil {
		return err
	}
	results, err := s.Exemplars(ctx, q.Span, q.Selectors...)
	for i := 0; i < len(results) && err == nil; i++ {
		a := exemplarAnswer{Series: listLabels(results[i].SeriesLabels)}
		for _, e := range results[i].Exemplars {
			a.Labels, a.Times, a.Values = append(a.Labels, listLabels(e.Labels)), append(a.Times, e.Ts), append(a.Values, e.Value)
		}
		err = send(a)
	}
	for _, gap := range s.Gaps {
		if err == nil && gap.Span.Overlaps(q.Span) {
			err = send(exemplarAnswer{Gap: &gap})
		}
	}
	return err
}

// Exemplars returns the exemplars from mint to maxt of the series that match any selector.
func (n *Node) Exemplars(ctx context.Context, mint, maxt int64, selectors ...[]*labels.Matcher) ([]exemplar.QueryResult, annotations.Annotations, error) {
	var results []exemplar.QueryResult
	var warnings annotations.Annotations
	err := askExemplars.ask(ctx, n, n.allShards(), exemplarQuery{downsample.Closed(mint, maxt), selectors}, func(a exemplarAnswer) error {
		if a.Gap != nil {
			warnings.Add(*a.Gap)
			return nil
		}
		result := exemplar.QueryResult{SeriesLabels: a.Series.labels()}
		for i, t := range a.Times {
			result.Exemplars = append(result.Exemplars, exemplar.Exemplar{Labels: a.Labels[i].labels(), Value: a.Values[i], Ts: t, HasTs: true})
		}
		results = append(results, result)
		return nil
	})
	slices.SortFunc(results, func(a, b exemplar.QueryResult) int { return labels.Compare(a.SeriesLabels, b.SeriesLabels) })
	return results, warnings, err
}

var askSpan = newQuestion("span", bySnapshot(func(_ context.Context, s *view.Snapshot, _ nothing, send func(downsample.Span) error) error {
	return send(s.Span())
}))

var askCensus = newQuestion("census", bySnapshot(func(_ context.Context, s *view.Snapshot, span downsample.Span, send func(view.Census) error) error {
	census, err := s.Census(span)
	if err != nil {
		return err
	}
	return send(census)
}))

// Cardinality ranks the recent series. Owners send all their counts, since the first rows of each do not give those of the sum.
func (n *Node) Cardinality(ctx context.Context, limit int) (tsdb.Cardinality, error) {
	var stored downsample.Span
	if err := askSpan.ask(ctx, n, n.allShards(), nothing{}, func(span downsample.Span) error {
		stored = stored.Hull(span)
		return nil
	}); err != nil {
		return tsdb.Cardinality{}, err
	}
	here, err := n.front.Snapshot()
	if err != nil {
		return tsdb.Cardinality{}, err
	}
	defer here.Close()
	sum := view.Census{ByPair: map[labels.Label]uint64{}}
	add := func(census view.Census) error { return sum.Add(census, here.Memory) }
	if err := askCensus.ask(ctx, n, n.allShards(), view.CensusSpan(stored, time.Now().UnixMilli()), add); err != nil {
		return tsdb.Cardinality{}, err
	}
	return sum.Rank(limit), nil
}

var askInventory = newQuestion("inventory", byShard(func(ctx context.Context, s *shard, _ nothing, send func(view.Entry) error) error {
	return s.db.Inventory(ctx, send)
}))

// Inventory passes what the index knows of every series.
func (n *Node) Inventory(ctx context.Context, do func(view.Entry) error) error {
	return askInventory.ask(ctx, n, n.allShards(), nothing{}, do)
}
