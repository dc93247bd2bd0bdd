// Package importer is the client's side of "rollcall import".
//
// Files are sent as they are, since the server parses them: its rules apply there, and what they
// fold must not reach its disk. All the files of a command go in one stream, which is one import.
//
// A Prometheus is copied through remote read, an import for each window of time. The server's
// receipts say how far a copy has come, so the command keeps no state of its own.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/dial"
	"github.com/rollcall-tsdb/rollcall/internal/progress"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

// A Request is the command line.
type Request struct {
	Server client.Client
	// Args are files or, with From, selectors.
	Args                                        []string
	Format, Metric, Time, Value, Dates, Decimal string
	Replace                                     bool
	Start, End                                  string

	From, FromToken string
	Window          time.Duration
	Restart         bool
}

// Streams are those of the process. Progress is nil unless it is a terminal.
type Streams struct {
	Stdin                    io.Reader
	Stdout, Stderr, Progress io.Writer
}

type importer struct {
	Request
	streams Streams
	service rollcallv1.ImportServiceClient
	bar     progress.Bar
	// first and end are in milliseconds.
	first, end int64
}

// Run carries out a request.
func Run(ctx context.Context, r Request, streams Streams) error {
	im, now := &importer{Request: r, streams: streams, bar: progress.Bar{Out: streams.Progress}}, time.Now()
	var startErr, endErr error
	im.first, startErr = client.ParseTime("--start", r.Start, now, 0)
	im.end, endErr = client.ParseTime("--end", r.End, now, now.UnixMilli()+1)
	if err := cmp.Or(startErr, endErr, im.check()); err != nil {
		return err
	}
	conn, err := dial.Server(r.Server)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer im.bar.Clear()
	if im.service = rollcallv1.NewImportServiceClient(conn); r.From != "" {
		return im.copyPrometheus(ctx)
	}
	return im.sendFiles(ctx)
}

func (im *importer) check() error {
	switch copying := im.From != ""; {
	case !copying && len(im.Args) == 0:
		return errors.New("name the files to import, - for standard input, or a Prometheus with --from")
	case !copying && (im.FromToken != "" || im.Restart):
		return errors.New("--from-token and --restart go with --from")
	case !copying && !im.Replace && im.Start+im.End != "":
		return errors.New("--start and --end go with --replace or --from; a file is always imported whole")
	case copying && im.Format+im.Metric+im.Time+im.Value+im.Dates+im.Decimal != "":
		return errors.New("--format, --metric, --time, --value, --dates and --decimal are for files, not for --from")
	case copying && (im.Window <= 0 || im.Window%time.Hour != 0):
		return errors.New("--window must be whole hours, such as 2h")
	case im.first >= im.end && (copying || im.End != ""):
		return errors.New("--start must be before --end, which is now by default")
	}
	return nil
}

func (im *importer) options(name string) *rollcallv1.ImportOptions {
	o := &rollcallv1.ImportOptions{
		Name: name, Format: im.Format, Metric: im.Metric, Time: im.Time, Value: im.Value, Dates: im.Dates, Decimal: im.Decimal, Replace: im.Replace,
	}
	if im.Replace && im.Start != "" {
		o.Start = timestamppb.New(time.UnixMilli(im.first))
	}
	if im.Replace && im.End != "" {
		o.End = timestamppb.New(time.UnixMilli(im.end))
	}
	return o
}

// say prints a result.
func (im *importer) say(format string, args ...any) {
	im.bar.Clear()
	fmt.Fprintln(im.streams.Stdout, safetext.Lines(fmt.Sprintf(format, args...)))
}

// note prints what the user may not expect.
func (im *importer) note(format string, args ...any) {
	im.bar.Clear()
	fmt.Fprintln(im.streams.Stderr, "note:", safetext.Lines(fmt.Sprintf(format, args...)))
}

func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// reportFile says what was read, and what of that added nothing.
func (im *importer) reportFile(f *rollcallv1.ImportedFile) {
	noun, timeHint := "sample", ""
	if f.Format == "events" {
		noun, timeHint = "event", "; --time names the field that has it"
	}
	if f.Repeat {
		im.say("%s: imported before, so it does not count again.", f.Name)
		im.note("%s: to correct it, or to bring back a part that was deleted, import it with --replace", f.Name)
		return
	}
	if f.Exemplars > 0 {
		im.say("%s: %s and %s.", f.Name, count(f.Samples, noun), count(f.Exemplars, "exemplar"))
	} else {
		im.say("%s: %s.", f.Name, count(f.Samples, noun))
	}
	if f.Duplicates > 0 {
		im.note("%s: dropped %s whose ID had been counted", f.Name, count(f.Duplicates, "duplicate event"))
	}
	if f.Standby > 0 {
		im.note("%s: left out %s of a standby replica", f.Name, count(f.Standby, "sample"))
	}
	if f.Outdated > 0 {
		im.note("%s: %s of folded counters added nothing, being no newer than their input's newest; --replace counts a period anew", f.Name, count(f.Outdated, "sample"))
	}
	if f.Untimed > 0 {
		im.note("%s: stored %s without a time at the time of the import%s", f.Name, count(f.Untimed, noun), timeHint)
	}
}

func (im *importer) reportReplaced(receipt *rollcallv1.ImportReceipt) {
	for _, r := range receipt.GetReplaced() {
		im.say("Replaced %s from %s until %s.", r.Metric, client.FormatTime(r.Start.AsTime().UnixMilli()), client.FormatTime(r.End.AsTime().UnixMilli()))
	}
}
