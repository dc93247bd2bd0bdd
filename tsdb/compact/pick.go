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

// A layer is the blocks that one seal or merge wrote in a partition. A merge writes
// several if it has more series than fit its memory, and they count as one.
type layer struct {
	blocks    []*block.Block
	span      downsample.Span
	size      int64
	sealedAt  int64
	compacted bool
}

func layersOf(blocks []*block.Block) []*layer {
	type key struct {
		layer     uint64
		partition downsample.Span
	}
	var layers []*layer
	byKey := map[key]*layer{}
	for _, b := range blocks {
		k := key{b.Layer, Partition(b.Span.Hi)}
		if byKey[k] == nil {
			byKey[k] = &layer{compacted: true}
			layers = append(layers, byKey[k])
		}
		l := byKey[k]
		*l = layer{append(l.blocks, b), l.span.Hull(b.Span), l.size + b.Size(), max(l.sealedAt, b.SealedAt), l.compacted && b.Compacted}
	}
	return layers
}

func blocksOf(layers []*layer) (blocks []*block.Block) {
	for _, l := range layers {
		blocks = append(blocks, l.blocks...)
	}
	return blocks
}

// IsMerged reports whether blocks are what one merge wrote, so that another would gain nothing.
func IsMerged(blocks []*block.Block) bool {
	layers := layersOf(blocks)
	return len(layers) == 0 || len(layers) == 1 && layers[0].compacted
}

// Pick returns the blocks to merge next, if any. Like those given, they are in the order of their layers.
func Pick(blocks []*block.Block, now int64) []*block.Block {
	layers := layersOf(blocks)
	for _, width := range [...]int64{partitionWidth, 8 * downsample.Day, downsample.Day} {
		for _, window := range windows(layers, width) {
			if picked := blocksOf(pickFrom(window.layers, window.end, now)); !IsMerged(picked) {
				return WithOverlaps(picked, blocks)
			}
		}
	}
	return nil
}

// Partitions groups blocks by partition, oldest first.
func Partitions(blocks []*block.Block) [][]*block.Block {
	var groups [][]*block.Block
	for _, w := range windows(layersOf(blocks), partitionWidth) {
		groups = append(groups, blocksOf(w.layers))
	}
	return groups
}

type window struct {
	end    int64
	layers []*layer
}

// windows groups layers by the aligned window in which their middle lies.
func windows(layers []*layer, width int64) []window {
	byEnd := map[int64][]*layer{}
	for _, l := range layers {
		end := downsample.Ceil(l.span.Hi-(l.span.Hi-l.span.Lo)/2, width)
		byEnd[end] = append(byEnd[end], l)
	}
	var all []window
	for _, end := range slices.Sorted(maps.Keys(byEnd)) {
		all = append(all, window{end, byEnd[end]})
	}
	return all
}

func pickFrom(layers []*layer, end, now int64) []*layer {
	var newest, total int64
	var young []*layer
	for _, l := range layers {
		newest, total = max(newest, l.sealedAt), total+l.size
		if !l.compacted {
			young = append(young, l)
		}
	}
	if now < max(end, newest)+settling {
		if len(young) >= maxYoung {
			return young
		}
		return nil
	}
	// A large block is rewritten for the sake of a little late data only once that has stopped coming.
	picked := slices.SortedFunc(slices.Values(layers), func(a, b *layer) int { return cmp.Compare(b.size, a.size) })
	for now < newest+downsample.Day && len(picked) > 0 && picked[0].compacted && picked[0].size > total*3/4 {
		picked, total = picked[1:], total-picked[0].size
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
