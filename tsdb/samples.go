package tsdb

import (
	"encoding/binary"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// A batch keeps its samples as its record will have them, each told from the one before.
// A sample begins with a header: how the step in time has changed, above these flags.
const (
	sampleHasExtras = 1 << iota
	sampleHasSameValue
	sampleFlagsWidth = iota
)

const (
	extraStart = 1 << iota
	extraNote
	extraHistogram
)

// extras are what a sample may carry besides its time and value.
type extras struct {
	flags    byte
	startAge int64
	data     []byte
}

// A sampleWriter appends samples to its bytes. The zero value is empty.
type sampleWriter struct {
	bytes   []byte
	t, step int64
	bits    uint64
}

func (w *sampleWriter) reset() { *w = sampleWriter{bytes: w.bytes[:0]} }

// add appends a sample, whose extras, if it has any, must follow.
func (w *sampleWriter) add(t int64, bits uint64, hasExtras bool) {
	const longest = binary.MaxVarintLen64 + 8
	header, valueSize := codec.Zigzag(t-w.t-w.step)<<sampleFlagsWidth, 8
	if hasExtras {
		header |= sampleHasExtras
	} else if bits == w.bits {
		header, valueSize = header|sampleHasSameValue, 0
	}
	w.t, w.step, w.bits = t, t-w.t, bits
	start := len(w.bytes)
	if cap(w.bytes)-start < longest {
		w.bytes = slices.Grow(w.bytes, longest)
	}
	room := w.bytes[start : start+longest]
	size := binary.PutUvarint(room, header)
	binary.LittleEndian.PutUint64(room[size:], bits)
	w.bytes = w.bytes[:start+size+valueSize]
}

func (w *sampleWriter) addExtras(e extras) {
	w.bytes = append(w.bytes, e.flags)
	if e.flags&extraStart != 0 {
		w.bytes = binary.AppendVarint(w.bytes, e.startAge)
	}
	if e.flags&(extraNote|extraHistogram) != 0 {
		w.bytes = codec.AppendBytes(w.bytes, e.data)
	}
}

// A sampleReader reads what a sampleWriter wrote.
type sampleReader struct {
	codec.Reader
	t, step int64
	bits    uint64
}

// next moves to the next sample, and returns its header. Any extras must then be read.
func (r *sampleReader) next() (header uint64) {
	if rest := r.Rest(); len(rest) > 0 && rest[0] < 0x80 {
		header = uint64(r.Byte())
	} else {
		header = r.Uvarint()
	}
	r.step += codec.Unzigzag(header >> sampleFlagsWidth)
	r.t += r.step
	if header&sampleHasSameValue == 0 {
		r.bits = r.Uint64()
	}
	return header
}

// skip passes over some samples.
func (r *sampleReader) skip(count uint64) {
	for ; count > 0 && r.More(); count-- {
		if r.next()&sampleHasExtras != 0 {
			readExtras(&r.Reader)
		}
	}
}

func readExtras(r *codec.Reader) extras {
	e := extras{flags: r.Byte()}
	if e.flags&extraStart != 0 {
		e.startAge = r.Varint()
	}
	if e.flags&(extraNote|extraHistogram) != 0 {
		e.data = r.Bytes()
	}
	return e
}
