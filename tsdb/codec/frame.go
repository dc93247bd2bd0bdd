package codec

import (
	"encoding/binary"
	"math"
	"math/bits"
)

const (
	frameLen    = 128
	hasOutliers = 0x80
	// A wider number might not fit in one 64-bit load from its first byte.
	maxNarrowWidth = 56
	// Unpacking loads whole vectors, which may reach this far past the end.
	overread = 64
)

// appendFrame packs up to frameLen numbers.
func appendFrame(dst []byte, numbers []int64) []byte {
	base, width := fitFrame(numbers)
	header := len(dst)
	w := bitWriter{bytes: binary.AppendVarint(append(dst, byte(width)), base)}

	var outliers [frameLen]uint8
	count := 0
	for i, number := range numbers {
		offset := uint64(number - base)
		if offset>>width != 0 {
			outliers[count], offset = uint8(i), 0
			count++
		}
		w.write(offset, width)
	}
	dst = w.finish()
	if count == 0 {
		return dst
	}

	dst[header] |= hasOutliers
	dst = append(dst, byte(count))
	var previous uint8
	for _, at := range outliers[:count] {
		dst = append(dst, at-previous)
		previous = at
	}
	for _, at := range outliers[:count] {
		dst = binary.AppendVarint(dst, numbers[at]-base)
	}
	return dst
}

// fitFrame picks the base and width that make a frame about smallest, given
// that numbers outside them are stored apart.
func fitFrame(numbers []int64) (base int64, width int) {
	n := len(numbers)
	centre := median(
		median(numbers[0], numbers[n/8], numbers[n/4]),
		median(numbers[n*3/8], numbers[n/2], numbers[n*5/8]),
		median(numbers[n*3/4], numbers[n*7/8], numbers[n-1]))
	var atDistance [65]uint8
	var all uint64
	for _, number := range numbers {
		distance := Zigzag(number - centre)
		all |= distance
		atDistance[bits.Len64(distance)]++
	}
	farthest := bits.Len64(all)

	// Distances count both sides of the centre, so a frame with no outliers
	// is often a bit narrower than they suggest.
	base, width = spread(numbers, centre, farthest)
	reach, least, outlierBits := farthest, n*width, 8
	for d := farthest; d > 0; d-- {
		outlierBits += int(atDistance[d]) * 8 * (1 + (d+6)/7)
		if cost := n*(d-1) + outlierBits; cost < least {
			reach, least = d-1, cost
		}
	}
	if reach < farthest {
		base, width = spread(numbers, centre, reach)
	}
	if width > maxNarrowWidth {
		width = 64
	}
	return base, width
}

// spread returns the base and width of the numbers within reach bits of centre.
func spread(numbers []int64, centre int64, reach int) (base int64, width int) {
	if reach == 0 {
		return centre, 0
	}
	limit := uint64(math.MaxUint64) >> (64 - reach)
	var lo, hi int64
	for _, number := range numbers {
		d := number - centre
		if Zigzag(d) > limit {
			d = 0
		}
		lo, hi = min(lo, d), max(hi, d)
	}
	return centre + lo, bits.Len64(uint64(hi - lo))
}

func median(a, b, c int64) int64 { return max(min(a, b), min(max(a, b), c)) }

// frame unpacks len(dst) numbers.
func (r *Reader) frame(dst []int64) {
	header := r.Byte()
	width := int(header &^ hasOutliers)
	base := r.Varint()
	packed := r.Take(uint64(len(dst)*width+7) / 8)
	if r.failed || width > maxNarrowWidth && width != 64 {
		r.fail()
		return
	}
	if cap(packed)-len(packed) >= overread {
		unpack(dst, packed[:len(packed)+overread], width, base)
	} else {
		unpackNearEnd(dst, packed, width, base)
	}
	if header&hasOutliers == 0 {
		return
	}
	at := 0
	for _, gap := range r.Take(uint64(r.Byte())) {
		if at += int(gap); at >= len(dst) {
			r.fail()
			return
		}
		dst[at] += r.Varint()
	}
}

func unpackNearEnd(dst []int64, packed []byte, width int, base int64) {
	var padded [frameLen*8 + overread]byte
	copy(padded[:], packed)
	unpack(dst, padded[:], width, base)
}
