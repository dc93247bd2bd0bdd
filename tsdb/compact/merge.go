package compact

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// ErrClash marks data that cannot be joined with hours of which only rollups are left.
var ErrClash = errors.New("cannot import")

// A Merge makes one compacted block of several. It reads only their fine rows and the
// hours for which those have expired, and makes all other rollups again.
type Merge struct {
	// Blocks are of one partition, oldest layer first.
	Blocks     []*block.Block
	Tombstones []view.Tombstone
	// Cutoffs tells from a series' label set what of it has expired. With nil, nothing has.
	Cutoffs func(set []byte) block.Cutoffs
	// Strict fails with ErrClash rather than leave out or roll up anything that has not expired.
	Strict bool
	// If Lost is set, what is damaged is left out, and Lost grows to hold it.
	Lost *downsample.Span
}

// Write writes the block with the given ID.
func (job Merge) Write(ctx context.Context, fs vfs.FS, id uint64) (meta block.Meta, err error) {
	snapshot := view.NewSnapshot(job.Blocks, nil)
	snapshot.Tombstones = job.Tombstones
	defer func() { err = errors.Join(err, snapshot.Close()) }()
	sel, err := snapshot.SelectAll()
	if err != nil {
		return block.Meta{}, err
	}
	var table index.Table
	var set []byte
	ids := make([]uint32, len(sel.Series))
	for i := range sel.Series {
		set = sel.AppendSet(set[:0], i)
		ids[i] = table.Add(set)
	}

	names, m := table.View(), merger{Merge: job, sel: sel, reader: sel.NewReader()}
	meta, err = write(ctx, fs, id, true, &names, ids, func(w *block.Writer, id uint32) error {
		cutoffs := block.KeepAll
		if job.Cutoffs != nil {
			set = names.AppendSet(set[:0], id)
			cutoffs = job.Cutoffs(set)
		}
		// What was imported among a series' rolled hours is rolled like them.
		cutoffs.FineAfter = max(cutoffs.FineAfter, sel.Series[id].RolledThrough)
		w.Begin(block.Series{ID: id, Kind: sel.Series[id].Kind, Cutoffs: cutoffs})
		return m.copy(w, int(id))
	})
	for _, b := range job.Blocks {
		meta.Layer, meta.SealedAt = max(meta.Layer, b.Layer), max(meta.SealedAt, b.SealedAt)
	}
	for _, t := range job.Tombstones {
		meta.PurgedThrough = max(meta.PurgedThrough, t.Layer)
	}
	return meta, err
}

type merger struct {
	Merge
	evictedAt    time.Time
	sel          *view.Selection
	reader       *view.Reader
	roller       downsample.Roller
	rows, merged downsample.Rollup
}

// copy moves a series a day at a time, so that memory does not follow its length.
func (m *merger) copy(w *block.Writer, series int) error {
	life, rolledThrough := m.sel.Span(series), m.sel.Series[series].RolledThrough
	if err := m.unlessLost(m.reader.EachRolled(series, w.AddRolled), life.Intersect(downsample.Span{Lo: life.Lo, Hi: rolledThrough})); err != nil {
		return err
	}
	days := life.Widen(downsample.Day)
	for lo := days.Lo; lo < days.Hi; lo += downsample.Day {
		day := downsample.Span{Lo: lo, Hi: lo + downsample.Day}
		if err := m.unlessLost(m.copyDay(w, series, day), life.Intersect(day)); err != nil {
			return err
		}
	}
	if err := w.End(); err != nil || !m.Strict {
		return err
	}
	return m.checkClash(series, w.Clash())
}

func (m *merger) unlessLost(err error, span downsample.Span) error {
	if m.Lost == nil || !errors.Is(err, codec.ErrCorrupt) {
		return err
	}
	*m.Lost = m.Lost.Hull(span)
	return nil
}

func (m *merger) checkClash(series int, hour int64) error {
	name := func() labels.Labels { return m.sel.Labels(series, nil, new(labels.ScratchBuilder)) }
	spell := func(t int64) string { return time.UnixMilli(t).UTC().Format(time.RFC3339) }
	switch {
	case hour != 0:
		return fmt.Errorf("%w: the raw samples of %s have expired in the hour up to %s, and the import has only a part of that hour",
			ErrClash, name(), spell(hour))
	case m.sel.IsRolledOverRaw(series):
		return fmt.Errorf("%w: the import has only rollups of %s up to %s, and would take the place of raw samples from before then",
			ErrClash, name(), spell(m.sel.Series[series].RolledThrough))
	}
	return nil
}

func (m *merger) copyDay(w *block.Writer, series int, day downsample.Span) error {
	// A merge reads every page once, and would otherwise end up with them all in memory.
	if time.Since(m.evictedAt) > 100*time.Millisecond {
		for _, b := range m.Blocks {
			b.Evict()
		}
		m.evictedAt = time.Now()
	}
	fold := m.sel.Series[series].Fold
	if fold == nil {
		samples, err := m.reader.Samples(series, day)
		if err != nil {
			return err
		}
		return w.AddSamples(samples)
	}
	m.rows.ResetFor(fold)
	m.merged.ResetFor(fold)
	if err := m.reader.AppendEvents(&m.rows, series, day); err != nil {
		return err
	}
	if err := m.roller.Coarsen(&m.merged, &m.rows, fold.Granularity, true); err != nil {
		return err
	}
	return w.AddEvents(&m.merged)
}
