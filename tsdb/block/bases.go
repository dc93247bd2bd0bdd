package block

import (
	"math"
	"math/bits"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// Many series move with a neighbour: a histogram's bucket with the one below, free
// space with available space, a copy with its original. A compacted block stores a day of
// such a series as its difference from that base. A base has none itself, so a read takes two columns at most.
const (
	// So many of a day's latest series, in so many bytes, are kept as candidates.
	maxCandidates     = 32
	maxCandidateBytes = 256 << 10
	// Series are compared at so many places, each three values long.
	probes    = 32
	minProbed = 3 * probes
	// A difference must save about so many bits a value, to be worth the second column.
	minBitsSaved = 6
)

// bends are how a series' steps change at each probe. That is roughly what the codec pays for.
type bends [probes]float64

func bendsOf(vs []float64) (b bends) {
	for i := range b {
		at := vs[i*len(vs)/probes:]
		b[i] = (at[2] - at[1]) - (at[1] - at[0])
	}
	return b
}

// cost sums the bits of b less base, in multiples of 1/scale. It stops at limit.
func (b *bends) cost(base *bends, scale float64, limit int) (sum int) {
	for i := 0; i < probes && sum < limit; i++ {
		if units := math.Abs(b[i]-base[i])*scale + 0.5; units < 1<<62 {
			sum += bits.Len64(uint64(int64(units)))
		} else {
			sum += 64
		}
	}
	return sum
}

// A candidate is a day of a series that may become a base.
type candidate struct {
	id      uint32
	timesID uint64
	bends   bends
	column  []byte
}

// candidates are those of one day, oldest first.
type candidates struct {
	list  []*candidate
	bytes int
}

// add keeps a copy of c and its column, in the space of the oldest if that must go.
func (cs *candidates) add(c candidate) {
	var kept *candidate
	for len(cs.list) == maxCandidates || len(cs.list) > 0 && cs.bytes+len(c.column) > maxCandidateBytes {
		kept, cs.bytes = cs.list[0], cs.bytes-len(cs.list[0].column)
		cs.list = slices.Delete(cs.list, 0, 1)
	}
	if kept == nil {
		kept = new(candidate)
	}
	c.column = append(kept.column[:0], c.column...)
	*kept, cs.list, cs.bytes = c, append(cs.list, kept), cs.bytes+len(c.column)
}

// closest returns the candidate that is most like c, whose values are vs, if any is enough so.
func (cs *candidates) closest(c *candidate, vs []float64) (best *candidate) {
	places, _ := codec.Places(vs[len(vs)/2])
	scale := math.Pow10(int(places))
	least := c.bends.cost(new(bends), scale, math.MaxInt) - probes*minBitsSaved
	for _, other := range slices.Backward(cs.list) {
		if other.timesID == c.timesID {
			if cost := c.bends.cost(&other.bends, scale, least); cost < least {
				best, least = other, cost
			}
		}
	}
	return best
}

// subtract turns base into what must be added to it to give vs bit for bit. It fails unless
// those are whole numbers: a difference of fractions has rounding errors that cost more than it saves.
func subtract(base, vs []float64) bool {
	for i, v := range vs {
		difference := v - base[i]
		if float64(int64(difference)) != difference || math.Float64bits(difference+base[i]) != math.Float64bits(v) {
			return false
		}
		base[i] = difference
	}
	return true
}
