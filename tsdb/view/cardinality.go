package view

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// Cardinality tells which metrics and labels make the most series.
type Cardinality struct {
	Series, LabelPairs int
	MinTime, MaxTime   int64

	SeriesByMetric, ValuesByLabel, BytesByLabel, SeriesByPair []Count
}

// A Count is one row of a ranking.
type Count struct {
	Name  string
	Value uint64
}

// Cardinality ranks the series that have samples within a span.
func (s *Snapshot) Cardinality(span downsample.Span, limit int) (Cardinality, error) {
	sel, err := s.Select(span)
	if err != nil {
		return Cardinality{}, err
	}
	sel.Series = slices.DeleteFunc(sel.Series, func(s Series) bool { return s.Fold != nil && s.Fold.Idle })
	series := map[labels.Label]uint64{}
	var all downsample.Span
	for i := range sel.Series {
		reader, id := sel.named(i)
		reader.EachLabel(id, func(name, value string) { series[labels.Label{Name: name, Value: value}]++ })
		all = all.Hull(sel.Span(i))
		if err := s.Memory.selects(sel.bytes() + bytesPerLabels*len(series)); err != nil {
			return Cardinality{}, err
		}
	}
	byMetric, values, bytes, byPair := map[string]uint64{}, map[string]uint64{}, map[string]uint64{}, map[string]uint64{}
	for pair, n := range series {
		if pair.Name == index.KindLabel {
			continue
		}
		if pair.Name == model.MetricNameLabel {
			byMetric[strings.Clone(pair.Value)] = n
		}
		values[pair.Name]++
		bytes[pair.Name] += n * uint64(len(pair.Name)+len(pair.Value))
		byPair[pair.Name+"="+pair.Value] = n
	}
	return Cardinality{
		len(sel.Series), len(byPair), min(all.Lo+1, all.Hi), all.Hi,
		top(byMetric, limit), top(values, limit), top(bytes, limit), top(byPair, limit),
	}, nil
}

func top(counts map[string]uint64, limit int) []Count {
	ranking := make([]Count, 0, len(counts))
	for name, n := range maps.All(counts) {
		ranking = append(ranking, Count{name, n})
	}
	slices.SortFunc(ranking, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Name, b.Name)) })
	return ranking[:min(limit, len(ranking))]
}
