package api

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	maxCardinalityLimit = 10_000
	// Each of these costs a look-up for every label.
	maxMetricsExplained = 10
)

type headStats struct {
	Series     int   `json:"numSeries"`
	LabelPairs int   `json:"numLabelPairs"`
	Chunks     int   `json:"chunkCount"` // always 0: not counted
	MinTime    int64 `json:"minTime"`
	MaxTime    int64 `json:"maxTime"`
}

type namedCount struct {
	Name  string `json:"name"`
	Value uint64 `json:"value"`
}

func (a *API) cardinality(c *call) error {
	limit := param(&c.params, "limit", 10, strconv.Atoi)
	if limit < 1 || limit > maxCardinalityLimit {
		c.reject("limit", fmt.Errorf("limit must be from 1 to %d", maxCardinalityLimit))
	}
	if c.err != nil {
		return c.err
	}
	stats, err := a.opts.Store.Cardinality(c.r.Context(), limit)
	if err != nil {
		return err
	}
	culprits, err := a.labelsOfLargestMetrics(c.r.Context(), stats)
	if err != nil {
		return err
	}
	return c.respondMarshaled(struct {
		Head                   headStats    `json:"headStats"`
		SeriesByMetric         []namedCount `json:"seriesCountByMetricName"`
		ValuesByLabel          []namedCount `json:"labelValueCountByLabelName"`
		BytesByLabel           []namedCount `json:"memoryInBytesByLabelName"`
		SeriesByPair           []namedCount `json:"seriesCountByLabelValuePair"`
		ValuesByMetricAndLabel []labelCount `json:"labelValueCountByMetricAndLabelName"`
	}{
		Head:                   headStats{Series: stats.Series, LabelPairs: stats.LabelPairs, MinTime: stats.MinTime, MaxTime: stats.MaxTime},
		SeriesByMetric:         namedCounts(stats.SeriesByMetric),
		ValuesByLabel:          namedCounts(stats.ValuesByLabel),
		BytesByLabel:           namedCounts(stats.BytesByLabel),
		SeriesByPair:           namedCounts(stats.SeriesByPair),
		ValuesByMetricAndLabel: culprits[:min(limit, len(culprits))],
	})
}

func namedCounts(counts []tsdb.Count) []namedCount {
	named := make([]namedCount, len(counts))
	for i, count := range counts {
		named[i] = namedCount(count)
	}
	return named
}

// A labelCount is the distinct values of one label in one metric.
type labelCount struct {
	Metric string `json:"metric"`
	namedCount
}

// labelsOfLargestMetrics ranks what a rule could fold. Prometheus's own lists name
// the large metrics and the large labels, but not which belong together.
func (a *API) labelsOfLargestMetrics(ctx context.Context, stats tsdb.Cardinality) ([]labelCount, error) {
	// The same two hours as the other lists.
	q, err := a.opts.Store.Querier(ctx, min(stats.MaxTime, time.Now().UnixMilli())-2*downsample.Hour+1, maxTime)
	if err != nil {
		return nil, err
	}
	defer q.Close()
	counts := []labelCount{}
	for _, metric := range stats.SeriesByMetric[:min(maxMetricsExplained, len(stats.SeriesByMetric))] {
		named := labels.MustNewMatcher(labels.MatchEqual, model.MetricNameLabel, metric.Name)
		names, _, err := q.LabelNames(ctx, nil, named)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == model.MetricNameLabel }) {
			values, _, err := q.LabelValues(ctx, name, nil, named)
			if err != nil {
				return nil, err
			}
			counts = append(counts, labelCount{metric.Name, namedCount{name, uint64(len(values))}})
		}
	}
	slices.SortStableFunc(counts, func(a, b labelCount) int { return cmp.Compare(b.Value, a.Value) })
	return counts, nil
}
