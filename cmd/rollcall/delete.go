package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/dial"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

type deleteCommand struct {
	Selectors []string    `arg:"" name:"selector" sep:"none" help:"The series to delete, such as up{job=\"node\"}. Several are a union."`
	Start     *string     `placeholder:"TIME" help:"First time to delete: now-1h, 2026-03-24, 2026-03-24T15:00:00Z or Unix seconds. By default, the oldest."`
	End       *string     `placeholder:"TIME" help:"First time to leave. By default, none."`
	DryRun    bool        `help:"Only tell what would be deleted."`
	Server    serverFlags `embed:""`
}

func (c *deleteCommand) Run() error {
	now := time.Now()
	start, startErr := deletionBound("--start", c.Start, now)
	end, endErr := deletionBound("--end", c.End, now)
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	conn, err := dial.Server(client.Client(c.Server))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, stop := stopContext()
	defer stop()
	request := &rollcallv1.DeleteRequest{Match: c.Selectors, Start: start, End: end, DryRun: c.DryRun}
	deleted, err := rollcallv1.NewAdminServiceClient(conn).Delete(ctx, request)
	if err != nil {
		return dial.Explain(err)
	}
	printDeleted(os.Stdout, request, deleted)
	return nil
}

func deletionBound(flag string, text *string, now time.Time) (*timestamppb.Timestamp, error) {
	if text == nil {
		return nil, nil
	}
	if *text == "" { // as from a variable that a script failed to set
		return nil, fmt.Errorf("%s is empty; leave it out to delete without that bound", flag)
	}
	ms, err := client.ParseTime(flag, *text, now, 0)
	return rollcallv1.Timestamp(ms), err
}

func printDeleted(out io.Writer, request *rollcallv1.DeleteRequest, deleted *rollcallv1.DeleteResponse) {
	verb, period := "Deleted", ""
	if request.GetDryRun() {
		verb = "Would delete"
	}
	if request.GetStart() != nil {
		period += " from " + request.GetStart().AsTime().Format(time.RFC3339Nano)
	}
	if request.GetEnd() != nil {
		period += " before " + request.GetEnd().AsTime().Format(time.RFC3339Nano)
	}
	samples := fmt.Sprint(deleted.GetSamples(), " samples")
	if deleted.GetSamples() == 1 {
		samples = "1 sample"
	}
	fmt.Fprintf(out, "%s %s of %d series%s.\n", verb, samples, deleted.GetSeries(), period)
	for _, example := range deleted.GetExamples() {
		fmt.Fprintf(out, "  %s\n", safetext.Lines(example))
	}
	if more := int(deleted.GetSeries()) - len(deleted.GetExamples()); more > 0 {
		fmt.Fprintf(out, "  and %d more\n", more)
	}
	for _, note := range deleted.GetNotes() {
		fmt.Fprintf(out, "Note: %s.\n", safetext.Lines(note))
	}
}
