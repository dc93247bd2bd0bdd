package codec

import "encoding/binary"

// A bitWriter appends bits, least significant first.
type bitWriter struct {
	bytes  []byte
	word   uint64
	filled int
}

// write appends a number that fits in width bits.
func (w *bitWriter) write(number uint64, width int) {
	w.word |= number << (w.filled & 63)
	if w.filled += width; w.filled >= 64 {
		w.bytes = binary.LittleEndian.AppendUint64(w.bytes, w.word)
		w.filled -= 64
		w.word = number >> (width - w.filled)
	}
}

// finish pads the bits to a byte, and returns all bytes.
func (w *bitWriter) finish() []byte {
	return binary.LittleEndian.AppendUint64(w.bytes, w.word)[:len(w.bytes)+(w.filled+7)/8]
}

// A bitReader reads what a bitWriter wrote, and then zeros.
type bitReader struct {
	bytes []byte
	at    uint
}

// peek returns at least the next maxNarrowWidth bits.
func (r bitReader) peek() uint64 {
	var word [8]byte
	copy(word[:], r.bytes[min(r.at/8, uint(len(r.bytes))):])
	return binary.LittleEndian.Uint64(word[:]) >> (r.at % 8)
}
