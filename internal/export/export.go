// Package export copies series from a server to JSON Lines, CSV or Parquet.
//
// The server sends a survey, and then pieces of series by day. Each goes straight to
// a sink, which is one of the formats. So memory does not grow with the samples, and
// only one file is open at a time. JSON Lines is package archive's, and holds all that is
// stored. CSV and Parquet are tables for analysis, and a report tells what they left out.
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
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/prometheus/prometheus/promql/parser"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/dial"
	"github.com/rollcall-tsdb/rollcall/internal/progress"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

// A Request is the selectors and flags of an export, as they were typed.
type Request struct {
	Selectors   []string
	Start, End  string
	Rollups     string // hour, day or fine; empty for what is stored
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
)

var rollupContents = map[string]rollcallv1.ExportContent{
	"fine": rollcallv1.ExportContent_EXPORT_CONTENT_FINE_ROWS,
	"hour": rollcallv1.ExportContent_EXPORT_CONTENT_HOURLY_ROWS,
	"day":  rollcallv1.ExportContent_EXPORT_CONTENT_DAILY_ROWS,
}

type exporter struct {
	Request
	server  rollcallv1.ExportServiceClient
	request rollcallv1.ExportRequest
	survey  *rollcallv1.ExportSurvey
	report  report
	gzipped bool
	written tally
	bar     progress.Bar
}

// Run does an export. It tells stderr of all that the output lacks.
func Run(ctx context.Context, server client.Client, r Request, streams Streams) error {
	e := &exporter{Request: r, bar: progress.Bar{Out: streams.Progress}}
	if err := errors.Join(e.chooseFormat(), e.makeRequest()); err != nil {
		return err
	}
	conn, err := dial.Server(server)
	if err != nil {
		return err
	}
	defer conn.Close()
	e.server = rollcallv1.NewExportServiceClient(conn)
	err = e.run(ctx, streams.Stdout)
	e.bar.Clear()
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	for _, warning := range e.report.warnings(e.survey, e.Rollups) {
		fmt.Fprintln(streams.Stderr, "warning:", safetext.Lines(warning))
	}
	if e.written == (tally{}) {
		fmt.Fprintln(streams.Stderr, "warning: found nothing to export")
	} else if e.Output != "" {
		fmt.Fprintf(streams.Stderr, "Wrote %s to %s.\n", e.written, e.Output)
	}
	return nil
}

func (e *exporter) chooseFormat() error {
	if e.Output == "-" {
		e.Output = ""
	}
	byExtension := map[string]string{".csv": formatCSV, ".parquet": formatParquet}
	name, gzipped := strings.CutSuffix(strings.ToLower(e.Output), ".gz")
	e.gzipped = gzipped
	if extension := filepath.Ext(name); e.Format == "" && slices.Contains([]string{".tsv", ".xlsx", ".xls"}, extension) {
		return fmt.Errorf("there is no export as %s: name the output .csv, .jsonl or .parquet, or give --format", extension)
	}
	switch e.Format = cmp.Or(e.Format, byExtension[filepath.Ext(name)], formatJSONL); {
	case e.Format == formatParquet && e.Output == "":
		return errors.New("--format parquet needs a folder: name one with --output")
	case e.Format != formatParquet && e.PartitionBy != "":
		return errors.New("--partition-by is for --format parquet")
	}
	return nil
}

func (e *exporter) makeRequest() error {
	for _, text := range e.Selectors {
		if _, err := parser.NewParser(parser.Options{}).ParseMetricSelector(text); err != nil {
			return fmt.Errorf(`%q is not a selector, such as up{job="node"}: %w`, text, err)
		}
	}
	r := &e.request
	r.Match, r.OrderBy, r.Content = e.Selectors, e.PartitionBy, rollupContents[e.Rollups]
	if e.Rollups == "" && e.Format != formatJSONL {
		r.Content = rollcallv1.ExportContent_EXPORT_CONTENT_RAW_SAMPLES
	}
	now := time.Now()
	start, startErr := client.ParseTime("--start", e.Start, now, 0)
	end, endErr := client.ParseTime("--end", e.End, now, client.Forever)
	if err := errors.Join(startErr, endErr); err != nil {
		return err
	}
	if end <= start {
		return fmt.Errorf("the end, %s, is not after the start, %s", client.FormatTime(end), client.FormatTime(start))
	}
	if r.End = timestamppb.New(time.UnixMilli(end)); e.Start != "" {
		r.Start = timestamppb.New(time.UnixMilli(start))
	}
	return nil
}

func (e *exporter) run(ctx context.Context, stdout io.Writer) error {
	switch {
	case e.Output == "":
		return e.writeText(ctx, stdout)
	case e.Format == formatParquet:
		return stage(e.Output, e.Overwrite, func(folder *staging) error {
			return e.copyTo(ctx, newParquetSink(folder, e.Request))
		})
	}
	dir, name := filepath.Split(e.Output)
	if name == "" {
		return fmt.Errorf("%s is a folder, and only Parquet is written to one", e.Output)
	}
	return stage(cmp.Or(dir, "."), e.Overwrite, func(folder *staging) error {
		file, err := folder.create(name)
		if err == nil {
			err = e.writeFile(ctx, file)
		}
		if err != nil {
			return err
		}
		return folder.finish()
	})
}

func (e *exporter) writeFile(ctx context.Context, file io.Writer) error {
	if !e.gzipped {
		return e.writeText(ctx, file)
	}
	compressor := gzip.NewWriter(file)
	return cmp.Or(e.writeText(ctx, compressor), compressor.Close())
}

func (e *exporter) writeText(ctx context.Context, to io.Writer) error {
	out := &textOutput{to: to}
	if e.Format == formatCSV {
		return out.close(e.copyTo(ctx, &csvSink{textOutput: out, report: &e.report, rows: e.Rollups != ""}))
	}
	return out.close(e.copyTo(ctx, newJSONLSink(out, e.Rollups)))
}
