package tsdb

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/compact"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// ImportOptions are all optional.
type ImportOptions struct {
	// Name is for the receipt.
	Name string
	// Replace has the import take the place of what its metrics have in a period.
	Replace bool
	// Period is that period, which must hold all of the import. If it is empty, or
	// an end is downsample.Never or Forever, each metric's own first or last sample stands in.
	Period downsample.Span
}

// An Import gathers any amount of data, which then enters the store in one step or not at all.
//
// Its stage is a store of its own that has no log and no manifest. It seals into blocks in the
// main folder, which are mere leftovers until Commit names them in the main manifest.
// An Import is for one goroutine, and must be closed.
type Import struct {
	db, stage *DB
	opts      ImportOptions
	// The stage's layers up to this one are of files that have ended.
	endedThrough uint64
	eventFiles   []EventFile
	rolled       map[downsample.Span]*compact.RolledShare // by partition
	rolledBytes  int
	// handedOver are the stage's blocks whose files are the main store's to remove.
	handedOver []uint64
}

// BeginImport starts an import.
func (db *DB) BeginImport(opts ImportOptions) (*Import, error) {
	staging := db.opts
	staging.Logger, staging.Retention, staging.Registerer, staging.Manual = slog.New(slog.DiscardHandler), Retention{}, nil, true
	staging.parent = db
	stage, err := open(vfs.Scratch(db.fs, isBlockFile), staging, func(stage *DB) error {
		if stage.key = db.key; !opts.Replace {
			stage.ledger.Overlay(&db.ledger, &db.writeMu)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &Import{db: db, stage: stage, opts: opts, rolled: map[downsample.Span]*compact.RolledShare{}}, nil
}

// Stage returns the store to write to. It takes samples of any age, and
// unless the import replaces, it knows what the main store's ledger does.
func (imp *Import) Stage() *DB { return imp.stage }

// Close drops whatever has not been committed.
func (imp *Import) Close() error {
	blocks, _, _ := imp.stage.sources()
	err := imp.stage.Close()
	for _, b := range blocks {
		if !slices.Contains(imp.handedOver, b.ID) {
			imp.stage.removeBlock(b.ID)
		}
	}
	return err
}

func (imp *Import) seal(ctx context.Context) error {
	if err := imp.sealRolled(ctx); err != nil {
		return err
	}
	return storageFailure(ctx, imp.stage.Seal(ctx))
}

// storageFailure marks an error as the store's fault, unless the caller has given up.
func storageFailure(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrClash) {
		return err
	}
	return unavailable(err)
}

// EndFile ends the file whose data has been committed to the stage since the last one. If a
// file with that digest has added events before, this one is dropped, and repeat is set.
func (imp *Import) EndFile(ctx context.Context, digest string) (repeat bool, err error) {
	events, err := imp.FileEvents(ctx)
	if err != nil {
		return false, err
	}
	return imp.EndFileWith(EventFile{digest, events})
}

// FileEvents is the first half of EndFile, for an import that is divided among stores. It returns the periods of the file's events.
func (imp *Import) FileEvents(ctx context.Context) ([]Period, error) {
	if err := imp.seal(ctx); err != nil {
		return nil, err
	}
	return periodsOf(imp.blocksOfFile(), (*view.Snapshot).SelectEvents)
}

// EndFileWith is the second half. It takes the periods that all the stores have found.
func (imp *Import) EndFileWith(f EventFile) (repeat bool, err error) {
	blocks := imp.blocksOfFile()
	_, _, active := imp.stage.sources()
	imp.endedThrough = active.id - 1
	if hasImported([]Receipt{{EventFiles: imp.eventFiles}}, f.Digest) || !imp.opts.Replace && hasImported(imp.db.Imports(), f.Digest) {
		return true, imp.stage.publish(change{replaced: blocks})
	}
	if len(f.Periods) > 0 {
		imp.eventFiles = append(imp.eventFiles, f)
	}
	return false, nil
}

func (imp *Import) blocksOfFile() []*block.Block {
	blocks, _, _ := imp.stage.sources()
	return slices.DeleteFunc(slices.Clone(blocks), func(b *block.Block) bool { return b.Layer <= imp.endedThrough })
}

// periodsOf returns the period of each metric among some of the series in blocks.
func periodsOf(blocks []*block.Block, pick view.Picker) ([]Period, error) {
	spans := spansByMetric{}
	for _, b := range blocks {
		// One block at a time, since all of them may have more series than fit in memory.
		snapshot := view.NewSnapshot([]*block.Block{b}, nil)
		sel, err := pick(snapshot, downsample.Always)
		for i := 0; err == nil && i < len(sel.Series); i++ {
			span := sel.Span(i)
			if fold := sel.Series[i].Fold; fold != nil {
				span = downsample.Span{Lo: downsample.Floor(span.Lo, fold.Granularity) - 1, Hi: span.Hi - 1}
			}
			metric := strings.Clone(sel.Value(i, model.MetricNameLabel))
			spans[metric] = spans[metric].Hull(span)
		}
		if err = errors.Join(err, snapshot.Close()); err != nil {
			return nil, err
		}
	}
	return spans.periods(), nil
}

type spansByMetric map[string]downsample.Span

func (spans spansByMetric) periods() (periods []Period) {
	for _, metric := range slices.Sorted(maps.Keys(spans)) {
		periods = append(periods, Period{metric, spans[metric]})
	}
	return periods
}

// JoinPeriods returns one period for each metric, which holds all of its.
func JoinPeriods(periods []Period) []Period {
	spans := spansByMetric{}
	for _, p := range periods {
		spans[p.Metric] = spans[p.Metric].Hull(p.Span)
	}
	return spans.periods()
}
