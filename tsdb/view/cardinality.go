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

// A Census counts series. Its labels are valid until its snapshot is closed.
type Census struct {
	Series int
	Span   downsample.Span
	ByPair map[labels.Label]uint64
}

// CensusSpan begins two hours before a store's newest sample, or before now if that is earlier.
func CensusSpan(stored downsample.Span, now int64) downsample.Span {
	return downsample.Span{Lo: min(stored.Hi, now) - 2*downsample.Hour, Hi: downsample.Forever}
}

// Cardinality ranks the series that have samples within a span.
func (s *Snapshot) Cardinality(span downsample.Span, limit int) (Cardinality, error) {
	census, err := s.Census(span)
	return census.Rank(limit), err
}

// Census counts the series that have samples within a span.
func (s *Snapshot) Census(span downsample.Span) (Census, error) {
	sel, err := s.Select(span)
	if err != nil {
		return Census{}, err
	}
	sel.Series = slices.DeleteFunc(sel.Series, func(s Series) bool { return s.Fold != nil && s.Fold.Idle })
	series := map[labels.Label]uint64{}
	var all downsample.Span
	for i := range sel.Series {
		reader, id := sel.named(i)
		reader.EachLabel(id, func(name, value string) { series[labels.Label{Name: name, Value: value}]++ })
		all = all.Hull(sel.Span(i))
		if err := s.Memory.selects(sel.bytes() + bytesPerLabels*len(series)); err != nil {
			return Census{}, err
		}
	}
	return Census{len(sel.Series), all, series}, nil
}

// Add takes in the census of other series, and charges the sum to a claim.
func (c *Census) Add(other Census, memory *Claim) error {
	c.Series, c.Span = c.Series+other.Series, c.Span.Hull(other.Span)
	for pair, n := range other.ByPair {
		c.ByPair[pair] += n
	}
	return memory.selects(bytesPerLabels * len(c.ByPair))
}

// Rank keeps the first rows of each ranking.
func (c *Census) Rank(limit int) Cardinality {
	byMetric, values, bytes, byPair := map[string]uint64{}, map[string]uint64{}, map[string]uint64{}, map[string]uint64{}
	for pair, n := range c.ByPair {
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
		c.Series, len(byPair), min(c.Span.Lo+1, c.Span.Hi), c.Span.Hi,
		top(byMetric, limit), top(values, limit), top(bytes, limit), top(byPair, limit),
	}
}

func top(counts map[string]uint64, limit int) []Count {
	ranking := make([]Count, 0, len(counts))
	for name, n := range maps.All(counts) {
		ranking = append(ranking, Count{name, n})
	}
	slices.SortFunc(ranking, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Name, b.Name)) })
	return ranking[:min(limit, len(ranking))]
}
