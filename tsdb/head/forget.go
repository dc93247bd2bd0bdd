package head

import (
	"math"
	"math/bits"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb/index"
)

// bytesPerSeries is what a series takes besides its labels: an alias, and its
// place in two heads, one being written and one being sealed.
const bytesPerSeries = 128

// Bytes estimates the most memory that series take from their first sample to their block, samples aside.
func Bytes(s index.Size) int64 { return s.Bytes() + bytesPerSeries*int64(s.Series) }

// Size returns the size of the series named so far.
func (c *Catalog) Size() index.Size {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.table.Size()
}

// Growth returns what naming a series would add, which is nothing if it is known.
func (c *Catalog) Growth(set []byte) index.Size {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.table.Growth(set)
}

// A Subset is some of a catalog's series.
type Subset struct {
	IDs *roaring.Bitmap
	of  int
}

// Share returns its part of all series, from 0 to 1.
func (s Subset) Share() float64 { return float64(s.IDs.GetCardinality()) / float64(max(s.of, 1)) }

const minute = 60_000

// Review notes in the catalog when the head's series were last seen, and returns the catalog's
// series that have had no sample since a time. No series counts as seen after the present, and
// one that has never had a sample counts as seen when it is first reviewed. Only the writer may ask.
func (h *Head) Review(since, present int64) Subset {
	c := h.Catalog
	stopped := Subset{roaring.New(), c.Size().Series}
	for id := range uint32(stopped.of) {
		_, life := h.look(id)
		if int(id) == len(c.lastSeen) {
			if c.lastSeen = append(c.lastSeen, 0); life.Empty() {
				c.lastSeen[id] = math.MaxInt32
			}
		}
		seen := int64(c.lastSeen[id])
		if !life.Empty() {
			seen = max(seen, life.Hi/minute)
		}
		if c.lastSeen[id] = int32(min(seen, present/minute)); seen < since/minute {
			stopped.IDs.Add(id)
		}
	}
	return stopped
}

// Without returns a new catalog of the other series, with their aliases. Only
// the writer may ask, and the subset must come from the latest Review.
func (c *Catalog) Without(gone Subset) *Catalog {
	c.mu.RLock()
	defer c.mu.RUnlock()
	next, names := new(Catalog), c.table.View()
	idsPlusOne := make([]uint32, names.Len()+1)
	var set []byte
	for id := range roaring.Values(roaring.Flip(gone.IDs, 0, uint64(names.Len()))) {
		set = names.AppendSet(set[:0], id)
		idsPlusOne[id+1] = next.table.Add(set) + 1
		next.lastSeen = append(next.lastSeen, c.lastSeen[id])
	}
	// Slots come in the order of their hashes, and would crowd together in a table that grew on the way.
	kept := 0
	for _, alias := range c.aliases {
		kept += int(min(idsPlusOne[alias.idPlusOne], 1))
	}
	next.aliases = make([]aliasSlot, 1<<bits.Len(uint(64+kept*4/3)))
	for _, alias := range c.aliases {
		if alias.idPlusOne = idsPlusOne[alias.idPlusOne]; alias.idPlusOne != 0 {
			next.remember(alias)
		}
	}
	return next
}

// MarkStopped has the reviewed series that match count as never seen. Only the writer may ask.
func (c *Catalog) MarkStopped(matchers []*labels.Matcher) error {
	segments, err := c.Segments()
	for i := 0; i < len(segments) && err == nil; i++ {
		var ids []uint32
		ids, err = segments[i].Select(matchers)
		for _, id := range ids {
			if id += segments[i].First; int(id) < len(c.lastSeen) {
				c.lastSeen[id] = 0
			}
		}
	}
	return err
}
