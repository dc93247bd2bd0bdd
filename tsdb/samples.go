package tsdb

import (
	"encoding/binary"
	"math"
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

// add appends samples. If they have extras, they must be one, and its extras must follow.
func (w *sampleWriter) add(times []int64, values []float64, hasExtras bool) {
	const longest = binary.MaxVarintLen64 + 8
	out, at := slices.Grow(w.bytes, longest*len(times)), len(w.bytes)
	out = out[:cap(out)]
	last, step, lastBits := w.t, w.step, w.bits
	for i, t := range times {
		bits := math.Float64bits(values[i])
		header, valueSize := codec.Zigzag(t-last-step)<<sampleFlagsWidth, 8
		if hasExtras {
			header |= sampleHasExtras
		} else if bits == lastBits {
			header, valueSize = header|sampleHasSameValue, 0
		}
		at += binary.PutUvarint(out[at:], header)
		binary.LittleEndian.PutUint64(out[at:], bits)
		at, last, step, lastBits = at+valueSize, t, t-last, bits
	}
	w.bytes, w.t, w.step, w.bits = out[:at], last, step, lastBits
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
