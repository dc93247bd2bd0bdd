package archive

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

const (
	// MaxLineBytes leaves room for the largest row that can be exported.
	MaxLineBytes = 64 << 20
	// batchBytes is how much text goes into one commit.
	batchBytes    = 1 << 20
	byteOrderMark = "\ufeff"
)

// A part of an export, whose first line is gone, is known too: as events it would be silently wrong.
var firstLine = regexp.MustCompile(`^\s*\{(?:[^\n]*,)?\s*"rollcall"\s*:\s*"export"|^\s*\{"(?:labels|metadata)":\{[^\n]*(?:\},"(?:timestamps":\[|fold":\{|expiredThrough":)|"metric":"[^\n]*"type":[^\n]*\}\}\s*\n)`)

// Detect reports whether a file that begins with these bytes is an archive.
func Detect(head []byte) bool { return firstLine.Match(bytes.TrimPrefix(head, []byte(byteOrderMark))) }

// A Stage takes what no Writer can. A tsdb.Import is one.
type Stage interface {
	AddRolled(context.Context, []tsdb.Label, *tsdb.Rolled) error
}

// Read adds an archive to an import, whose stage l writes to. Its errors begin with the
// line. After one the import must be given up, since the lines before it have been added.
func Read(ctx context.Context, l *ingest.Load, imp Stage, src io.Reader) error {
	r := reader{load: l, imp: imp, writer: l.NewWriter(ingest.RemoteWrite2), keyID: l.SketchKey().ID()}
	source := &failingReader{Reader: src}
	lines := bufio.NewScanner(source)
	lines.Buffer(make([]byte, 64<<10), MaxLineBytes)
	number, uncommitted := 0, 0
	for lines.Scan() {
		number++
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte(byteOrderMark)))
		if len(text) == 0 {
			continue
		}
		if err := r.read(ctx, text); err != nil {
			// After a failed read the last line is cut short, which is not the cause.
			return cmp.Or(source.err, fmt.Errorf("line %d: %w", number, err))
		}
		r.writer.Locate(number)
		if uncommitted += len(text); uncommitted >= batchBytes {
			if err := l.Commit(r.writer); err != nil {
				return err
			}
			uncommitted = 0
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d: the line is longer than %d MiB", number+1, MaxLineBytes>>20)
	case err != nil:
		return err
	case r.header != nil:
		return fmt.Errorf("line %d: %w", number, errCutShort)
	}
	return l.Commit(r.writer)
}

// A failingReader remembers why it failed.
type failingReader struct {
	io.Reader
	err error
}

