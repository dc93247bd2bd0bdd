package head

import (
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// An Alias is the hash of a series' labels as some sender spells them.
type Alias = xxh3.Uint128

// An aliasSlot keeps 96 bits of an alias. Among a billion series, the chance
// that any two agree in all of them is under one in a hundred billion.
type aliasSlot struct {
	hi        uint64
	lo        uint32
	idPlusOne uint32
}

// A Catalog names series. It is safe for concurrent use, and the zero value is empty.
type Catalog struct {
	mu       sync.RWMutex
	table    index.Table
	aliases  []aliasSlot
	nAliases int

	// lastSeen is for the writer alone: the minute of each series' newest sample, as of the last Review.
	lastSeen []int32

	indexMu  sync.Mutex
	segments []Segment
}

// A Segment is an index of the series from First on.
type Segment struct {
	*index.Reader
	First uint32
}

// Lookup sets ids[i] to one more than the ID that aliases[i] stands for, or to 0.
func Lookup[ID ~uint32](c *Catalog, aliases []Alias, ids []ID) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if len(c.aliases) == 0 {
		clear(ids)
		return
	}
	// A first pass with no branches lets the cache misses overlap.
	for i, alias := range aliases {
		ids[i] = ID(c.aliases[uint32(alias.Lo)&uint32(len(c.aliases)-1)].idPlusOne)
	}
	for i, alias := range aliases {
		if ids[i] != 0 {
			ids[i] = ID(c.slot(alias.Hi, uint32(alias.Lo)).idPlusOne)
		}
	}
}

// slot returns where an alias is, or belongs.
func (c *Catalog) slot(hi uint64, lo uint32) *aliasSlot {
	mask := uint32(len(c.aliases) - 1)
	for at := lo & mask; ; at = (at + 1) & mask {
		if s := &c.aliases[at]; s.hi == hi && s.lo == lo || s.idPlusOne == 0 {
			return s
		}
	}
}

// Add returns the ID of a label set, and remembers its alias unless that is zero.
func (c *Catalog) Add(set []byte, alias Alias) uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	id := c.table.Add(set)
	if alias == (Alias{}) {
		return id
	}
	// Spellings go out of use when rules change, and some senders respell without end.
	if c.nAliases > 4*c.table.Len()+1024 {
		c.aliases, c.nAliases = nil, 0
	}
	c.remember(aliasSlot{alias.Hi, uint32(alias.Lo), id + 1})
	return id
}

func (c *Catalog) remember(alias aliasSlot) {
	if c.nAliases >= len(c.aliases)*3/4 {
		old := c.aliases
		c.aliases = make([]aliasSlot, max(64, 2*len(old)))
		for _, s := range old {
			if s.idPlusOne != 0 {
				*c.slot(s.hi, s.lo) = s
			}
		}
	}
	if s := c.slot(alias.hi, alias.lo); s.idPlusOne == 0 {
		*s = alias
		c.nAliases++
	}
}

// View returns the series named so far.
func (c *Catalog) View() index.View {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.table.View()
}

// maxSegments is how many segments queries put up with before they merge some themselves.
const maxSegments = 12

// Segments returns indexes that together cover every series named so far.
// Writers never index: whoever asks first indexes the series that are new.
func (c *Catalog) Segments() ([]Segment, error) {
	c.indexMu.Lock()
	defer c.indexMu.Unlock()
	view := c.View()
	if first := covered(c.segments); first < view.Len() {
		kept := c.segments
		if len(kept) >= maxSegments {
			kept = worthKeeping(kept, view.Len())
		}
		segments, err := extend(kept, &view)
		if err != nil {
			return nil, err
		}
		c.segments = segments
	}
	return c.segments, nil
}

// Tidy indexes new series and merges small segments, so that queries need not.
func (c *Catalog) Tidy() error {
	c.indexMu.Lock()
	view, before := c.View(), c.segments
	c.indexMu.Unlock()
	kept := worthKeeping(before, view.Len())
	if covered(kept) == view.Len() {
		return nil
	}
	segments, err := extend(kept, &view)
	if err != nil {
		return err
	}
	// Whatever a query indexed meanwhile will be indexed again, which is little.
	c.indexMu.Lock()
	defer c.indexMu.Unlock()
	c.segments = segments
	return nil
}

func covered(segments []Segment) int {
	if len(segments) == 0 {
		return 0
	}
	last := segments[len(segments)-1]
	return int(last.First) + last.Len()
}

// worthKeeping returns the leading segments that are each far larger than all
// that follows them, so that a series is indexed only a few times in all.
func worthKeeping(segments []Segment, total int) []Segment {
	for i, s := range segments {
		if s.Len() <= 2*(total-covered(segments[:i+1])) {
			return segments[:i]
		}
	}
	return segments
}

// extend returns segments and one more, for the rest of the view.
func extend(segments []Segment, view *index.View) ([]Segment, error) {
	first := covered(segments)
	ids := make([]uint32, view.Len()-first)
	for i := range ids {
		ids[i] = uint32(first + i)
	}
	data, err := view.Build(nil, ids)
	if err != nil {
		return nil, err
	}
	reader, err := index.NewReader(data)
	if err != nil {
		return nil, err
	}
	return append(slices.Clip(segments), Segment{reader, uint32(first)}), nil
}
