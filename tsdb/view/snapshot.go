// Package view reads blocks and heads as one store.
//
// A [Snapshot] pins the sources that a query may need. Selecting from it finds the
// matching series in each source's index and joins them by fingerprint, so that a
// [Series] is a list of members, one for each source that has it. No labels are built
// until someone asks. A [Reader] then turns a series into rows or raw samples.
//
// Members are usually disjoint in time, and their rollups simply follow one another.
// Where late data makes them overlap, those hours are read raw, the newest write
// winning, and summarised again.
//
// A [Tombstone] narrows the members under it: they are read as if a query asked only
// for the times that are left.
//
// The snapshots of stores that share no series, such as a node's shards, can be joined and read as one.
package view

import (
	"errors"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// A Snapshot is the sources of the store at one moment, oldest layer first.
type Snapshot struct {
	blocks []heldBlock
	heads  []Head
	// Tombstones lie over all sources.
	Tombstones []Tombstone
	Gaps       []Gap
	// Ignored names a label whose matchers are ignored.
	Ignored string
	// Memory is charged for what is selected, and released by Close.
	Memory *Claim
}

// A Head is a head with the layer of its log.
type Head struct {
	*head.Head
	Layer uint64

	tombstones []Tombstone // as for a heldBlock
}

type heldBlock struct {
	*block.Block
	// tombstones are those of the store that it was joined from, since layers compare only within a store.
	tombstones []Tombstone
}

// NewSnapshot holds the given blocks until Close. The caller must not change the list of heads.
func NewSnapshot(blocks []*block.Block, heads []Head) *Snapshot {
	held := make([]heldBlock, len(blocks))
	for i, b := range blocks {
		b.Hold()
		held[i].Block = b
	}
	return &Snapshot{blocks: held, heads: heads}
}

// Join adds the sources and gaps of another store, which shares no series with those here, and
// closes its snapshot. The ignored label and the memory stay those of s, which has no tombstones.
func (s *Snapshot) Join(other *Snapshot) {
	s.heads = slices.Clip(s.heads)
	for _, b := range other.blocks {
		s.blocks = append(s.blocks, heldBlock{b.Block, slices.Concat(b.tombstones, other.Tombstones)})
	}
	for _, h := range other.heads {
		s.heads = append(s.heads, Head{h.Head, h.Layer, slices.Concat(h.tombstones, other.Tombstones)})
	}
	s.Gaps = slices.Concat(s.Gaps, other.Gaps)
	other.blocks = nil
	other.Memory.Release()
}

// Close lets go of the blocks. Nothing taken from the snapshot may be used afterwards.
func (s *Snapshot) Close() error {
	var err error
	for _, b := range s.blocks {
		err = errors.Join(err, b.Release())
	}
	s.blocks = nil
	s.Memory.Release()
	return err
}

// CloseKeeping is Close for a read whose answer outlives it. It returns a claim on the answer's bytes, to be released.
func (s *Snapshot) CloseKeeping(bytes int64) (*Claim, error) {
	kept := s.Memory
	s.Memory = nil
	if err := s.Close(); err != nil {
		kept.Release()
		return nil, err
	}
	kept.shrinkTo(bytes)
	return kept, nil
}

// Span returns the span from the oldest sample to the newest.
func (s *Snapshot) Span() downsample.Span {
	var span downsample.Span
	for _, b := range s.blocks {
		span = span.Hull(b.Span)
	}
	for _, h := range s.heads {
		span = span.Hull(h.Stats().Span)
	}
	return span
}

// IsRolled reports whether raw samples may have expired within a span.
func (s *Snapshot) IsRolled(span downsample.Span) bool {
	for _, b := range s.blocks {
		if b.RolledThrough > span.Lo && b.Span.Overlaps(span) {
			return true
		}
	}
	return false
}

// heeded returns a copy of the matchers that are not ignored.
func (s *Snapshot) heeded(matchers []*labels.Matcher) []*labels.Matcher {
	return slices.DeleteFunc(slices.Clone(matchers), func(m *labels.Matcher) bool { return m.Name == s.Ignored && m.Name != "" })
}

// over returns all the tombstones over a source that has some of its own.
func (s *Snapshot) over(own []Tombstone) []Tombstone {
	if len(own) == 0 {
		return s.Tombstones
	}
	return append(slices.Clip(own), s.Tombstones...)
}

// A part is one index, with the block or head whose series it names.
type part struct {
	index *index.Reader
	// Parts with one key number the same series alike.
	key  indexKey
	span downsample.Span

	block *block.Contents
	head  *head.Head
	first uint32 // the head's ID of the index's first series

	// burialOf has each series' place in burials, or 0. It is nil if no tombstone names any.
	burialOf []int32
	burials  []burial
	kinds    raw.Kinds
}

type indexKey struct {
	digest  [2]uint64
	segment *index.Reader
}

// parts opens the sources that overlap a span, and counts them.
func (s *Snapshot) parts(span downsample.Span) (parts []part, sources int, err error) {
	parts = make([]part, 0, min(8, len(s.blocks)+2*len(s.heads)))
	burialBytes := 0
	for _, b := range s.blocks {
		if !b.Span.Overlaps(span) {
			continue
		}
		contents, err := b.Contents()
		if err != nil {
			return nil, 0, err
		}
		parts = append(parts, part{index: contents.Index, key: indexKey{digest: b.IndexDigest}, span: b.Span, block: contents})
		if err := parts[len(parts)-1].bury(s.over(b.tombstones), max(b.Layer, b.PurgedThrough)); err != nil {
			return nil, 0, err
		}
		burialBytes += 4 * len(parts[len(parts)-1].burialOf)
		if err := s.Memory.selects(burialBytes); err != nil {
			return nil, 0, err
		}
		sources++
	}
	for _, h := range s.heads {
		stats := h.Stats()
		if !stats.Span.Overlaps(span) {
			continue
		}
		segments, err := h.Catalog.Segments()
		if err != nil {
			return nil, 0, err
		}
		for _, segment := range segments {
			parts = append(parts, part{index: segment.Reader, key: indexKey{segment: segment.Reader}, span: stats.Span, head: h.Head, first: segment.First})
			if err := parts[len(parts)-1].bury(s.over(h.tombstones), h.Layer); err != nil {
				return nil, 0, err
			}
		}
		sources++
	}
	return parts, sources, nil
}

// visit passes the position of each of ids that has samples within a span.
func (p *part) visit(ids []uint32, span downsample.Span, do func(i int, life raw.Life, stream head.Stream)) {
	if p.burialOf == nil {
		p.visitStored(ids, span, do)
		return
	}
	p.visitStored(ids, span, func(i int, life raw.Life, stream head.Stream) {
		if !p.isBuried(ids[i]) || p.shownLife(ids[i], &life, span) {
			do(i, life, stream)
		}
	})
}

// visitStored is visit without regard to tombstones.
func (p *part) visitStored(ids []uint32, span downsample.Span, do func(i int, life raw.Life, stream head.Stream)) {
	if p.block == nil {
		p.head.Visit(ids, p.first, span, do)
		return
	}
	for i, id := range ids {
		if life := p.block.Life(id); life.Overlaps(span) {
			do(i, life, head.Stream{})
		}
	}
}
