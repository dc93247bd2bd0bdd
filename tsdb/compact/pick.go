package compact

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
)

const (
	// A window is left this long after its end, and after its newest block, so
	// that stragglers and a running import do not have it merged again and again.
	settling = 10 * 60 * 1000
	// So many young blocks are merged without waiting, since each costs every query a little.
	maxYoung = 8
)

// Pick returns the blocks to merge next, if any. Like those given, they are in the order of their layers.
func Pick(blocks []*block.Block, now int64) []*block.Block {
	for _, width := range [...]int64{partitionWidth, 8 * downsample.Day, downsample.Day} {
		for _, window := range windows(blocks, width) {
			if picked := pickFrom(window.blocks, window.end, now); picked != nil {
				return WithOverlaps(picked, blocks)
			}
		}
	}
	return nil
}

// Partitions groups blocks by partition, oldest first.
func Partitions(blocks []*block.Block) [][]*block.Block {
	var groups [][]*block.Block
	for _, w := range windows(blocks, partitionWidth) {
		groups = append(groups, w.blocks)
	}
	return groups
}

type window struct {
	end    int64
	blocks []*block.Block
}

// windows groups blocks by the aligned window in which their middle lies.
func windows(blocks []*block.Block, width int64) []window {
	byEnd := map[int64][]*block.Block{}
	for _, b := range blocks {
		end := downsample.Ceil(b.Span.Hi-(b.Span.Hi-b.Span.Lo)/2, width)
		byEnd[end] = append(byEnd[end], b)
	}
	var all []window
	for _, end := range slices.Sorted(maps.Keys(byEnd)) {
		all = append(all, window{end, byEnd[end]})
	}
	return all
}

func pickFrom(blocks []*block.Block, end, now int64) []*block.Block {
	var newest, total int64
	var young []*block.Block
	for _, b := range blocks {
		newest, total = max(newest, b.SealedAt), total+b.Size()
		if !b.Compacted {
			young = append(young, b)
		}
	}
	if now < max(end, newest)+settling {
		if len(young) >= maxYoung {
			return young
		}
		return nil
	}
	// A large block is rewritten for the sake of a little late data only once that has stopped coming.
	picked := slices.SortedFunc(slices.Values(blocks), func(a, b *block.Block) int { return cmp.Compare(b.Size(), a.Size()) })
	for now < newest+downsample.Day && len(picked) > 0 && picked[0].Compacted && picked[0].Size() > total*3/4 {
		picked, total = picked[1:], total-picked[0].Size()
	}
	if len(picked) == 0 || len(picked) == 1 && picked[0].Compacted {
		return nil
	}
	return picked
}

// WithOverlaps returns picked, in the order of all, together with the blocks whose
// layers lie between theirs at the same time. A merged block has one layer, and
// would otherwise win or lose against such a block as a whole.
func WithOverlaps(picked, all []*block.Block) []*block.Block {
	for {
		var span downsample.Span
		oldest, newest := picked[0].Layer, picked[0].Layer
		for _, b := range picked {
			span, oldest, newest = span.Hull(b.Span), min(oldest, b.Layer), max(newest, b.Layer)
		}
		wider := slices.DeleteFunc(slices.Clone(all), func(b *block.Block) bool {
			return b.Layer < oldest || b.Layer > newest || !b.Span.Overlaps(span)
		})
		if len(wider) == len(picked) {
			return wider
		}
		picked = wider
	}
}
