package export

import (
	"bytes"
	"encoding/binary"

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
	encoder *archive.Encoder
}

func newJSONLSink(out *textOutput, rollups string) jsonlSink {
	return jsonlSink{out, rollups, new(archive.Encoder)}
}

func (s jsonlSink) begin(survey *rollcallv1.ExportSurvey) error {
	return s.endEscaped(archive.AppendHeader(s.buffer, survey.KeyId, s.rollups))
}

func (s jsonlSink) describe(m *rollcallv1.ExportMetadata) error {
	return s.endEscaped(archive.AppendMetadata(s.buffer, m.Family, metadata.Metadata{Type: model.MetricType(m.Type), Help: m.Help, Unit: m.Unit}))
}

func (s jsonlSink) write(p *view.Piece) error {
	return s.endEscaped(s.encoder.AppendPiece(s.buffer, p))
}

func (s jsonlSink) end() error { return s.endLine(archive.AppendEnd(s.buffer)) }

// endEscaped is endLine, after escaping the control characters that JSON lets through.
func (s jsonlSink) endEscaped(buffer []byte) error {
	if line := buffer[len(s.buffer):]; mayHaveControls(line) {
		return s.endLine(append(s.buffer, safetext.Lines(string(line))...))
	}
	return s.endLine(buffer)
}

// mayHaveControls is false for ASCII without DEL.
func mayHaveControls(line []byte) bool {
	var all uint64
	rest := line
	for ; len(rest) >= 8; rest = rest[8:] {
		all |= binary.LittleEndian.Uint64(rest)
	}
	for _, c := range rest {
		all |= uint64(c)
	}
	return all&0x80808080_80808080 != 0 || bytes.IndexByte(line, 0x7f) >= 0
}
