package downsample

import (
	"encoding/binary"
	"math/bits"
)

// The top 14 bits of a hash choose a register. Its rank is one more than the
// number of zeros that follow them, and a register holds the highest rank seen.
const (
	sketchPrecision = 14
	registerCount   = 1 << sketchPrecision
	maxRank         = 64 - sketchPrecision + 1

	sparsePrecision = 25
	keyRankBits     = sparsePrecision - sketchPrecision
	keyRankMask     = 1<<keyRankBits - 1
	firstRareKey    = 1 << sparsePrecision
	minRareRank     = keyRankBits + 1
	sketchKeyLimit  = firstRareKey + (maxRank-minRareRank+1)*registerCount
)

// A sketchKey is what a sparse sketch keeps of a hash: its top 25 bits. In one
// hash of 2,048 the last 11 of those are zero and do not tell the rank. Such a
// rare key is firstRareKey + (rank-12)<<14 + register instead.
//
// These are the library's sparse keys, renumbered to lie close together so that
// they pack well. No key is 0.
type sketchKey uint32

func keyOfHash(hash uint64) sketchKey {
	key := sketchKey(hash >> (64 - sparsePrecision))
	if key&keyRankMask != 0 {
		return key
	}
	rank := min(bits.LeadingZeros64(hash<<sketchPrecision)+1, maxRank)
	return firstRareKey + sketchKey(rank-minRareRank)<<sketchPrecision + key>>keyRankBits
}

// valid reports whether some hash has this key.
func (k sketchKey) valid() bool {
	return k < sketchKeyLimit && (k&keyRankMask != 0 || k >= firstRareKey)
}

func (k sketchKey) registerAndRank() (register uint32, rank uint8) {
	if k >= firstRareKey {
		return uint32(k % registerCount), uint8((k-firstRareKey)>>sketchPrecision) + minRareRank
	}
	return uint32(k >> keyRankBits), uint8(minRareRank - bits.Len32(uint32(k&keyRankMask)))
}

type registers [registerCount]uint8

func (r *registers) setTo(keys []sketchKey) {
	clear(r[:])
	r.addKeys(keys)
}

func (r *registers) addKeys(keys []sketchKey) {
	for _, key := range keys {
		register, rank := key.registerAndRank()
		r[register] = uint8(max(uint32(r[register]), uint32(rank))) // a byte's max would compile to a branch
	}
}

func (r *registers) merge(other *registers) {
	for i := 0; i <= registerCount-8; i += 8 {
		raiseEightRegisters(r[i:i+8], binary.LittleEndian.Uint64(other[i:i+8]))
	}
}

const everyByte = 0x0101010101010101

// raiseEightRegisters sets each byte of dst to the greater of itself and that
// byte of ranks. All are below 128, so no subtraction borrows from a neighbour.
func raiseEightRegisters(dst []uint8, ranks uint64) {
	const topBits = 0x80 * everyByte
	excess := (binary.LittleEndian.Uint64(dst) | topBits) - ranks
	keepsOwn := excess & topBits
	binary.LittleEndian.PutUint64(dst, ranks+excess&(keepsOwn-keepsOwn>>7))
}
