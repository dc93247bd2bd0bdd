package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// A Tally is what some tombstones hide.
type Tally struct {
	Series int
	// Samples counts samples and events, also those that are only in rollups by now.
	Samples int64
	// Examples are the first few of the series, by their labels.
	Examples []labels.Labels
	// Notes tell where that is not exactly the span that was asked for.
	Notes []string
}

const (
	maxExamples = 10
	// A tally takes so many series at a time, since it may be of more than fit in memory.
	tallyStep = 250_000
)

// Add takes in the tally of other series.
func (tally *Tally) Add(other Tally) {
	tally.Series, tally.Samples = tally.Series+other.Series, tally.Samples+other.Samples
	for _, example := range other.Examples {
		tally.addExample(example)
	}
	for _, note := range other.Notes {
		tally.addNote(note)
	}
}

func (tally *Tally) addExample(series labels.Labels) {
	if i, _ := slices.BinarySearchFunc(tally.Examples, series, labels.Compare); i < maxExamples {
		tally.Examples = slices.Insert(tally.Examples[:min(len(tally.Examples), maxExamples-1)], i, series)
	}
}

func (tally *Tally) addNote(note string) {
	if i, found := slices.BinarySearch(tally.Notes, note); !found {
		tally.Notes = slices.Insert(tally.Notes, i, note)
	}
}

// Tally counts what tombstones would hide, and refuses those that might hide more than was meant.
func (s *Snapshot) Tally(ctx context.Context, tombstones []Tombstone) (Tally, error) {
	var tally Tally
	left := *s
	for _, t := range tombstones {
		if len(t.Match) == 0 {
			return Tally{}, fmt.Errorf("%w: a deletion needs at least one", index.ErrBadMatcher)
		}
		if len(s.heeded(t.Match)) < len(t.Match) {
			return Tally{}, fmt.Errorf("%w: cannot delete by %q, since replicas are stored as one", index.ErrBadMatcher, s.Ignored)
		}
		if err := left.addUp(ctx, &tally, &t); err != nil {
			return Tally{}, err
		}
		// What two selectors match counts once.
		t.Layer = ^uint64(0)
		left.Tombstones = append(slices.Clip(left.Tombstones), t)
	}
	return tally, nil
}

func (s *Snapshot) addUp(ctx context.Context, tally *Tally, t *Tombstone) error {
	parts, _, err := s.parts(t.Reach())
	matched := 0
	for i := 0; i < len(parts) && err == nil; i++ {
		var ids []uint32
		ids, err = parts[i].index.Select(t.Match)
		matched += len(ids)
	}
	step := max(1, index.NumBuckets/(1+matched/s.Memory.fitting(tallyStep)))
	for lo := 0; lo < index.NumBuckets && err == nil; lo += step {
		matchers := slices.Clip(t.Match)
		if step < index.NumBuckets {
			matchers = append(matchers, &labels.Matcher{Name: index.WhereLabel, Value: fmt.Sprintf("%d <= %s < %d", lo, index.BucketLabel, lo+step)})
		}
		var sel *Selection
		if sel, err = s.Select(t.Reach(), matchers...); err == nil {
			err = tally.add(ctx, sel, t)
		}
	}
	return err
}

func (tally *Tally) add(ctx context.Context, sel *Selection, t *Tombstone) error {
	reader, demand := sel.NewReader(), downsample.Demand{Need: downsample.Needing(downsample.Count)}
	plans := map[[3]int64]*downsample.Plan{}
	var b labels.ScratchBuilder
	for i, series := range sel.Series {
		if series.Fold != nil && series.Fold.Idle {
			continue
		}
		hidden := t.Hidden(series.Fold, series.RolledThrough)
		tally.noteRounding(t.Span, hidden, sel.Span(i), series)
		if hidden.Empty() {
			continue
		}
		key := [...]int64{hidden.Lo, hidden.Hi, series.RolledThrough}
		if plans[key] == nil {
			plans[key] = downsample.NewPlan([]downsample.Span{hidden}, demand, series.RolledThrough)
		}
		rows, err := reader.Rows(i, plans[key])
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if rows.Len() == 0 {
			continue
		}
		var total downsample.Rows
		total.AppendMerged(rows, []downsample.Run{rows.Whole()}, demand.Need)
		tally.Series, tally.Samples = tally.Series+1, tally.Samples+int64(total.Values[downsample.Count][0])
		tally.addExample(sel.Labels(i, nil, &b))
	}
	return nil
}

func (tally *Tally) noteRounding(asked, hidden, life downsample.Span, series Series) {
	for _, edge := range [...][2]int64{{asked.Lo, hidden.Lo}, {asked.Hi, hidden.Hi}} {
		// An edge that is given as the start of a row is a millisecond off its end.
		if max(edge[0]-edge[1], edge[1]-edge[0]) <= 1 || !life.Widen(downsample.Hour).Contains(edge[0]) {
			continue
		}
		note := "events are deleted in whole rows, so both edges of the range are rounded up to the rule's granularity, as in a query"
		if edge[0] < series.RolledThrough {
			note = "raw samples have expired in part of this range: there, only the whole hours within it are deleted"
		} else if series.Fold == nil {
			continue
		}
		tally.addNote(note)
	}
}
