// Package export copies raw samples or rollups from a server to JSON Lines, CSV or Parquet.
//
// An export begins with a survey of the daily rollups, which tells what days and
// labels there are. It then goes part by part: a part is one UTC day, or one value
// of a label on one day. Each part is streamed series by series to a sink, which is
// one of the formats. So memory does not grow with the samples, and only one file
// is open at a time.
//
// Remote read does not tell what it lacks, and passes off the rows of events as
// samples. So a part's hourly rollups are read beside its samples: they show
// which series a rule has folded, and in which hours only a rollup is left.
//
// Files are written under other names, and take their own once all are complete.
package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

// A Request is the selectors and flags of an export, as they were typed.
type Request struct {
	Selectors   []string
	Start, End  string
	Rollups     string // hour, day or fine; empty for raw samples
	Format      string // jsonl, csv or parquet; empty to go by Output
	Output      string // empty or "-" for standard output
	PartitionBy string
	Overwrite   bool
}

// Streams are where an export prints. Progress is nil unless someone is watching.
type Streams struct{ Stdout, Stderr, Progress io.Writer }

const (
	formatJSONL   = "jsonl"
	formatCSV     = "csv"
	formatParquet = "parquet"

	resolutionHour = "hour"
	resolutionDay  = "day"
	resolutionFine = "fine"
)

// A sink is a format. It gets either samples or rows, and must not keep them.
type sink interface {
	writeSamples(labels.Labels, *batch) error
	writeRows(*rowSeries) error
	beginPart(part)
	endPart() error
}

type exporter struct {
	Request
	server     client.Client
	began      time.Time
	selectors  []selector
	start, end int64 // the end is left out

	sink     sink
	report   report
	progress tally
}

// Run does an export. It tells stderr of all that the output lacks.
func Run(ctx context.Context, server client.Client, r Request, streams Streams) error {
	e := &exporter{Request: r, server: server, began: time.Now()}
	if err := e.parse(); err != nil {
		return err
	}
	e.progress.Out, e.progress.unit = streams.Progress, e.unit()
	err := e.run(ctx, streams.Stdout)
	e.progress.Clear()
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	for _, warning := range e.report.warnings() {
		fmt.Fprintln(streams.Stderr, "warning:", safetext.Lines(warning))
	}
	if e.progress.written == 0 {
		fmt.Fprintf(streams.Stderr, "warning: found no %s to export\n", e.unit())
	} else if e.Output != "" {
		fmt.Fprintf(streams.Stderr, "Wrote %d %s to %s.\n", e.progress.written, e.unit(), e.Output)
	}
	return nil
}

func (e *exporter) unit() string {
	if e.Rollups == "" {
		return "samples"
	}
	return "rows"
}

func (e *exporter) parse() error {
	if e.Output == "-" {
		e.Output = ""
	}
	if e.Format == "" {
		byExtension := map[string]string{".csv": formatCSV, ".parquet": formatParquet}
		e.Format = cmp.Or(byExtension[strings.ToLower(filepath.Ext(e.Output))], formatJSONL)
	}
	for _, text := range e.Selectors {
		matchers, err := parser.NewParser(parser.Options{}).ParseMetricSelector(text)
		if err != nil {
			return fmt.Errorf(`%q is not a selector, such as up{job="node"}: %w`, text, err)
		}
		e.selectors = append(e.selectors, matchers)
	}
	var startErr, endErr error
	e.start, startErr = client.ParseTime("--start", e.Start, e.began, 0)
	e.end, endErr = client.ParseTime("--end", e.End, e.began, client.Forever)
	switch err := errors.Join(startErr, endErr); {
	case err != nil:
		return err
	case e.end <= e.start:
		return fmt.Errorf("the end, %s, is not after the start, %s", client.FormatTime(e.end), client.FormatTime(e.start))
	case e.Format == formatParquet && e.Output == "":
		return errors.New("--format parquet needs a folder: name one with --output")
	case e.Format != formatParquet && e.PartitionBy != "":
		return errors.New("--partition-by is for --format parquet")
	}
	return nil
}

func (e *exporter) run(ctx context.Context, stdout io.Writer) error {
	switch {
	case e.Output == "":
		return e.writeText(ctx, stdout)
	case e.Format == formatParquet:
		return stage(e.Output, e.Overwrite, func(folder *staging) error {
			return e.copyAll(ctx, func(*survey) (sink, error) { return newParquetSink(folder, e.Request), nil })
		})
	}
	dir, name := filepath.Split(e.Output)
	if name == "" {
		return fmt.Errorf("%s is a folder, and only Parquet is written to one", e.Output)
	}
	return stage(cmp.Or(dir, "."), e.Overwrite, func(folder *staging) error {
		file, err := folder.create(name)
		if err == nil {
			err = e.writeText(ctx, file)
		}
		if err != nil {
			return err
		}
		return folder.finish()
	})
}

func (e *exporter) writeText(ctx context.Context, to io.Writer) error {
	out := &textOutput{to: to}
	err := e.copyAll(ctx, func(s *survey) (sink, error) {
		if e.Format == formatCSV {
			return newCSVSink(out, s, e.Rollups != "", &e.report)
		}
		return &jsonlSink{out}, nil
	})
	return out.end(err)
}

func (e *exporter) copyAll(ctx context.Context, newSink func(*survey) (sink, error)) error {
	s, err := e.survey(ctx)
	if err != nil {
		return err
	}
	if e.sink, err = newSink(s); err != nil {
		return err
	}
	e.progress.total = s.total
	for _, p := range s.sortedParts() {
		e.progress.beginPart(p.date(), s.parts[p])
		e.sink.beginPart(p)
		switch e.Rollups {
		case "":
			err = e.copySamples(ctx, p, s.hasCounters)
		case resolutionFine:
			err = e.copyFineRows(ctx, p)
		default:
			err = e.copyRows(ctx, p)
		}
		if err == nil {
			err = e.sink.endPart()
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
