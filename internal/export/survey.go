package export

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// A part is a UTC day of the series that have one value of the label PartitionBy, or of all series.
type part struct {
	day   int64
	value string
}

func (p part) date() string { return time.UnixMilli(p.day).UTC().Format(time.DateOnly) }

// A survey is what the daily rollups tell of an export.
type survey struct {
	parts       map[part]int // with the number of series
	total       int          // the sum of those numbers
	labels      map[string]bool
	sketched    map[string]bool // the labels that have sketches
	hasCounters bool            // which a rule has folded
}

func (e *exporter) survey(ctx context.Context) (*survey, error) {
	// A sample at midnight is in the row of the day before.
	days, err := e.openRows(ctx, e.selectors, e.start-1, e.end, resolutionDay)
	if err != nil {
		return nil, err
	}
	defer days.close()
	s := &survey{parts: map[part]int{}, labels: map[string]bool{}, sketched: map[string]bool{}}
	return s, eachSeries(func(ls labels.Labels) error {
		return days.take(ls, func(series *rowSeries) error {
			e.add(s, series)
			return nil
		})
	}, days.next)
}

func (e *exporter) add(s *survey, series *rowSeries) {
	plain := series.Fold == nil
	if !plain {
		s.hasCounters = s.hasCounters || series.Fold.Kind == downsample.KindCounter
		for _, name := range series.Fold.Unique {
			s.sketched[name] = true
		}
	}
	if unwanted := e.Rollups == "" && !plain || e.Rollups == resolutionFine && plain; !unwanted {
		series.Labels.Range(func(l labels.Label) { s.labels[l.Name] = true })
	}
	addDay := func(day int64, series int, value string) {
		if day < e.end && day+downsample.Day > e.start {
			s.parts[part{day, value}] += series
			s.total += series
		}
	}
	value := series.Labels.Get(e.PartitionBy)
	for _, r := range series.Rows {
		addDay(r.Start.UnixMilli(), 1, value)
		if plain && e.Rollups == "" {
			addDay(r.End.UnixMilli(), 0, value) // for a sample at midnight, and stale markers, which make no row
		}
	}
}

func (s *survey) sortedParts() []part {
	return slices.SortedFunc(maps.Keys(s.parts), func(a, b part) int {
		return cmp.Or(cmp.Compare(a.day, b.day), cmp.Compare(a.value, b.value))
	})
}
