package main

import (
	"cmp"
	"os"

	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/export"
)

type exportCommand struct {
	Selectors   []string    `arg:"" name:"selector" help:"The series to export, such as up{job=\"node\"}. Several are a union."`
	Start       string      `placeholder:"TIME" help:"First time to export: now-1h, 2026-03-24, 2026-03-24T15:00:00Z or Unix seconds. By default, the oldest."`
	End         string      `placeholder:"TIME" help:"First time to leave out. By default, none."`
	Rollups     *string     `enum:"hour,day,fine" placeholder:"hour|day|fine" help:"Export only rollups of this width, for analysis."`
	Format      *string     `enum:"jsonl,csv,parquet" placeholder:"jsonl|csv|parquet" help:"By default, as the name of the output ends, or else jsonl, which holds all that is stored and can be imported."`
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
