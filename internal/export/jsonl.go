package export

import (
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/metadata"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/ingest/archive"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A jsonlSink writes an archive.
type jsonlSink struct {
	*textOutput
	rollups string
}

func (s jsonlSink) begin(survey *rollcallv1.ExportSurvey) error {
	return s.endEscaped(archive.AppendHeader(s.buffer, survey.KeyId, s.rollups))
}

func (s jsonlSink) describe(m *rollcallv1.ExportMetadata) error {
	return s.endEscaped(archive.AppendMetadata(s.buffer, m.Family, metadata.Metadata{Type: model.MetricType(m.Type), Help: m.Help, Unit: m.Unit}))
}

func (s jsonlSink) write(p *view.Piece) error { return s.endEscaped(archive.AppendPiece(s.buffer, p)) }

func (s jsonlSink) end() error { return s.endLine(archive.AppendEnd(s.buffer)) }

// endEscaped is endLine, after escaping the control characters that JSON lets through.
func (s jsonlSink) endEscaped(buffer []byte) error {
	const firstUnescaped = 0x7f
	if line := buffer[len(s.buffer):]; slices.ContainsFunc(line, func(c byte) bool { return c >= firstUnescaped }) {
		return s.endLine(append(s.buffer, safetext.Lines(string(line))...))
	}
	return s.endLine(buffer)
}
