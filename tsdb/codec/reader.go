package codec

import (
	"encoding/binary"
	"errors"
	"math"
)

// ErrCorrupt marks stored bytes that are not what was written.
var ErrCorrupt = errors.New("damaged data")

// A Reader takes fields off the front of a byte slice. Once it runs short it
// returns zeros, so that a caller need check Err only at the end.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader reads from b, which it does not copy.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Err reports whether any read ran short.
func (r *Reader) Err() error {
	if r.failed {
		return ErrCorrupt
	}
	return nil
}

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.rest }

// More reports whether anything is left.
func (r *Reader) More() bool { return len(r.rest) > 0 }

func (r *Reader) fail() { r.rest, r.failed = nil, true }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.rest) == 0 {
		r.fail()
		return 0
	}
	b := r.rest[0]
	r.rest = r.rest[1:]
	return b
}

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		v := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(v)
	}
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Varint reads what binary.AppendVarint wrote.
func (r *Reader) Varint() int64 { return Unzigzag(r.Uvarint()) }

// Uint64 reads eight little-endian bytes.
func (r *Reader) Uint64() uint64 {
	if len(r.rest) < 8 {
		r.fail()
		return 0
	}
	v := binary.LittleEndian.Uint64(r.rest)
	r.rest = r.rest[8:]
	return v
}

// Float64 reads what AppendFloat64 wrote.
func (r *Reader) Float64() float64 { return math.Float64frombits(r.Uint64()) }

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Take reads n bytes, which alias the source.
func (r *Reader) Take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.fail()
		return nil
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

// Bytes reads what AppendBytes wrote. The result aliases the source.
func (r *Reader) Bytes() []byte { return r.Take(r.Uvarint()) }

// AppendBytes appends b to dst, led by its length.
func AppendBytes[T string | []byte](dst []byte, b T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// AppendFloat64 appends the eight little-endian bytes of each value to dst.
func AppendFloat64(dst []byte, values ...float64) []byte {
	for _, v := range values {
		dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(v))
	}
	return dst
}

// AppendBool appends one byte to dst.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// Zigzag maps integers near zero to small unsigned ones.
func Zigzag(v int64) uint64 { return uint64(v<<1) ^ uint64(v>>63) }

// Unzigzag undoes Zigzag.
func Unzigzag(u uint64) int64 { return int64(u>>1) ^ -int64(u&1) }
