package export

import (
	"errors"
	"sync"

	"github.com/parquet-go/parquet-go"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/ingest/archive"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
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
	numColumns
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
func (s *parquetSink) writeSamples(p *view.Piece) error {
	bytes, histograms := int(p.Labels.ByteSize()), make([][]byte, len(p.Samples.H))
	for i := range histograms {
		histograms[i] = histogramAt(p, i)
		bytes += len(histograms[i])
	}
	if err := s.turnTo(p, p.Samples.T[0]); err != nil {
		return err
	}
	if err := s.reserve(p.Samples.Len(), bytes); err != nil {
		return err
	}
	// Each label is a value of each row, in two columns, which are most of the work.
	var columns sync.WaitGroup
	var failures [numColumns]error
	for column, writer := range s.writer.ColumnWriters() {
		write := func() {
			s.values[column] = appendColumn(s.values[column][:0], column, p, histograms)
			_, failures[column] = writer.WriteRowValues(s.values[column])
		}
		if p.Samples.Len() >= minSharedRows {
			columns.Go(write)
		} else {
			write()
		}
	}
	columns.Wait()
	return errors.Join(failures[:]...)
}

// minSharedRows is the size of a piece from which its columns are worth a goroutine each.
const minSharedRows = 200

func appendColumn(dst []parquet.Value, column int, p *view.Piece, histograms [][]byte) []parquet.Value {
	null := parquet.NullValue().Level(0, 0, column)
	switch {
	case column == timestampColumn:
		for _, t := range p.Samples.T {
			dst = append(dst, parquet.Int64Value(t).Level(0, 0, column))
		}
	case column == valueColumn:
		for i, v := range p.Samples.V {
			if dst = append(dst, parquet.DoubleValue(v).Level(0, 1, column)); len(histograms) > 0 && histograms[i] != nil {
				dst[i] = null
			}
		}
	case column == histogramColumn && len(histograms) > 0:
		for i, h := range histograms {
			if dst = append(dst, parquet.ByteArrayValue(h).Level(0, 1, column)); h == nil {
				dst[i] = null
			}
		}
	default:
		cell := sharedCell(column, p.Labels)
		for range p.Samples.T {
			dst = append(dst, cell...)
		}
	}
	return dst
}

// sharedCell returns what all the rows of a piece have in a column.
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

func (s *parquetSink) writeRows(p *view.Piece) error {
	if err := s.turnTo(p, p.Rows[0].Start); err != nil {
		return err
	}
	out := parquetRollup{Metric: p.Labels.Get(model.MetricNameLabel), Labels: p.Labels.Map()}
	delete(out.Labels, model.MetricNameLabel)
	if p.Fold != nil {
		out.Fold, out.KeyID = new(string(archive.AppendFold(nil, p.Fold))), &s.keyID
	}
	bytes := int(p.Labels.ByteSize())
	for _, r := range p.Rows {
		out.Start, out.End, out.Count, out.Sum, out.Min, out.Max, out.Sketches = r.Start, r.End, r.Count, r.Sum, r.Min, r.Max, out.Sketches[:0]
		if p.Fold == nil {
			out.First, out.Last = &r.First, &r.Last
		}
		for i, sketch := range r.Sketches {
			out.Sketches = append(out.Sketches, parquetSketch{p.Fold.Unique[i], int64(sketch.Estimate), sketch.HLL, sketch.Hashes})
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
