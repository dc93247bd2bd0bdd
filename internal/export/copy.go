package export

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize/english"

	"github.com/rollcall-tsdb/rollcall/api/pieces"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/dial"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A sink is a format. It gets its methods called in this order.
type sink interface {
	begin(*rollcallv1.ExportSurvey) error
	describe(*rollcallv1.ExportMetadata) error
	write(*view.Piece) error
	end() error
}

// noMetadata is for the formats that the server sends none for.
type noMetadata struct{}

func (noMetadata) describe(*rollcallv1.ExportMetadata) error { return nil }

// copyTo passes the server's answer to a sink.
func (e *exporter) copyTo(ctx context.Context, to sink) error {
	stream, err := e.server.Export(ctx, &e.request)
	if err != nil {
		return dial.Explain(err)
	}
	first, err := stream.Recv()
	if err != nil {
		return dial.Explain(err)
	}
	if e.survey = first.Survey; e.survey == nil {
		return errors.New("the server's answer does not begin with a survey")
	}
	if err := to.begin(e.survey); err != nil {
		return err
	}
	var kinds raw.Kinds
	for {
		m, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return to.end()
		} else if err != nil {
			return fmt.Errorf("the export broke off: %w", dial.Explain(err))
		}
		if err := e.copyMessage(m, &kinds, to); err != nil {
			return err
		}
		e.bar.Show(m.Done, e.survey.Steps, e.written.String())
	}
}

func (e *exporter) copyMessage(m *rollcallv1.ExportResponse, kinds *raw.Kinds, to sink) error {
	for _, description := range m.Metadata {
		if err := to.describe(description); err != nil {
			return err
		}
	}
	for _, encoded := range m.Pieces {
		p, err := pieces.Decode(encoded, kinds)
		if err != nil {
			return err
		}
		if e.Format != formatJSONL {
			e.report.dropStale(p)
		}
		if !e.written.add(p) {
			continue
		}
		if err := to.write(p); err != nil {
			return err
		}
	}
	return nil
}

// A tally counts what has been written.
type tally struct{ samples, exemplars, rows int }

// add reports whether the piece has anything.
func (t *tally) add(p *view.Piece) bool {
	switch {
	case len(p.Rows) > 0:
		t.rows += len(p.Rows)
	case p.Exemplars:
		t.exemplars += p.Samples.Len()
	default:
		t.samples += p.Samples.Len()
	}
	return len(p.Rows)+p.Samples.Len() > 0
}

func (t tally) String() string {
	var parts []string
	for i, count := range [...]int{t.samples, t.exemplars, t.rows} {
		if count > 0 {
			parts = append(parts, english.Plural(count, [...]string{"sample", "exemplar", "row"}[i], ""))
		}
	}
	return english.WordSeries(parts, "and")
}
