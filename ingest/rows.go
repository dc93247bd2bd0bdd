package ingest

import (
	"errors"
	"fmt"
	"math"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// AddRow merges a row of events from a store with the same sketch key, or counts it as refused.
func (w *Writer) AddRow(ls Labels, fold *downsample.Fold, row tsdb.Row) {
	w.pin()
	w.noteOrigin(origin{})
	w.labels = append(w.labels[:0], ls...)
	w.current = series{malformed: w.labels.normalizeSeries(false), folded: true}
	err := w.current.malformed
	if err == nil {
		w.current.ref = w.batch.EventSeries(w.labels, fold)
		err = checkRow(w.labels, fold, &row)
	}
	if err == nil {
		err = w.batch.CheckTime(w.current.ref, row.End-1)
	}
	if err == nil {
		sketches := row.Sketches
		row.Sketches = nil
		for _, sketch := range sketches {
			row.Sketches = append(row.Sketches, append([]byte(nil), sketch...))
		}
		w.pending = append(w.pending, pending{rule: w.policy.plainEvents, ref: w.current.ref, more: int32(len(w.rows)), isRow: true})
		w.rows = append(w.rows, row)
	}
	w.tally(&w.result.Samples, err)
	w.current = series{}
}

// checkRow keeps out of the log what could not be sealed.
func checkRow(ls Labels, fold *downsample.Fold, row *tsdb.Row) error {
	if _, err := downsample.ParseFold(fold.String()); err != nil {
		return err
	}
	for _, l := range ls {
		if fold.Folds(view(l.Name)) {
			return fmt.Errorf("the row has the label %s, which its rule folds", quote(l.Name))
		}
	}
	switch {
	case row.End-row.Start != fold.Granularity || row.End%fold.Granularity != 0:
		return fmt.Errorf("the row must begin and end on multiples of its width, %d ms", fold.Granularity)
	case !(row.Count >= 1 && row.Count <= 1<<53) || row.Count != math.Trunc(row.Count):
		return errors.New("the row's count must be a positive whole number")
	case len(row.Sketches) != len(fold.Unique):
		return fmt.Errorf("the row has %d sketches, and its rule %d unique labels", len(row.Sketches), len(fold.Unique))
	}
	var set downsample.Set
	for _, sketch := range row.Sketches {
		if err := set.MergeStored(sketch, fold.Exact); err != nil {
			return err
		}
	}
	return nil
}
