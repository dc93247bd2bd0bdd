// Package imports streams files of any size into the store, all or nothing.
//
//	bytes ─ gunzip ─ digest ─ text ─ format ─ its reader ─ ingest.Load ─ the stage of a tsdb.Import
//
// The readers are the packages that serve the same formats live, so the server's rules apply as
// a file streams by, and nothing that they fold is ever written. They commit batches of bounded
// size to the stage, which no query sees before [Import.Commit]. A bad row ends the import.
//
// The digest is of a file's content and of the metric and fields that it is read as. By it the
// store knows a file of events that it has counted before.
package imports

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/archive"
	"github.com/rollcall-tsdb/rollcall/ingest/events"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	// Each running import has a head of its own.
	maxRunning = 2
	maxWaiting = 16
	// maxFiles limits the files of one import, and maxNameBytes their names and its own.
	maxFiles     = 100_000
	maxNameBytes = 1 << 10
)

var errBusy = fmt.Errorf("%w: %d imports are running and %d more are waiting", tsdb.ErrUnavailable, maxRunning, maxWaiting)

// An inputError is the sender's to mend. It matches ingest.ErrMalformed.
type inputError struct{ error }

func (inputError) Is(target error) bool { return target == ingest.ErrMalformed }

// Options apply to all the files of an import, and are optional.
type Options struct {
	tsdb.ImportOptions
	Format Format
	// Metric names events, and Fields say how to read them.
	Metric string
	Fields events.Fields
	// Source is as for ingest.Ingester.NewLoad.
	Source string
}

func (o *Options) check() error {
	switch isEvents := o.Format == Events || o.Format == Detect; {
	case !slices.Contains([]Format{Detect, Events, PutLines, OpenMetrics, Prometheus, Export, RemoteWrite}, o.Format):
		return fmt.Errorf("the format %.64q is not events, opentsdb, openmetrics, prometheus, export or remote-write", o.Format)
	case o.Metric == "" && (o.Format == Events || o.Fields != events.Fields{}):
		return errors.New("events need the name of their metric, as in --metric pageviews")
	case o.Metric != "" && !isEvents:
		return fmt.Errorf("a metric is named only for events, and the format is %s", o.Format)
	case max(len(o.Name), len(o.Source)) > maxNameBytes:
		return fmt.Errorf("the name or the source is longer than %d bytes", maxNameBytes)
	}
	return nil
}

// A Stage is where an import gathers. A tsdb.Import is one, and says what the methods do.
type Stage interface {
	archive.Stage
	EndFile(ctx context.Context, digest string) (repeat bool, err error)
	Commit(context.Context) (tsdb.Receipt, error)
	Close() error
}

// A Stager begins an import, which lasts no longer than the context. It returns the stage, and the Load that writes to it.
type Stager func(ctx context.Context, opts tsdb.ImportOptions, source string) (Stage, *ingest.Load, error)

// Into is the Stager of one store. It follows the settings of in, which writes to db.
func Into(db *tsdb.DB, in *ingest.Ingester) Stager {
	return func(_ context.Context, opts tsdb.ImportOptions, source string) (Stage, *ingest.Load, error) {
		staged, err := db.BeginImport(opts)
		if err != nil {
			return nil, nil, err
		}
		return staged, in.NewLoad(staged.Stage(), source), nil
	}
}

// An Importer runs imports, a few at a time.
type Importer struct {
	begin             Stager
	admitted, running chan struct{}
}

// New returns an Importer.
func New(begin Stager) *Importer {
	return &Importer{begin, make(chan struct{}, maxRunning+maxWaiting), make(chan struct{}, maxRunning)}
}

// An Import is some files on their way into the store. It is for one goroutine, and must be closed.
type Import struct {
	importer *Importer
	opts     Options
	staged   Stage
	load     *ingest.Load
	began    time.Time
	files    int
}

// Begin starts an import, once it has its turn.
func (im *Importer) Begin(ctx context.Context, opts Options) (*Import, error) {
	if err := opts.check(); err != nil {
		return nil, inputError{err}
	}
	select {
	case im.admitted <- struct{}{}:
	default:
		return nil, errBusy
	}
	select {
	case im.running <- struct{}{}:
	case <-ctx.Done():
		<-im.admitted
		return nil, ctx.Err()
	}
	staged, load, err := im.begin(ctx, opts.ImportOptions, opts.Source)
	if err != nil {
		im.leave()
		return nil, err
	}
	load.Replaces = opts.Replace
	return &Import{importer: im, opts: opts, staged: staged, load: load, began: time.Now()}, nil
}

func (im *Importer) leave() {
	<-im.running
	<-im.admitted
}

// Commit makes all the files durable and visible at once. It must not follow an error.
func (imp *Import) Commit(ctx context.Context) (tsdb.Receipt, error) {
	receipt, err := imp.staged.Commit(ctx)
	if errors.Is(err, tsdb.ErrClash) {
		err = inputError{err}
	}
	return receipt, err
}

// Close drops what has not been committed.
func (imp *Import) Close() error {
	defer imp.importer.leave()
	return imp.staged.Close()
}
