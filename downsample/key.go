package downsample

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"

	"github.com/dchest/siphash"
)

// A Key is the secret under which folded values are hashed. Without it nobody
// can test a sketch for a value, or choose values that skew one. Sketches can
// be merged only if they were made under the same key.
type Key [16]byte

// NewKey returns a random key.
func NewKey() Key {
	var k Key
	_, _ = rand.Read(k[:]) // documented never to fail
	return k
}

const spelledKey = "rollcall-key:"

// Spell returns a text that ParseKey turns into this key. It is as secret as the key.
func (k *Key) Spell() []byte { return fmt.Appendf(nil, "%s%x\n", spelledKey, k[:]) }

// ParseKey derives a key from the text of a secret.
func ParseKey(text []byte) (Key, error) {
	if digits, ok := bytes.CutPrefix(bytes.TrimSpace(text), []byte(spelledKey)); ok {
		if key, err := hex.AppendDecode(nil, digits); err == nil && len(key) == len(Key{}) {
			return Key(key), nil
		}
	}
	if text = bytes.TrimSpace(text); len(text) < len(Key{}) {
		return Key{}, fmt.Errorf("a sketch key must have at least %d characters, and this has %d", len(Key{}), len(text))
	}
	sum := sha256.Sum256(text)
	return Key(sum[:]), nil
}

// ID returns a name for the key that does not give it away.
func (k *Key) ID() string {
	sum := sha256.Sum256(k[:])
	return hex.EncodeToString(sum[:8])
}

// Hash128 returns the 128-bit SipHash-2-4 of data.
func (k *Key) Hash128(data []byte) (hi, lo uint64) {
	return siphash.Hash128(binary.LittleEndian.Uint64(k[:8]), binary.LittleEndian.Uint64(k[8:]), data)
}

// Hash returns the SipHash-2-4 of a label value. It is never 0, which callers
// use for "no value".
func (k *Key) Hash(value []byte) uint64 {
	return max(1, siphash.Hash(binary.LittleEndian.Uint64(k[:8]), binary.LittleEndian.Uint64(k[8:]), value))
}

// HashFloat is Hash for a sample's value. It takes -0 and 0 as one value, and
// all NaNs as one.
func (k *Key) HashFloat(v float64) uint64 {
	const quietNaN = 0x7ff8 << 48
	var value [8]byte
	switch {
	case math.IsNaN(v):
		binary.LittleEndian.PutUint64(value[:], quietNaN)
	case v != 0:
		binary.LittleEndian.PutUint64(value[:], math.Float64bits(v))
	}
	return k.Hash(value[:])
}
