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

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-tsdb/rollcall/api/dryrun"
	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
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

	retentions := append(slices.Clip(settings.Retention.Overrides), tsdb.Override{Lifetime: settings.Retention.Default})
	request := dryRunRequest(settings, retentions)
	report, err := c.dryRun(request)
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
		fmt.Printf("\nRule %d: %s (%s)\n", i+1, dryrun.Selector(rule.Match), rule.Kind)
		printRule(os.Stdout, report.Rules[i])
	}
	for i, retention := range retentions {
		printRetention(os.Stdout, retention, report.Retentions[i], i > 0)
	}
	if key != nil && key.ID() != report.KeyId {
		return fmt.Errorf("the server would refuse the file: sketch_key_file has the key %s, and the server's is %s", key.ID(), report.KeyId)
	}
	return nil
}

// dryRun asks over REST, which passes any proxy.
func (c *checkConfigCommand) dryRun(request *rollcallv1.DryRunRequest) (*rollcallv1.DryRunResponse, error) {
	body, err := protojson.Marshal(request)
	if err != nil {
		return nil, err
	}
	text, err := client.Call[json.RawMessage](context.Background(), client.Client(c.Server), "/v1/admin/dry-run", "application/json", body)
	if err != nil {
		return nil, err
	}
	var report rollcallv1.DryRunResponse
	return &report, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(*text, &report)
}

func dryRunRequest(c config.Config, retentions []tsdb.Override) *rollcallv1.DryRunRequest {
	request := &rollcallv1.DryRunRequest{}
	for _, r := range c.Rollups {
		fold := r.Fold() // which drops the id or version too
		request.Rules = append(request.Rules, &rollcallv1.Rule{Match: dryrun.Selector(r.Match).Braced(), Unique: fold.Unique, Drop: fold.Drop, Keep: rollcallv1.NameList(fold.Keep)})
	}
	for _, o := range retentions {
		request.Retentions = append(request.Retentions, &rollcallv1.Retention{Match: dryrun.Selector(o.Match).Braced(), Raw: durationpb.New(o.Raw), Rollups: durationpb.New(o.Rollups)})
	}
	return request
}

func printRule(out io.Writer, r *rollcallv1.RuleReport) {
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

func printRetention(out io.Writer, r tsdb.Override, report *rollcallv1.RetentionReport, afterOverrides bool) {
	subject := "all series"
	if r.Match != nil {
		subject = dryrun.Selector(r.Match).String()
	} else if afterOverrides {
		subject = "all other series"
	}
	fmt.Fprintf(out, "\nRetention of %s: %s\n", subject, r.Lifetime)
	fmt.Fprintf(out, "  applies to %d series\n", report.Series)
	printLoss(out, "raw samples", report.Raw)
	printLoss(out, "rollups", report.Rollups)
	if report.Vanishing > 0 {
		fmt.Fprintf(out, "  %d series would be gone entirely\n", report.Vanishing)
	}
}

func printLoss(out io.Writer, what string, l *rollcallv1.Loss) {
	if l.GetSeries() == 0 {
		fmt.Fprintf(out, "  would drop no %s\n", what)
		return
	}
	fmt.Fprintf(out, "  would drop %s of %d series, from %s to %s\n", what, l.Series, l.From.AsTime().Format(time.RFC3339), l.Through.AsTime().Format(time.RFC3339))
}
