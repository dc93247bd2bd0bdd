package remoteread

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// appendXOR appends a chunk of floats, one at least, in Prometheus's XOR encoding.
// Its own appender writes a bit or a byte at a time, which would be most of a read.
func appendXOR(dst []byte, times []int64, values []float64) []byte {
	dst = binary.AppendVarint(binary.BigEndian.AppendUint16(dst, uint16(len(times))), times[0])
	dst = binary.BigEndian.AppendUint64(dst, math.Float64bits(values[0]))
	if len(times) == 1 {
		return dst
	}
	w := bitWriter{bytes: binary.AppendUvarint(dst, uint64(times[1]-times[0]))}
	// The window is the zeros around the bits that were last spelled out. No value fits the first.
	leading, trailing := 64, 0
	for i := 1; i < len(times); i++ {
		if i > 1 {
			w.writeDelay(times[i] - 2*times[i-1] + times[i-2])
		}
		change := math.Float64bits(values[i]) ^ math.Float64bits(values[i-1])
		if change == 0 {
			w.write(0, 1)
			continue
		}
		if l, t := min(bits.LeadingZeros64(change), 31), bits.TrailingZeros64(change); l >= leading && t >= trailing {
			w.write(0b10, 2)
		} else {
			leading, trailing = l, t
			w.write(uint64(0b11<<11|l<<6|(64-l-t)&63), 13)
		}
		w.write(change>>trailing, 64-leading-trailing)
	}
	return binary.BigEndian.AppendUint64(w.bytes, w.word)[:len(w.bytes)+(w.used+7)/8]
}

// A bitWriter fills a word from its high end.
type bitWriter struct {
	bytes []byte
	word  uint64
	used  int
}

// write writes v, which has n bits at most.
func (w *bitWriter) write(v uint64, n int) {
	v <<= uint(64-n) & 63
	w.word |= v >> (uint(w.used) & 63)
	if w.used += n; w.used >= 64 {
		w.used -= 64
		w.bytes, w.word = binary.BigEndian.AppendUint64(w.bytes, w.word), v<<uint(n-w.used)
	}
}

// writeDelay writes by how much an interval is longer than the one before, in the narrowest of five forms.
func (w *bitWriter) writeDelay(delay int64) {
	if delay == 0 {
		w.write(0, 1)
		return
	}
	for form, width := range [...]int{14, 17, 20} {
		if half := int64(1) << (width - 1); -half < delay && delay <= half {
			w.write(uint64(4<<form-2)<<width|uint64(delay)&(1<<width-1), form+2+width)
			return
		}
	}
	w.write(0b1111, 4)
	w.write(uint64(delay), 64)
}
