package ledger

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// A Key is 96 bits of a hash.
type Key struct {
	hi uint64
	lo uint32
}

// NewKey makes a key of a uniformly distributed hash.
func NewKey(hi, lo uint64) Key { return Key{hi | 1, uint32(lo)} }

// Child returns one of the keys that belong to k.
func (k Key) Child(number int) Key {
	hash := xxh3.Hash128Seed(k.Append(make([]byte, 0, 24)), uint64(number))
	return NewKey(hash.Hi, hash.Lo)
}

// Among spreads keys evenly over n places, by bits that a table does not go by.
func (k Key) Among(n int) int { return int(uint32(k.hi>>1) % uint32(n)) }

// Append appends the key, which may be zero, for ReadKey.
func (k Key) Append(dst []byte) []byte {
	if dst = binary.AppendUvarint(dst, k.hi); k.hi == 0 {
		return dst
	}
	return binary.AppendUvarint(dst, uint64(k.lo))
}

// ReadKey reads what Append wrote.
func ReadKey(r *codec.Reader) Key {
	if hi := r.Uvarint(); hi != 0 {
		return NewKey(hi, r.Uvarint())
	}
	return Key{}
}
