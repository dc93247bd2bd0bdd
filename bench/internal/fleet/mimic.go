package fleet

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// ownLabels have values that no two real hosts share.
var ownLabels = [...]string{"id", "name", "pod", "uid"}

// NewMimic returns a host with the labels of real series, whose values move as
// theirs did. Each scrape repeats one moment of the models, chosen at random: a
// gauge has its value, and a counter its rise.
func NewMimic(models series.Set, seed uint64, number int, start time.Time, interval time.Duration) *Host {
	h := newHost(seed, number, start, interval)
	// Totals are whole thousandths, so that values stay the short decimals that exporters print.
	rises, totals := make([][]float64, len(models)), make([]float64, len(models))
	moments := 1
	for i, model := range models {
		labels := maps.Clone(model.Labels)
		for _, name := range ownLabels {
			if labels[name] != "" {
				labels[name] += "-" + strconv.Itoa(number)
			}
		}
		labels["instance"] = Instance(number)
		h.Labels = append(h.Labels, labels)
		rises[i], totals[i] = risesOf(model), math.Round(model.Values[0]*1000)
		moments = max(moments, len(model.Values))
	}
	h.advance = func(dst []float64, _ float64) []float64 {
		// All counters keep one pace, or a histogram's buckets would overtake each other.
		moment, pace := h.rng.IntN(moments), float64(1+h.rng.IntN(3))
		for i, model := range models {
			if rises[i] == nil {
				dst = append(dst, model.Values[moment%len(model.Values)])
				continue
			}
			totals[i] += pace * rises[i][moment%len(rises[i])]
			dst = append(dst, totals[i]/1000)
		}
		return dst
	}
	return h
}

// risesOf returns a counter's steps in thousandths, or nil for a gauge. A single
// scrape shows none, so there the name decides, and a step is a hundredth of the value.
func risesOf(model series.Series) []float64 {
	values := model.Values
	if len(values) == 1 {
		name := model.Labels[series.NameLabel]
		if !slices.Contains([]string{"total", "count", "sum", "bucket"}, name[strings.LastIndexByte(name, '_')+1:]) {
			return nil
		}
		return []float64{1000 * math.Ceil(values[0]/100)}
	}
	if !slices.IsSorted(values) || values[0] == values[len(values)-1] {
		return nil
	}
	rises := make([]float64, len(values)-1)
	for i := range rises {
		rises[i] = math.Round((values[i+1] - values[i]) * 1000)
	}
	return rises
}
