package promql

import (
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/storage"

	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A source does the planner's work on series: it is [local], or else a [cluster], whose owners each
// use a local one. The scans that it is given are the last that it surveyed.
type source interface {
	// survey selects a scan's series, and fills in its survey.
	survey(*scan) error
	// rows runs a scan. They come in no order, and some may be empty.
	rows(*scan) ([]row, error)
	// aggregate is [planner.compute] for an aggregation whose parameter has been rewritten.
	aggregate(*parser.AggregateExpr, grid) (*table, error)
	// uniqueGroups groups the series of one scan or two, in order to count a label's values.
	uniqueGroups(scans []*scan, label string, grouping []string) ([]uniqueGroup, error)
	// hasFoldedCounters reports whether a scan's metrics have a rule for counters, then or later.
	hasFoldedCounters(*scan) (bool, error)
	// refuseEvents fails if a function that has no meaning for events would get any.
	refuseEvents(function string, w window) error
	// querier is for Prometheus's engine.
	querier(mint, maxt int64) storage.Querier
}

// local is the source of the series in the planner's snapshot.
type local struct{ *planner }

func (l local) querier(mint, maxt int64) storage.Querier {
	return lentQuerier{l.snapshot.Querier(mint, maxt), &l.stats}
}

// A lentQuerier leaves its snapshot open, and tells what it has read.
type lentQuerier struct {
	*view.Querier
	stats *Stats
}

func (q lentQuerier) Close() error {
	q.stats.add(q.Stats())
	return nil
}
