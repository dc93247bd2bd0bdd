package tsdb

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/compact"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// Rolled is hours of one series whose raw samples have expired, as view.Reader.EachRolled gives them.
type Rolled = compact.Rolled

// AddRolled adds a copy of some rolled hours. The labels must be valid and sorted by name, with
// no repeats or empty values. An error that is not ErrUnavailable is the rows' fault.
func (imp *Import) AddRolled(ctx context.Context, ls []Label, r *Rolled) error {
	if err := checkRolled(r, imp.db.now()); err != nil {
		return err
	}
	set := appendSet(nil, ls)
	if r.Fold != nil {
		set = index.WithKind(nil, set, r.Fold.String())
	}
	for lo := 0; lo < r.Hourly.Len(); {
		partition := compact.Partition(r.Hourly.LastT[lo])
		run, part := partition.Run(r.Hourly.LastT), &Rolled{Fold: r.Fold, Through: r.Through}
		part.Hourly.ResetFor(r.Fold)
		part.Hourly.Append(&r.Hourly, run)
		part.Thinned.Append(&r.Thinned, partition.Run(r.Thinned.T))
		// No block reaches into the next partition.
		if ended := &part.Hourly.Values[downsample.Ended][run.Hi-run.Lo-1]; *ended > float64(partition.Hi) {
			*ended = 0
		}
		if imp.rolled[partition] == nil {
			imp.rolled[partition] = new(compact.RolledShare)
		}
		imp.rolled[partition].Add(set, part)
		imp.rolledBytes += sizeOfRolled(part)
		lo = int(run.Hi)
	}
	if imp.rolledBytes > imp.stage.opts.HeadBytes {
		return imp.sealRolled(ctx)
	}
	return nil
}

func sizeOfRolled(r *Rolled) int {
	size := 1024 + 128*r.Hourly.Len() + 512*r.Thinned.Len()
	for _, column := range r.Hourly.Sketches {
		size += len(column.Data)
	}
	return size
}

func (imp *Import) sealRolled(ctx context.Context) error {
	if len(imp.rolled) == 0 {
		return nil
	}
	// What was staged before these is an older layer.
	layers, err := imp.stage.insertLayers(ctx, 1)
	if err != nil {
		return storageFailure(ctx, err)
	}
	for partition, share := range imp.rolled {
		id := imp.stage.newID()
		meta, err := share.Seal(ctx, imp.stage.fs, id)
		if meta.Layer = layers[0]; err != nil {
			imp.stage.removeBlock(id)
		} else {
			err = imp.stage.publish(change{added: []block.Meta{meta}})
		}
		if err != nil {
			return storageFailure(ctx, err)
		}
		delete(imp.rolled, partition)
	}
	imp.rolledBytes = 0
	return nil
}

// checkRolled keeps out of a block what its readers take for granted.
func checkRolled(r *Rolled, now int64) error {
	rows, unique := &r.Hourly, 0
	n := rows.Len()
	if r.Fold != nil {
		if _, err := downsample.ParseFold(r.Fold.String()); err != nil {
			return err
		}
		unique = len(r.Fold.Unique)
	}
	switch {
	case r.Through%downsample.Hour != 0 || r.Through > now:
		return errors.New("raw samples must have expired through a whole hour in the past")
	case len(rows.FirstT) != n || slices.ContainsFunc(rows.Values[:], func(column []float64) bool { return len(column) != n }):
		return errors.New("the columns of the hours differ in length")
	case len(rows.Sketches) != unique || slices.ContainsFunc(rows.Sketches, func(c downsample.SketchColumn) bool { return len(c.Ends) != n }):
		return fmt.Errorf("each hour must have a sketch for each of its rule's %d unique labels", unique)
	case !slices.IsSorted(r.Thinned.T):
		return errors.New("the histograms are not in time order")
	}
	previous := int64(-downsample.Hour)
	for row := range int32(n) {
		hour := downsample.Ceil(rows.LastT[row], downsample.Hour)
		if hour <= previous || hour > r.Through {
			return fmt.Errorf("the hour up to %s is out of order, or has not expired", formatTime(hour))
		}
		if err := checkRolledRow(r, row, hour); err != nil {
			return fmt.Errorf("the hour up to %s: %w", formatTime(hour), err)
		}
		previous = hour
	}
	return nil
}

func checkRolledRow(r *Rolled, row int32, hour int64) error {
	first, last := r.Hourly.FirstT[row], r.Hourly.LastT[row]
	count, ended := r.Hourly.Values[downsample.Count][row], r.Hourly.Values[downsample.Ended][row]
	switch {
	case first < 0 || first > last || first <= hour-downsample.Hour || r.Fold != nil && first != hour:
		return errors.New("its first and last times do not fit it")
	case !(count >= 1 && count <= 1<<53) || count != math.Trunc(count):
		return errors.New("its count must be a positive whole number")
	case ended != 0 && !(ended > float64(last) && ended < float64(last+32*downsample.Day)):
		return errors.New("its stale marker does not follow its last sample")
	}
	var set downsample.Set
	for i := range r.Hourly.Sketches {
		if err := set.MergeStored(r.Hourly.Sketches[i].At(row), r.Fold.Exact); err != nil {
			return err
		}
	}
	return nil
}
