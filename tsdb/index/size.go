package index

import (
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
)

// A Size is what some series add to a table.
type Size struct {
	Series int
	Labels int // of all the series together
	Pairs  int // that are distinct
	Text   int // bytes of those pairs
}

// Bytes estimates the memory of a table of this size, with that of building its index.
func (s Size) Bytes() int64 {
	return 72*int64(s.Series) + 16*int64(s.Labels) + 64*int64(s.Pairs) + 4*int64(s.Text)
}

// Size returns the size of the table.
func (t *Table) Size() Size {
	return Size{t.Len(), t.labels, len(t.pairs.ends), len(t.pairs.text)}
}

// Growth returns what adding a label set would add, which is nothing if the table has it.
// It changes nothing, so any number of goroutines may ask at once.
func (t *Table) Growth(set []byte) Size {
	growth, key := Size{Series: 1}, make([]byte, 0, 128)
	for len(set) > 0 {
		_, _, rest := CutPair(set)
		pair := set[:len(set)-len(rest)]
		if id, ok := t.pairs.find(pair); ok {
			key = binary.AppendUvarint(key, uint64(id))
		} else {
			growth.Pairs, growth.Text = growth.Pairs+1, growth.Text+len(pair)
		}
		growth.Labels, set = growth.Labels+1, rest
	}
	if _, ok := t.series.find(key); ok && growth.Pairs == 0 {
		return Size{}
	}
	return growth
}

// A Culprit is the metric with the most series, and its label with the most values. If it is
// the metrics' names that are many, there is no Metric and the Label is that of names.
type Culprit struct {
	Metric, Label string
	// Share is its part of all series, from 0 to 1.
	Share float64
}

// FindCulprit looks at an even sample of n series. It keeps the label sets that it is given.
func FindCulprit(n int, setOf func(i int) []byte) Culprit {
	const enough, enoughBytes = 8192, 2 << 20
	stride := 1 + n/enough
	byMetric := map[string][][]byte{}
	var sampled float64
	bytes := 0
	for _, i := range rand.Perm(n / stride) {
		set := setOf(i*stride + rand.IntN(stride))
		name := Value(set, model.MetricNameLabel)
		byMetric[name] = append(byMetric[name], set)
		if sampled, bytes = sampled+1, bytes+len(set); bytes > enoughBytes {
			break
		}
	}
	metric := greatest(byMetric, func(sets [][]byte) int { return len(sets) })
	if names := len(byMetric); names > len(byMetric[metric]) && float64(names) > sampled/2 {
		return Culprit{Label: model.MetricNameLabel, Share: float64(names) / sampled}
	}
	values := map[string]map[string]bool{}
	for _, set := range byMetric[metric] {
		for len(set) > 0 {
			var name, value string
			if name, value, set = CutPair(set); values[name] == nil {
				values[name] = map[string]bool{}
			}
			values[name][value] = true
		}
	}
	delete(values, KindLabel)
	label := greatest(values, func(seen map[string]bool) int { return len(seen) })
	return Culprit{strings.Clone(metric), strings.Clone(label), float64(len(byMetric[metric])) / max(1, sampled)}
}

// greatest returns the first key, in order, of those whose value is the largest.
func greatest[V any](m map[string]V, size func(V) int) (key string) {
	most := 0
	for _, k := range slices.Sorted(maps.Keys(m)) {
		if n := size(m[k]); n > most {
			key, most = k, n
		}
	}
	return key
}
