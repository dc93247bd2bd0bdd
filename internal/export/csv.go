package export

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/api/pbjson"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

// A csvSink writes a line for each sample or row, with a column for each label that the survey found.
type csvSink struct {
	*textOutput
	report           *report
	labels, sketched []string
}

func newCSVSink(out *textOutput, found *survey, rows bool, report *report) (*csvSink, error) {
	s := &csvSink{textOutput: out, report: report, sketched: slices.Sorted(maps.Keys(found.sketched))}
	s.labels = slices.DeleteFunc(slices.Sorted(maps.Keys(found.labels)), func(name string) bool { return name == model.MetricNameLabel })
	last := []string{"timestamp", "value", "histogram"}
	if rows {
		last = []string{"start_time", "end_time", "count", "sum", "min", "max", "first", "last"}
		for _, name := range s.sketched {
			last = append(last, "unique_"+name)
		}
	}
	first := []string{"metric"}
	header := slices.Concat(first, safetext.Columns(s.labels, slices.Concat(first, last)...), last)
	return s, s.endLine(report.csv.AppendCells(s.buffer, header...))
}

// prefix returns the cells of a series' labels, and a comma.
func (s *csvSink) prefix(ls labels.Labels) ([]byte, error) {
	cells := make([]string, len(s.labels)+2)
	err := ls.Validate(func(l labels.Label) error {
		if i, found := slices.BinarySearch(s.labels, l.Name); found {
			cells[1+i] = l.Value
		} else if l.Name == model.MetricNameLabel {
			cells[0] = l.Value
		} else {
			return errNoColumn(l.Name)
		}
		return nil
	})
	return s.report.csv.AppendCells(nil, cells...), err
}

func errNoColumn(label string) error {
	return fmt.Errorf("the label %q has no column, since it first arrived during the export: export again", label)
}

func (s *csvSink) writeSamples(ls labels.Labels, b *batch) error {
	prefix, err := s.prefix(ls)
	for i := 0; i < len(b.times) && err == nil; i++ {
		line := append(safetext.AppendTime(append(s.buffer, prefix...), b.times[i]), ',')
		if len(b.histograms) > 0 {
			err = s.endLine(s.report.csv.AppendCells(line, "", string(b.histograms[i])))
			continue
		}
		v := b.values[i]
		if math.IsNaN(v) && math.Float64bits(v) != value.NormalNaN {
			s.report.payloads.add(ls, 1)
		}
		err = s.endLine(append(safetext.AppendNumber(line, v), ','))
	}
	return err
}

func (s *csvSink) writeRows(series *rowSeries) error {
	if series.Fold != nil {
		s.report.rules.add(series.Labels, len(series.Rows))
		for _, name := range series.Fold.Unique {
			if !slices.Contains(s.sketched, name) {
				return errNoColumn(name)
			}
		}
	}
	prefix, err := s.prefix(series.Labels)
	for i := 0; i < len(series.Rows) && err == nil; i++ {
		err = s.endLine(s.appendRow(append(s.buffer, prefix...), &series.Rows[i]))
	}
	return err
}

func (s *csvSink) appendRow(line []byte, r *row) []byte {
	line = append(safetext.AppendTime(line, r.Start.UnixMilli()), ',')
	line = safetext.AppendTime(line, r.End.UnixMilli())
	for _, v := range [...]*pbjson.Double{&r.Count, &r.Sum, &r.Min, &r.Max, r.First, r.Last} {
		if line = append(line, ','); v != nil {
			line = safetext.AppendNumber(line, float64(*v))
		}
	}
	for _, name := range s.sketched {
		line = append(line, ',')
		if sketch, ok := r.Sketches[name]; ok {
			line = appendInt(line, sketch.Estimate)
		}
	}
	return line
}
