// Package compact makes blocks: it seals heads, merges blocks, and picks those worth merging.
//
// Time is divided into partitions of 32 days, and no block crosses one. A head is
// sealed into a young block for each partition that it touches. Young blocks are merged
// into a day, days into eight, and those into the partition. Merging is also how
// late data is folded in, retention applied, deleted data purged and a damaged block salvaged.
//
// Blocks keep their series in one order, so a merge takes a slice of them at a time. If they
// are more than its memory can index, it writes several blocks, each with a range of them.
package compact

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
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
			if len(byEnd) == 0 {
				byEnd[end] = all[:0] // Most often it has them all, and it never overtakes the visit.
			}
			byEnd[end], at = append(byEnd[end], uint32(id)), downsample.Seek(times, at, end)
		}
	})
	var shares []Share
	for _, end := range slices.Sorted(maps.Keys(byEnd)) {
		shares = append(shares, Share{h, Partition(end), byEnd[end]})
	}
	return shares, err
}

// write makes a block of the given series, each of which add writes from Begin to End.
func write(ctx context.Context, fs vfs.FS, id uint64, compacted bool, names *index.View, ids []uint32, add func(w *block.Writer, id uint32) error) (meta block.Meta, err error) {
	w, err := block.NewWriter(fs, id, compacted)
	if err != nil {
		return block.Meta{}, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	names.Sort(ids)
	w.Expect(len(ids))
	for _, id := range ids {
		if err := ctx.Err(); err != nil {
			return block.Meta{}, err
		}
		if err := add(w, id); err != nil {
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
			return cmp.Or(w.AddEvents(rows), w.End())
		}
		samples, err := reader.Read(stream, s.span, kind.Repeats())
		if err != nil {
			return err
		}
		w.AddSamples(samples)
		return w.End()
	})
}
