package main

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/importer"
)

type importCommand struct {
	Files     []string      `arg:"" optional:"" name:"file" help:"The files to import, plain or gzipped, or - for standard input. With --from, selectors of the series to copy."`
	Metric    string        `placeholder:"NAME" help:"Import events, as JSON Lines, a JSON array, CSV or TSV, under this name."`
	Time      string        `placeholder:"FIELD" help:"The field with an event's time. By default timestamp, and else now."`
	Value     string        `placeholder:"FIELD" help:"The field with an event's value. By default every value is 1."`
	Dates     *string       `enum:"dmy,mdy" placeholder:"dmy|mdy" help:"How to read a date such as 01/02/2024."`
	Decimal   *string       `enum:"point,comma" placeholder:"point|comma" help:"The decimal mark of numbers such as 1.234 and 1,234."`
	Format    *string       `enum:"events,opentsdb,openmetrics,prometheus,export" placeholder:"FORMAT" help:"events, opentsdb, openmetrics, prometheus or export. By default, each file's content tells."`
	Replace   bool          `help:"Take the place of what each imported metric has in the period. Needs an admin token."`
	Start     string        `placeholder:"TIME" help:"First time to replace or to copy: now-1h, 2026-03-24, 2026-03-24T15:00:00Z or Unix seconds. By default, that of the first sample."`
	End       string        `placeholder:"TIME" help:"First time to leave out. By default, just after the last sample."`
	From      string        `placeholder:"URL" help:"Copy the history of this Prometheus. The URL may hold a user and a password."`
	FromToken string        `placeholder:"TOKEN" help:"Bearer token to send to the Prometheus."`
	Window    time.Duration `default:"6h" help:"How much of the history is copied in one step."`
	Restart   bool          `help:"Copy again what an earlier run has copied."`
	Server    serverFlags   `embed:""`
}

func (c *importCommand) Run() error {
	streams := importer.Streams{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if isTerminal(os.Stderr) {
		streams.Progress = os.Stderr
	}
	// An interrupt must end the process at once. It also ends whatever feeds standard input, which looks like the end of a file.
	return importer.Run(context.Background(), importer.Request{
		Server: client.Client(c.Server), Args: c.Files, Metric: c.Metric, Time: c.Time, Value: c.Value,
		Dates: *cmp.Or(c.Dates, new("")), Decimal: *cmp.Or(c.Decimal, new("")), Format: *cmp.Or(c.Format, new("")),
		Replace: c.Replace, Start: c.Start, End: c.End, From: c.From, FromToken: c.FromToken, Window: c.Window, Restart: c.Restart,
	}, streams)
}
