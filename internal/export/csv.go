package export

import (
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/ingest/archive"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A csvSink writes a line for each sample or row, with a column for each label that the survey found.
type csvSink struct {
	*textOutput
	noMetadata
	report           *report
	rows             bool
	labels, sketched []string
}

func (s *csvSink) begin(survey *rollcallv1.ExportSurvey) error {
	s.labels, s.sketched = slices.DeleteFunc(survey.Labels, func(name string) bool { return name == model.MetricNameLabel }), survey.Sketched
	last := []string{"timestamp", "value", "histogram"}
	if s.rows {
		last = []string{"start_time", "end_time", "count", "sum", "min", "max", "first", "last"}
		for _, name := range s.sketched {
			last = append(last, "unique_"+name)
		}
	}
	first := []string{"metric"}
	header := slices.Concat(first, safetext.Columns(s.labels, slices.Concat(first, last)...), last)
	return s.endLine(s.report.csv.AppendCells(s.buffer, header...))
}

func (*csvSink) end() error { return nil }

func (s *csvSink) write(p *view.Piece) (err error) {
	cells := []string{p.Labels.Get(model.MetricNameLabel)}
	for _, name := range s.labels {
		cells = append(cells, p.Labels.Get(name))
	}
	prefix := append(s.report.csv.AppendCells(nil, cells...), ',')
	for i := 0; i < p.Samples.Len() && err == nil; i++ {
		err = s.endLine(s.appendSample(append(s.buffer, prefix...), p, i))
	}
	for i := 0; i < len(p.Rows) && err == nil; i++ {
		err = s.endLine(s.appendRow(append(s.buffer, prefix...), p, &p.Rows[i]))
	}
	return err
}

func (s *csvSink) appendSample(line []byte, p *view.Piece, i int) []byte {
	line = append(safetext.AppendTime(line, p.Samples.T[i]), ',')
	if h := histogramAt(p, i); h != nil {
		return s.report.csv.AppendCells(line, "", string(h))
	}
	v := p.Samples.V[i]
	if math.IsNaN(v) && math.Float64bits(v) != value.NormalNaN {
		s.report.payloads.add(p.Labels)
	}
	return append(safetext.AppendNumber(line, v), ',')
}

// histogramAt returns a sample's histogram as JSON, or nil if it is a float.
func histogramAt(p *view.Piece, i int) []byte {
	if len(p.Samples.H) == 0 || p.Samples.H[i].IsZero() {
		return nil
	}
	return archive.AppendHistogram(nil, p.Samples.H[i])
}

func (s *csvSink) appendRow(line []byte, p *view.Piece, r *view.Row) []byte {
	line = safetext.AppendTime(append(safetext.AppendTime(line, r.Start), ','), r.End)
	for _, v := range [...]float64{r.Count, r.Sum, r.Min, r.Max} {
		line = safetext.AppendNumber(append(line, ','), v)
	}
	var unique []string
	if p.Fold == nil {
		line = safetext.AppendNumber(append(safetext.AppendNumber(append(line, ','), r.First), ','), r.Last)
	} else {
		line, unique = append(line, ",,"...), p.Fold.Unique
		s.report.rules.add(p.Labels)
	}
	for _, name := range s.sketched {
		line = append(line, ',')
		if i := slices.Index(unique, name); i >= 0 {
			line = strconv.AppendUint(line, r.Sketches[i].Estimate, 10)
		}
	}
	return line
}
