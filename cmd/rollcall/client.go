package main

import (
	"cmp"
	"context"
	"os"

	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/export"
	"github.com/rollcall-tsdb/rollcall/internal/query"
)

// defaultURL is a variable so that tests stay clear of a real server.
var defaultURL = "http://127.0.0.1:9201"

// serverFlags are the flags of the commands that call a server.
type serverFlags struct {
	URL   string `default:"${default_url}" help:"Address of the server."`
	Token string `help:"Token to send to the server."`
}

type queryCommand struct {
	Expr   string      `arg:"" help:"The query, in PromQL."`
	Time   string      `placeholder:"TIME" help:"When to evaluate it: now (the default), now-1h, 2026-03-24, 2026-03-24T15:00:00Z or Unix seconds."`
	Start  string      `placeholder:"TIME" help:"Evaluate it over a range from this time."`
	End    string      `placeholder:"TIME" help:"End of the range; now by default."`
	Step   string      `placeholder:"DURATION" help:"Step of the range, such as 5m. By default there are up to 60 steps."`
	Format string      `default:"table" enum:"table,json,csv" help:"Format of the result: table, json or csv."`
	Server serverFlags `embed:""`
}

func (c *queryCommand) Run() error {
	request := query.Request{Expr: c.Expr, Time: c.Time, Start: c.Start, End: c.End, Step: c.Step, Format: c.Format}
	return query.Run(context.Background(), client.Client(c.Server), request, os.Stdout, os.Stderr)
}

type exportCommand struct {
	Selectors   []string    `arg:"" name:"selector" help:"The series to export, such as up{job=\"node\"}. Several are a union."`
	Start       string      `placeholder:"TIME" help:"First time to export: now-1h, 2026-03-24, 2026-03-24T15:00:00Z or Unix seconds. By default, the oldest."`
	End         string      `placeholder:"TIME" help:"First time to leave out. By default, none."`
	Rollups     *string     `enum:"hour,day,fine" placeholder:"hour|day|fine" help:"Export rollups of this width instead of raw samples."`
	Format      *string     `enum:"jsonl,csv,parquet" placeholder:"jsonl|csv|parquet" help:"By default, as the name of the output ends, or else jsonl."`
	Output      string      `short:"o" placeholder:"PATH" help:"File to write, or folder for Parquet. By default, standard output."`
	PartitionBy string      `placeholder:"LABEL" help:"Give each value of this label a folder of Parquet within each date."`
	Overwrite   bool        `help:"Replace files that exist."`
	Server      serverFlags `embed:""`
}

func (c *exportCommand) Run() error {
	ctx, stop := stopContext()
	defer stop()
	streams := export.Streams{Stdout: os.Stdout, Stderr: os.Stderr}
	if toStdout := c.Output == "" || c.Output == "-"; isTerminal(os.Stderr) && (!toStdout || !isTerminal(os.Stdout)) {
		streams.Progress = os.Stderr
	}
	return export.Run(ctx, client.Client(c.Server), export.Request{
		Selectors: c.Selectors, Start: c.Start, End: c.End, Rollups: *cmp.Or(c.Rollups, new("")),
		Format: *cmp.Or(c.Format, new("")), Output: c.Output, PartitionBy: c.PartitionBy, Overwrite: c.Overwrite,
	}, streams)
}

func isTerminal(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
