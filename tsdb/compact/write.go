// Package compact makes blocks: it seals heads, merges blocks, and picks those worth merging.
//
// Time is divided into partitions of 32 days, and no block crosses one. A head is
// sealed into a young block for each partition that it touches. Young blocks are merged
// into a day, days into eight, and those into the partition. Merging is also how
// late data is folded in and how retention is applied.
package compact

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const partitionWidth = 32 * downsample.Day

// Partition returns the partition that holds t.
func Partition(t int64) downsample.Span {
	return downsample.Span{Lo: t - 1, Hi: t}.Widen(partitionWidth)
}

// A Share is the series of a head that have samples in one partition.
type Share struct {
	head *head.Head
	span downsample.Span
	ids  []uint32
}

// Shares divides a head that is no longer written among partitions.
func Shares(h *head.Head) ([]Share, error) {
	names := h.Catalog.View()
	all := make([]uint32, names.Len())
	for id := range all {
		all[id] = uint32(id)
	}
	byEnd := map[int64][]uint32{}
	reader := h.NewReader()
	var err error
	h.Visit(all, 0, downsample.Always, func(id int, life raw.Life, stream head.Stream) {
		times := []int64{life.Hi}
		if life.Lo < Partition(life.Hi).Lo && err == nil {
			var s *raw.Samples
			if s, err = reader.Read(stream, life.Span, raw.KeepAll); err == nil {
				times = s.T
			}
		}
		for at := 0; at < len(times); {
			end := Partition(times[at]).Hi
			byEnd[end], at = append(byEnd[end], uint32(id)), downsample.Seek(times, at, end)
		}
	})
	var shares []Share
	for _, end := range slices.Sorted(maps.Keys(byEnd)) {
		shares = append(shares, Share{h, Partition(end), byEnd[end]})
	}
	return shares, err
}

// write makes a block of the given series, whose data add supplies.
func write(ctx context.Context, fs vfs.FS, id uint64, compacted bool, names *index.View, ids []uint32, add func(w *block.Writer, id uint32) error) (meta block.Meta, err error) {
	w, err := block.NewWriter(fs, id, compacted)
	if err != nil {
		return block.Meta{}, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	names.Sort(ids)
	for _, id := range ids {
		if err := ctx.Err(); err != nil {
			return block.Meta{}, err
		}
		if err := add(w, id); err != nil {
			return block.Meta{}, err
		}
		if err := w.End(); err != nil {
			return block.Meta{}, err
		}
	}
	return w.Finish(names)
}

// Seal writes the share as a young block.
func (s Share) Seal(ctx context.Context, fs vfs.FS, id uint64) (block.Meta, error) {
	names, reader := s.head.Catalog.View(), s.head.NewReader()
	var set []byte
	var kinds raw.Kinds
	return write(ctx, fs, id, false, &names, s.ids, func(w *block.Writer, id uint32) error {
		set = names.AppendSet(set[:0], id)
		kind, err := kinds.Parse(index.Kind(set))
		if err != nil {
			return err
		}
		w.Begin(block.Series{ID: id, Kind: kind, Cutoffs: block.KeepAll})
		stream := s.head.Stream(id)
		if kind.Fold != nil {
			rows, err := reader.Events(stream, s.span, kind.Fold, true)
			if err != nil {
				return err
			}
			return w.AddEvents(rows)
		}
		samples, err := reader.Read(stream, s.span, kind.Repeats())
		if err != nil {
			return err
		}
		return w.AddSamples(samples)
	})
}

// Merge writes blocks of one partition, oldest layer first, as one compacted block.
// cutoffs tells from a series' label set what of it has expired.
func Merge(ctx context.Context, fs vfs.FS, id uint64, blocks []*block.Block, cutoffs func(set []byte) block.Cutoffs) (meta block.Meta, err error) {
	snapshot := view.NewSnapshot(blocks, nil)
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

	names, m := table.View(), merger{blocks: blocks, sel: sel, reader: sel.NewReader()}
	meta, err = write(ctx, fs, id, true, &names, ids, func(w *block.Writer, id uint32) error {
		set = names.AppendSet(set[:0], id)
		w.Begin(block.Series{ID: id, Kind: sel.Series[id].Kind, Cutoffs: cutoffs(set)})
		return m.copy(w, int(id))
	})
	for _, b := range blocks {
		meta.Layer, meta.SealedAt = max(meta.Layer, b.Layer), max(meta.SealedAt, b.SealedAt)
	}
	return meta, err
}

type merger struct {
	blocks       []*block.Block
	evictedAt    time.Time
	sel          *view.Selection
	reader       *view.Reader
	roller       downsample.Roller
	rows, merged downsample.Rollup
}

// copy moves a series a day at a time, so that memory does not follow its length.
func (m *merger) copy(w *block.Writer, series int) error {
	if err := m.reader.EachRolled(series, w.AddRolled); err != nil {
		return err
	}
	life := m.sel.Span(series).Widen(downsample.Day)
	for lo := life.Lo; lo < life.Hi; lo += downsample.Day {
		if err := m.copyDay(w, series, downsample.Span{Lo: lo, Hi: lo + downsample.Day}); err != nil {
			return err
		}
	}
	return nil
}

func (m *merger) copyDay(w *block.Writer, series int, day downsample.Span) error {
	// A merge reads every page once, and would otherwise end up with them all in memory.
	if time.Since(m.evictedAt) > 100*time.Millisecond {
		for _, b := range m.blocks {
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
