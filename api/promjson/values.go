package promjson

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/prometheus/model/exemplar"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
)

// Value writes the result of a query.
func (w *Writer) Value(value parser.Value) {
	switch v := value.(type) {
	case promql.Matrix:
		w.matrix(v)
	case promql.Vector:
		Array(w, v, w.sample)
	case promql.Scalar:
		// Prometheus never gives a scalar an exponent.
		w.openPoint(v.T)
		w.String(strconv.FormatFloat(v.V, 'f', -1, 64))
		w.Raw("]")
	case promql.String:
		w.openPoint(v.T)
		w.String(v.V)
		w.Raw("]")
	default:
		panic(fmt.Sprintf("promjson: %T is not the result of a query", value))
	}
}

// Labels writes a label set as an object.
func (w *Writer) Labels(ls labels.Labels) {
	w.Raw("{")
	buf, empty := w.buf, len(w.buf)
	ls.Range(func(l labels.Label) {
		if len(buf) > empty {
			buf = append(buf, ',')
		}
		buf = append(appendString(buf, l.Name), ':')
		buf = appendString(buf, l.Value)
	})
	buf = append(buf, '}')
	w.buf = buf
}

// Exemplars writes the exemplars of some series.
func (w *Writer) Exemplars(results []exemplar.QueryResult) {
	Array(w, results, func(r exemplar.QueryResult) {
		w.Raw(`{"seriesLabels":`)
		w.Labels(r.SeriesLabels)
		w.Raw(`,"exemplars":`)
		Array(w, r.Exemplars, w.exemplar)
		w.Raw("}")
	})
}

func (w *Writer) exemplar(e exemplar.Exemplar) {
	w.Raw(`{"labels":`)
	w.Labels(e.Labels)
	w.quotedFloat(`,"value":`, e.Value)
	w.Raw(`,"timestamp":`)
	w.buf = appendTime(w.buf, e.Ts)
	w.Raw("}")
}

func (w *Writer) sample(s promql.Sample) {
	w.Raw(`{"metric":`)
	w.Labels(s.Metric)
	if s.H == nil {
		w.Raw(`,"value":`)
		w.floatPoint(s.T, s.F)
	} else {
		w.Raw(`,"histogram":`)
		w.histogramPoint(promql.HPoint{T: s.T, H: s.H})
	}
	w.Raw("}")
}

func (w *Writer) series(s promql.Series) {
	w.Raw(`{"metric":`)
	w.Labels(s.Metric)
	if len(s.Floats) > 0 {
		w.Raw(`,"values":[`)
		w.floatPoints(s.Floats)
		w.Raw("]")
	}
	if len(s.Histograms) > 0 {
		w.Raw(`,"histograms":`)
		Array(w, s.Histograms, w.histogramPoint)
	}
	w.Raw("}")
}

// A stamp is the text that opens a point at time t, such as `[1700000000,"`.
// The series of an answer mostly have the same times, so a Writer keeps the
// stamp last used at each position in a series.
type stamp struct {
	t    int64
	size int // 0: unused
	text [stampWidth]byte
}

const (
	stampWidth = 24      // len(`[-9223372036854775.808,"`)
	maxStamps  = 1 << 14 // more than the steps of a range query
	// maxPointSize has room for a stamp, the longest float and punctuation.
	maxPointSize = stampWidth + 40
)

func (s *stamp) set(t int64) {
	s.t = t
	s.size = len(append(appendTime(append(s.text[:0], '['), t), ',', '"'))
}

// floatPoints writes one or more points, with commas between them.
func (w *Writer) floatPoints(points []promql.FPoint) {
	if missing := min(len(points), maxStamps) - len(w.stamps); missing > 0 {
		w.stamps = append(w.stamps, make([]stamp, missing)...)
	}
	buf := w.buf
	var previous []byte // the text of the value before, while it is in buf
	for i, p := range points {
		if len(buf) >= BufferSize {
			w.buf = buf
			w.flush()
			buf, previous = w.buf, nil
		}
		stamp := &w.stamps[i%maxStamps]
		if stamp.t != p.T || stamp.size == 0 {
			stamp.set(p.T)
		}
		// Copying a fixed width takes two moves, where append would call memmove.
		buf = slices.Grow(buf, maxPointSize)
		*(*[stampWidth]byte)(buf[len(buf) : len(buf)+stampWidth]) = stamp.text
		buf = buf[:len(buf)+stamp.size]

		if previous != nil && math.Float64bits(p.F) == math.Float64bits(points[i-1].F) {
			buf = append(buf, previous...)
		} else {
			start := len(buf)
			buf = appendFloat(buf, p.F)
			previous = buf[start:]
		}
		buf = append(buf, '"', ']', ',')
	}
	w.buf = buf[:len(buf)-1]
}

func (w *Writer) openPoint(t int64) {
	w.buf = append(appendTime(append(w.buf, '['), t), ',')
}

func (w *Writer) floatPoint(t int64, v float64) {
	w.openPoint(t)
	w.quotedFloat("", v)
	w.Raw("]")
}

func (w *Writer) quotedFloat(before string, v float64) {
	w.Raw(before)
	w.buf = append(appendFloat(append(w.buf, '"'), v), '"')
}

func (w *Writer) histogramPoint(p promql.HPoint) {
	w.openPoint(p.T)
	w.quotedFloat(`{"count":`, p.H.Count)
	w.quotedFloat(`,"sum":`, p.H.Sum)
	before, after := `,"buckets":[[`, "}]"
	for it := p.H.AllBucketIterator(); it.Next(); {
		bucket := it.At()
		if bucket.Count == 0 {
			continue
		}
		w.Raw(before)
		w.Raw(boundaryRule(bucket))
		w.quotedFloat(",", bucket.Lower)
		w.quotedFloat(",", bucket.Upper)
		w.quotedFloat(",", bucket.Count)
		before, after = "],[", "]]}]"
	}
	w.Raw(after)
}

// boundaryRule is the API's code for which of its bounds a bucket includes.
func boundaryRule(b histogram.Bucket[float64]) string {
	switch {
	case b.LowerInclusive && b.UpperInclusive:
		return "3"
	case b.LowerInclusive:
		return "1"
	case b.UpperInclusive:
		return "0"
	default:
		return "2"
	}
}