func (r *failingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

var errCutShort = fmt.Errorf("the export is incomplete, since it does not end with %s", AppendEnd(nil))

type reader struct {
	load   *ingest.Load
	imp    Stage
	writer *ingest.Writer
	keyID  string
	header *frame // nil outside an archive
	line
	rolled tsdb.Rolled
}

func (r *reader) read(ctx context.Context, text []byte) error {
	switch err := r.decode(text); {
	case err != nil && (text[len(text)-1] != '}' || r.scanner.Err != nil && r.scanner.Err.At == len(text)):
		return fmt.Errorf("the line is cut short, so the export is incomplete (%w)", err)
	case err != nil:
		return err
	case r.frame != nil && r.frame.Rollcall == begins:
		return r.begin()
	case r.header == nil:
		return fmt.Errorf(`an export must begin with its header, {"rollcall":%q,…}`, begins)
	case r.frame != nil && r.frame.Rollcall == ends:
		r.header = nil
		return nil
	case r.frame != nil:
		return fmt.Errorf("rollcall is %q or %q", begins, ends)
	case r.metadata != nil && len(r.labels) == 0:
		return r.addMetadata()
	}
	if err := r.checkShape(); err != nil {
		return err
	}
	if len(r.rows) > 0 {
		return r.addRows(ctx)
	}
	r.addSamples()
	return nil
}

func (r *reader) begin() error {
	switch {
	case r.header != nil:
		return fmt.Errorf("another export begins here, but %w", errCutShort)
	case r.frame.Version != formatVersion:
		return fmt.Errorf("the export has version %d, and this server reads version %d", r.frame.Version, formatVersion)
	case r.frame.Rollups != "":
		return errors.New("the export was made with --rollups, which is for analysis; one without has all that is stored, and can be imported")
	}
	r.header = r.frame
	return nil
}

var metricTypes = []model.MetricType{
	model.MetricTypeCounter, model.MetricTypeGauge, model.MetricTypeHistogram, model.MetricTypeGaugeHistogram,
	model.MetricTypeSummary, model.MetricTypeInfo, model.MetricTypeStateset, model.MetricTypeUnknown,
}

func (r *reader) addMetadata() error {
	m := r.metadata
	if !slices.Contains(metricTypes, m.Type) {
		return fmt.Errorf("a metric's type is one of %q", metricTypes)
	}
	r.writer.SetMetadata([]byte(m.Metric), m.Type, []byte(m.Help), []byte(m.Unit))
	return nil
}

func (r *reader) addSamples() {
	w, s := r.writer, &r.samples
	w.BeginStored(r.labels)
	for i, t := range s.T {
		var start int64
		if len(s.Start) > 0 {
			start = s.Start[i]
		}
		switch {
		case len(r.exemplars) > 0:
			w.AddExemplar(t, s.V[i], r.exemplars[i])
		case len(s.H) > 0 && !s.H[i].IsZero():
			w.AddHistogram(start, t, s.H[i])
		case len(s.Notes) > 0 && s.Notes[i] != nil:
			w.AddVersioned(t, s.V[i], s.Notes[i])
		default:
			_ = w.Add(start, t, s.V[i]) // the commit tells of it
		}
	}
}

func (r *reader) addRows(ctx context.Context) error {
	if r.fold != nil && len(r.fold.Unique) > 0 && r.header.KeyID != r.keyID {
		return fmt.Errorf("these sketches were made under the key %.64q, and this server's is %q: under another key every user would count anew, "+
			"so set sketch_key_file to a copy of the first server's sketch.key", r.header.KeyID, r.keyID)
	}
	width := int64(downsample.Hour)
	if r.expired == nil {
		width = r.fold.Granularity
	}
	rows := &r.rolled.Hourly
	rows.ResetFor(r.fold)
	for i := range r.rows {
		if err := r.rows[i].appendTo(rows, r.fold, width); err != nil {
			return fmt.Errorf("rows: item %d: %w", i+1, err)
		}
	}
	if r.expired != nil {
		return r.addExpired(ctx)
	}
	for i := range r.rows {
		r.writer.AddRow(r.labels, r.fold, raw.RowOf(rows, i, width, true))
	}
	return nil
}

func (r *reader) addExpired(ctx context.Context) error {
	if err := cmp.Or(r.labels.NormalizeSeries(), checkThinned(&r.samples, r.rows[0].Start, r.rows[len(r.rows)-1].End)); err != nil {
		return err
	}
	for _, l := range r.labels {
		if r.fold != nil && r.fold.Folds(string(l.Name)) {
			return fmt.Errorf("the series has the label %.64q, which its fold does not keep", l.Name)
		}
	}
	r.rolled.Fold, r.rolled.Thinned, r.rolled.Through = r.fold, r.samples, *r.expired
	if err := r.imp.AddRolled(ctx, r.labels, &r.rolled); err != nil {
		return err
	}
	r.load.CountRows(len(r.rows))
	return nil
}

// checkThinned does for the histograms of expired hours what a Writer does for raw ones.
func checkThinned(s *raw.Samples, after, through int64) error {
	for i, t := range s.T {
		if t <= after || t > through {
			return errors.New("the timestamps must ascend within the rows")
		}
		if after = t; len(s.H) > 0 && !s.H[i].IsZero() {
			if err := s.H[i].Validate(); err != nil {
				return fmt.Errorf("invalid histogram: %w", err)
			}
		}
	}
	s.MayBeStale = true
	return nil
}
