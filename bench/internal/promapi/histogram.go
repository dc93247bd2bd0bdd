package promapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// partLabel names the part of native histograms that a series holds.
const partLabel = "__part__"

// histogramPoint is a sample in the form [seconds, {count, sum, buckets}].
type histogramPoint struct {
	millis int64
	parts  map[string]float64
}

func (p *histogramPoint) UnmarshalJSON(text []byte) error {
	var secs float64
	var h struct {
		Count float64 `json:"count,string"`
		Sum   float64 `json:"sum,string"`
		// A bucket is a rule for its edges, both edges, and a count.
		Buckets [][4]json.Number `json:"buckets"`
	}
	if err := json.Unmarshal(text, &[]any{&secs, &h}); err != nil {
		return err
	}
	p.millis, p.parts = int64(math.Round(secs*1000)), map[string]float64{"count": h.Count, "sum": h.Sum}
	for _, bucket := range h.Buckets {
		count, err := bucket[3].Float64()
		if err != nil {
			return err
		}
		p.parts[fmt.Sprint(bucket[:3])] = count
	}
	return nil
}

// spread returns a series of floats for each part that any of the points has.
func spread(labels series.Labels, points []histogramPoint) series.Set {
	var set series.Set
	places := map[string]int{}
	for _, p := range points {
		for part, v := range p.parts {
			if _, known := places[part]; !known {
				own := series.Labels{partLabel: part}
				maps.Copy(own, labels)
				places[part], set = len(set), append(set, series.Series{Labels: own})
			}
			set[places[part]].Append(p.millis, v)
		}
	}
	return set
}
