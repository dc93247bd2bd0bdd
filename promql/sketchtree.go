package promql

import (
	"sort"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// A sketchTree holds a sketch for each piece of a plan. Where windows overlap, it also
// keeps the unions of 8, 64 and so on neighbouring pieces, so that a day's
// window at a step of a minute takes a few merges and not 1,440.
type sketchTree struct {
	windows *windows
	pool    *sketchPool
	// A nil sketch is empty among the pieces, and not yet made above them.
	levels [][]*downsample.Sketch
}

const treeBits = 3

func newSketchTree(ws *windows, pool *sketchPool) *sketchTree {
	n := len(ws.plan.Pieces)
	t := &sketchTree{ws, pool, [][]*downsample.Sketch{make([]*downsample.Sketch, n)}}
	overlap := len(ws.asked) > 1 && ws.asked[0].Hi > ws.asked[1].Lo
	for n >>= treeBits; n > 0 && overlap; n >>= treeBits {
		t.levels = append(t.levels, make([]*downsample.Sketch, n))
	}
	return t
}

// piecesThrough returns how many pieces end at or before t.
func (t *sketchTree) piecesThrough(at int64) int {
	pieces := t.windows.plan.Pieces
	return sort.Search(len(pieces), func(i int) bool { return pieces[i].Hi > at })
}

// pieceAt returns the sketch of the piece that holds a time.
func (t *sketchTree) pieceAt(at int64) *downsample.Sketch {
	piece := &t.levels[0][t.piecesThrough(at-1)]
	if *piece == nil {
		*piece = t.pool.get()
	}
	return *piece
}

func (t *sketchTree) node(level, i int) *downsample.Sketch {
	if level > 0 && t.levels[level][i] == nil {
		union := t.pool.get()
		for child := i << treeBits; child < (i+1)<<treeBits; child++ {
			if part := t.node(level-1, child); part != nil {
				union.Merge(part)
			}
		}
		t.levels[level][i] = union
	}
	return t.levels[level][i]
}

// mergeWindow adds the window of a step to dst, which stays exact if the window is empty.
func (t *sketchTree) mergeWindow(dst *downsample.Set, step int) {
	span := t.windows.used[step]
	for lo, hi := t.piecesThrough(span.Lo), t.piecesThrough(span.Hi); lo < hi; {
		level := 0
		for size := 1 << treeBits; level+1 < len(t.levels) && lo%size == 0 && lo+size <= hi; size <<= treeBits {
			level++
		}
		if part := t.node(level, lo>>(level*treeBits)); part != nil && !part.IsEmpty() {
			dst.Sketch().Merge(part)
		}
		lo += 1 << (level * treeBits)
	}
}

// A sketchPool lends sketches to one group after another.
type sketchPool struct {
	sketches []*downsample.Sketch
	lent     int
	// The size is summed again only now and then, since that takes a pass over all.
	bytes, asked int
}

func (p *sketchPool) reset() { p.lent = 0 }

func (p *sketchPool) get() *downsample.Sketch {
	if p.lent == len(p.sketches) {
		p.sketches = append(p.sketches, new(downsample.Sketch))
	}
	p.lent++
	p.sketches[p.lent-1].Reset()
	return p.sketches[p.lent-1]
}

func (p *sketchPool) size() int {
	if p.asked++; p.asked%16 == 1 {
		p.bytes = 0
		for _, sketch := range p.sketches {
			p.bytes += sketch.Size()
		}
	}
	return p.bytes
}
