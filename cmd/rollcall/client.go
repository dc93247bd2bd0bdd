package main

import (
	"context"
	"os"

	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/query"
)

// defaultURL is a variable so that tests stay clear of a real server.
var defaultURL = "http://127.0.0.1:9201"

// serverFlags are the flags of the commands that call a server.
type serverFlags struct {
	URL    string `default:"${default_url}" help:"Address of the server."`
	Token  string `help:"Token to send to the server. Other users can see a flag, so prefer the variable."`
	CAFile string `name:"tls-ca" placeholder:"FILE" help:"Certificates to trust instead of the system's, in PEM."`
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

func isTerminal(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
