package export

import (
	"encoding/json"
	"fmt"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

// A jsonlSink writes a line for each batch or row. Each line stands alone.
type jsonlSink struct{ *textOutput }

func (s *jsonlSink) writeSamples(ls labels.Labels, b *batch) error {
	line := appendLabels(append(s.buffer, `{"labels":`...), ls)
	line = appendList(line, "timestamps", b.times, appendInt)
	line = appendList(line, "values", b.values, appendFloat)
	line = appendList(line, "histograms", b.histograms, appendText)
	return s.endLine(append(line, '}'))
}

func (s *jsonlSink) writeRows(series *rowSeries) error {
	prefix := appendLabels([]byte(`{"labels":`), series.Labels)
	if series.Fold != nil {
		prefix = fmt.Appendf(prefix, `,"fold":%s,"keyId":%q`, safetext.Lines(string(series.Fold.text)), series.keyID)
	}
	for _, r := range series.Rows {
		object, err := json.Marshal(r)
		if err != nil {
			return err
		}
		line := append(append(s.buffer, prefix...), ',')
		if err := s.endLine(append(line, safetext.Lines(string(object[1:]))...)); err != nil {
			return err
		}
	}
	return nil
}
