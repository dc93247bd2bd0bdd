package downsample

import (
	"math"
	"testing"
)

// Stored sketches are only good while these hashes stay the same.
func TestKeyHashIsSipHash24(t *testing.T) {
	key := Key{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	if got, want := key.Hash(key[:15]), uint64(0xa129ca6149be45e5); got != want {
		t.Errorf("hash %x, want the reference vector %x", got, want)
	}
	if got, want := key.HashFloat(math.Float64frombits(0x0706050403020100)), key.Hash(key[:8]); got != want {
		t.Errorf("a float hashes to %x, its bits to %x", got, want)
	}
}

func TestNewKeysHashDifferently(t *testing.T) {
	a, b := NewKey(), NewKey()
	if a.Hash([]byte("user")) == b.Hash([]byte("user")) {
		t.Error("two keys give one hash")
	}
}

func TestKeyHashesEqualFloatsAlike(t *testing.T) {
	key := NewKey()
	if key.HashFloat(0) != key.HashFloat(math.Copysign(0, -1)) {
		t.Error("0 and -0 differ")
	}
	if key.HashFloat(math.NaN()) != key.HashFloat(math.Float64frombits(0xfff0000000000123)) {
		t.Error("two NaNs differ")
	}
	if key.HashFloat(0) == key.HashFloat(math.NaN()) || key.HashFloat(1) == key.HashFloat(-1) {
		t.Error("different values hash alike")
	}
}
