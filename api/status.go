package api

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"

	"github.com/prometheus/prometheus/model/metadata"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// prometheusVersion is the release whose API and PromQL Rollcall follows.
// Clients choose features by it.
const prometheusVersion = "3.16.0"

const maxCardinalityLimit = 10_000

// buildInfo must have no "features" key, or Grafana takes the server for Mimir.
func (a *API) buildInfo(c *call) error {
	return c.respondMarshaled(map[string]string{
		"version":         prometheusVersion,
		"rollcallVersion": a.opts.Build.Version,
		"revision":        a.opts.Build.Revision,
		"branch":          "",
		"buildUser":       "",
		"buildDate":       a.opts.Build.Date,
		"goVersion":       runtime.Version(),
	})
}

func (a *API) metadata(c *call) error {
	limit := param(&c.params, "limit", -1, strconv.Atoi) // unlike elsewhere, 0 means none
	perMetric := param(&c.params, "limit_per_metric", -1, strconv.Atoi)
	if c.err != nil {
		return c.err
	}
	known, wanted := a.opts.DB.Metadata(), c.form.Get("metric")
	found := map[string][]metadata.Metadata{}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if len(found) == limit {
			break
		}
		if wanted != "" && name != wanted {
			continue
		}
		entries := known[name]
		if perMetric > 0 {
			entries = entries[:min(perMetric, len(entries))]
		}
		found[name] = entries
	}
	return c.respondMarshaled(found)
}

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
	stats, err := a.opts.DB.Cardinality(limit)
	if err != nil {
		return err
	}
	return c.respondMarshaled(struct {
		Head           headStats    `json:"headStats"`
		SeriesByMetric []namedCount `json:"seriesCountByMetricName"`
		ValuesByLabel  []namedCount `json:"labelValueCountByLabelName"`
		BytesByLabel   []namedCount `json:"memoryInBytesByLabelName"`
		SeriesByPair   []namedCount `json:"seriesCountByLabelValuePair"`
	}{
		Head:           headStats{Series: stats.Series, LabelPairs: stats.LabelPairs, MinTime: stats.MinTime, MaxTime: stats.MaxTime},
		SeriesByMetric: namedCounts(stats.SeriesByMetric),
		ValuesByLabel:  namedCounts(stats.ValuesByLabel),
		BytesByLabel:   namedCounts(stats.BytesByLabel),
		SeriesByPair:   namedCounts(stats.SeriesByPair),
	})
}

func namedCounts(counts []tsdb.Count) []namedCount {
	named := make([]namedCount, len(counts))
	for i, count := range counts {
		named[i] = namedCount(count)
	}
	return named
}
