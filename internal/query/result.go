package query

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

type result struct {
	series        []series
	named         bool     // some series has a metric name
	labels        []string // the other labels of all series, sorted
	hasHistograms bool
}

type series struct {
	labels model.Metric
	points []point
}

type point struct {
	time   model.Time
	number float64
	// text stands in for the number, in a histogram or a string result.
	text                string
	isText, isHistogram bool
}

func decode(kind model.ValueType, text json.RawMessage) (*result, error) {
	var (
		r   result
		err error
	)
	switch kind {
	case model.ValString:
		var s model.String
		err = json.Unmarshal(text, &s)
		r.series = []series{{points: []point{{time: s.Timestamp, text: s.Value, isText: true}}}}
	case model.ValScalar:
		var s model.Scalar
		err = json.Unmarshal(text, &s)
		r.series = []series{{points: []point{r.point(s.Timestamp, s.Value, nil)}}}
	case model.ValVector:
		var vector []model.Sample
		err = json.Unmarshal(text, &vector)
		for _, s := range vector {
			r.series = append(r.series, series{s.Metric, []point{r.point(s.Timestamp, s.Value, s.Histogram)}})
		}
	default:
		var matrix []model.SampleStream
		err = json.Unmarshal(text, &matrix)
		for _, s := range matrix {
			r.series = append(r.series, series{s.Metric, r.points(s)})
		}
	}
	r.findLabels()
	return &r, err
}

func (r *result) findLabels() {
	names := map[string]bool{}
	for _, s := range r.series {
		for name := range s.labels {
			names[string(name)] = true
		}
	}
	r.named = names[model.MetricNameLabel]
	delete(names, model.MetricNameLabel)
	r.labels = slices.Sorted(maps.Keys(names))
}

func (r *result) points(s model.SampleStream) []point {
	points := make([]point, 0, len(s.Values)+len(s.Histograms))
	for _, p := range s.Values {
		points = append(points, r.point(p.Timestamp, p.Value, nil))
	}
	for _, p := range s.Histograms {
		points = append(points, r.point(p.Timestamp, 0, p.Histogram))
	}
	slices.SortFunc(points, func(a, b point) int { return cmp.Compare(a.time, b.time) })
	return points
}

func (r *result) point(t model.Time, v model.SampleValue, h *model.SampleHistogram) point {
	if h == nil {
		return point{time: t, number: float64(v)}
	}
	r.hasHistograms = true
	return point{time: t, text: describe(h), isText: true, isHistogram: true}
}

// describe spells a histogram as in "count:5 sum:7.5 (0.5,1]:2 (1,2]:3".
func describe(h *model.SampleHistogram) string {
	text := safetext.AppendNumber([]byte("count:"), float64(h.Count))
	text = safetext.AppendNumber(append(text, " sum:"...), float64(h.Sum))
	for _, b := range h.Buckets {
		brackets := [...]string{"(]", "[)", "()", "[]"}[b.Boundaries&3]
		text = safetext.AppendNumber(append(text, ' ', brackets[0]), float64(b.Lower))
		text = safetext.AppendNumber(append(text, ','), float64(b.Upper))
		text = safetext.AppendNumber(append(text, brackets[1], ':'), float64(b.Count))
	}
	return string(text)
}
