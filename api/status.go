package api

import (
	"maps"
	"runtime"
	"slices"
	"strconv"

	"github.com/prometheus/prometheus/model/metadata"
)

// prometheusVersion is the release whose API and PromQL Rollcall follows.
// Clients choose features by it.
const prometheusVersion = "3.16.0"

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
	known, err := a.opts.Store.Metadata(c.r.Context())
	if err != nil {
		return err
	}
	wanted, found := c.form.Get("metric"), map[string][]metadata.Metadata{}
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
