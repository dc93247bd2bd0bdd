package export

import (
	"maps"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
)

// Labels are a map, so that the files of all exports have one schema.
type parquetSample struct {
	Metric    string            `parquet:"metric"`
	Labels    map[string]string `parquet:"labels"`
	Timestamp int64             `parquet:"timestamp,timestamp(millisecond),delta"`
	Value     *float64          `parquet:"value"`
	Histogram *string           `parquet:"histogram,plain"`
}

// The leaves of parquetSample.
const (
	metricColumn = iota
	labelNameColumn
	labelValueColumn
	timestampColumn
	valueColumn
	histogramColumn
)

type parquetRollup struct {
	Metric   string            `parquet:"metric"`
	Labels   map[string]string `parquet:"labels"`
	Start    int64             `parquet:"start_time,timestamp(millisecond)"`
	End      int64             `parquet:"end_time,timestamp(millisecond)"`
	Count    float64           `parquet:"count"`
	Sum      float64           `parquet:"sum"`
	Min      float64           `parquet:"min"`
	Max      float64           `parquet:"max"`
	First    *float64          `parquet:"first"`
	Last     *float64          `parquet:"last"`
	Fold     *string           `parquet:"fold"`
	KeyID    *string           `parquet:"key_id"`
	Sketches []parquetSketch   `parquet:"sketches,list"`
}

type parquetSketch struct {
	Label    string `parquet:"label"`
	Estimate int64  `parquet:"estimate"`
	HLL      []byte `parquet:"hll,plain"`
	Hashes   []byte `parquet:"hashes,plain"`
}

// writeSamples goes column by column, which spares reflecting on the same labels for each sample.
func (s *parquetSink) writeSamples(ls labels.Labels, b *batch) error {
	bytes := ls.ByteSize()
	for _, h := range b.histograms {
		bytes += uint64(len(h))
	}
	if err := s.reserve(len(b.times), int(bytes)); err != nil {
		return err
	}
	for column, writer := range s.writer.ColumnWriters() {
		s.values = appendColumn(s.values[:0], column, ls, b)
		if _, err := writer.WriteRowValues(s.values); err != nil {
			return err
		}
	}
	return nil
}

func appendColumn(dst []parquet.Value, column int, ls labels.Labels, b *batch) []parquet.Value {
	switch {
	case column == timestampColumn:
		for _, t := range b.times {
			dst = append(dst, parquet.Int64Value(t).Level(0, 0, column))
		}
	case column == valueColumn && len(b.values) > 0:
		for _, v := range b.values {
			dst = append(dst, parquet.DoubleValue(v).Level(0, 1, column))
		}
	case column == histogramColumn && len(b.histograms) > 0:
		for _, h := range b.histograms {
			dst = append(dst, parquet.ByteArrayValue(h).Level(0, 1, column))
		}
	default:
		cell := sharedCell(column, ls)
		for range b.times {
			dst = append(dst, cell...)
		}
	}
	return dst
}

// sharedCell returns what all the rows of a batch have in a column.
func sharedCell(column int, ls labels.Labels) []parquet.Value {
	var cell []parquet.Value
	switch column {
	case metricColumn:
		return append(cell, parquet.ValueOf(ls.Get(model.MetricNameLabel)).Level(0, 0, column))
	case labelNameColumn, labelValueColumn:
		ls.Range(func(l labels.Label) {
			text := l.Name
			if column == labelValueColumn {
				text = l.Value
			}
			if l.Name != model.MetricNameLabel {
				cell = append(cell, parquet.ValueOf(text).Level(min(len(cell), 1), 1, column))
			}
		})
	}
	if len(cell) == 0 {
		cell = append(cell, parquet.NullValue().Level(0, 0, column))
	}
	return cell
}

func (s *parquetSink) writeRows(series *rowSeries) error {
	out := parquetRollup{Metric: series.Labels.Get(model.MetricNameLabel), Labels: series.Labels.Map()}
	delete(out.Labels, model.MetricNameLabel)
	if series.Fold != nil {
		out.Fold, out.KeyID = new(string(series.Fold.text)), &series.keyID
	}
	bytes := int(series.Labels.ByteSize())
	for _, r := range series.Rows {
		out.Start, out.End = r.Start.UnixMilli(), r.End.UnixMilli()
		out.Count, out.Sum, out.Min, out.Max = float64(r.Count), float64(r.Sum), float64(r.Min), float64(r.Max)
		out.First, out.Last, out.Sketches = (*float64)(r.First), (*float64)(r.Last), out.Sketches[:0]
		for _, label := range slices.Sorted(maps.Keys(r.Sketches)) {
			sketch := r.Sketches[label]
			out.Sketches = append(out.Sketches, parquetSketch{label, sketch.Estimate, sketch.HLL, sketch.Hashes})
			bytes += len(sketch.HLL) + len(sketch.Hashes)
		}
		if err := s.reserve(1, bytes); err != nil {
			return err
		}
		if _, err := s.writer.WriteRows([]parquet.Row{s.schema.Deconstruct(nil, &out)}); err != nil {
			return err
		}
		bytes = 0
	}
	return nil
}
