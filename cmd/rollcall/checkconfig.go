package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/rollcall-tsdb/rollcall/api/dryrun"
	"github.com/rollcall-tsdb/rollcall/api/pbjson"
	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/config"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

type checkConfigCommand struct {
	File   string      `arg:"" help:"The configuration file."`
	Server serverFlags `embed:""`
}

func (c *checkConfigCommand) Run() error {
	settings, err := config.Load(c.File)
	if err != nil {
		return err
	}
	key, err := settings.ReadSketchKey()
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	if _, err := settings.ReadTokens(); err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	fmt.Printf("%s is valid.\n", c.File)

	request := dryRunRequest(settings)
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	report, err := client.Call[dryrun.Report](context.Background(), client.Client(c.Server), "/v1/admin/dry-run", "application/json", body)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" && c.Server.URL == defaultURL {
		fmt.Printf("No server is running at %s, so the file was not tried on any data. --url names another server.\n", defaultURL)
		return nil
	}
	if err != nil {
		return err
	}
	if len(report.Rules) != len(request.Rules) || len(report.Retentions) != len(request.Retentions) {
		return errors.New("the answer does not fit the file: is --url a Rollcall server?")
	}
	fmt.Printf("The server holds %d series. Nothing on it has been changed.\n", report.Series)
	for i, rule := range settings.Rollups {
		fmt.Printf("\nRule %d: %s (%s)\n", i+1, request.Rules[i].Match, rule.Kind)
		printRule(os.Stdout, report.Rules[i])
	}
	for i, retention := range request.Retentions {
		printRetention(os.Stdout, retention, report.Retentions[i], i > 0)
	}
	if key != nil && key.ID() != report.KeyID {
		return fmt.Errorf("the server would refuse the file: sketch_key_file has the key %s, and the server's is %s", key.ID(), report.KeyID)
	}
	return nil
}

func dryRunRequest(c config.Config) dryrun.Request {
	var request dryrun.Request
	for _, r := range c.Rollups {
		fold := r.Fold() // which drops the id or version too
		request.Rules = append(request.Rules, dryrun.Rule{Match: r.Match, Unique: fold.Unique, Drop: fold.Drop, Keep: fold.Keep})
	}
	for _, o := range append(slices.Clip(c.Retention.Overrides), config.Override{Lifetime: c.Retention.Default}) {
		request.Retentions = append(request.Retentions, dryrun.Retention{Match: o.Match, Raw: pbjson.Duration(o.Raw), Rollups: pbjson.Duration(o.Rollups)})
	}
	return request
}

func printRule(out io.Writer, r dryrun.RuleReport) {
	if r.SeriesNow == 0 {
		fmt.Fprintln(out, "  would fold no stored series")
	} else {
		fmt.Fprintf(out, "  %d series now, %d after\n", r.SeriesNow, r.SeriesAfter)
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "    LABEL\tDISTINCT VALUES\tWOULD BE")
		for _, l := range r.Labels {
			fmt.Fprintf(table, "    %s\t%d\t%s\n", safetext.Word(l.Name), l.Values, l.Fate)
		}
		table.Flush()
	}
	if r.Shadowed > 0 {
		fmt.Fprintf(out, "  an earlier rule takes %d series of those that match\n", r.Shadowed)
	}
	if r.AlreadyFolded > 0 {
		fmt.Fprintf(out, "  also matches %d series folded already\n", r.AlreadyFolded)
	}
}

func printRetention(out io.Writer, r dryrun.Retention, report dryrun.RetentionReport, afterOverrides bool) {
	subject := "all series"
	if r.Match != nil {
		subject = r.Match.String()
	} else if afterOverrides {
		subject = "all other series"
	}
	fmt.Fprintf(out, "\nRetention of %s: %s\n", subject, tsdb.Lifetime{Raw: time.Duration(r.Raw), Rollups: time.Duration(r.Rollups)})
	fmt.Fprintf(out, "  applies to %d series\n", report.Series)
	printLoss(out, "raw samples", report.Raw)
	printLoss(out, "rollups", report.Rollups)
	if report.Vanishing > 0 {
		fmt.Fprintf(out, "  %d series would be gone entirely\n", report.Vanishing)
	}
}

func printLoss(out io.Writer, what string, l dryrun.Loss) {
	if l.Series == 0 {
		fmt.Fprintf(out, "  would drop no %s\n", what)
		return
	}
	fmt.Fprintf(out, "  would drop %s of %d series, from %s to %s\n", what, l.Series, l.From.Format(time.RFC3339), l.Through.Format(time.RFC3339))
}
