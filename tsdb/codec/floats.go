package codec

import (
	"encoding/binary"
	"slices"
)

const (
	chunkLen       = 512
	rawBits        = 31
	hasCorrections = 0x20
)

// AppendFloats appends a column of vs to dst. Nothing may follow it, as its
// last chunk runs to the end.
func (e *Encoder) AppendFloats(dst []byte, vs []float64) []byte {
	if len(vs) == 0 {
		return dst
	}
	if len(vs) > chunkLen && isConstant(vs) {
		return e.appendChunk(append(dst, 0), vs[:1])
	}
	for ; len(vs) > chunkLen; vs = vs[chunkLen:] {
		start := len(dst)
		dst = e.appendChunk(dst, vs[:chunkLen])
		var size [binary.MaxVarintLen32]byte
		dst = slices.Insert(dst, start, binary.AppendUvarint(size[:0], uint64(len(dst)-start))...)
	}
	return e.appendChunk(dst, vs)
}

func isConstant(vs []float64) bool {
	first := bitsOf(vs[0])
	for _, v := range vs {
		if bitsOf(v) != first {
			return false
		}
	}
	return true
}

// appendChunk guesses the decimal places from a few values, and tries more
// places, then raw bits, only where that guess leaves values badly fitted.
func (e *Encoder) appendChunk(dst []byte, vs []float64) []byte {
	n := len(vs)
	places, _ := Places(vs[n/2])
	for _, v := range [...]float64{vs[0], vs[n/4], vs[n-1]} {
		places = max(places, placesBeyond(v, places))
	}

	start := len(dst)
	dst, wanted, misfits := e.appendDecimals(dst, vs, places)
	for tries := 0; wanted > places && tries < 3; tries++ {
		places = wanted
		rival := len(dst)
		dst, wanted, misfits = e.appendDecimals(dst, vs, places)
		dst = keepShorter(dst, start, rival)
	}
	if misfits > n/4 || len(dst)-start > 5*n {
		for i, v := range vs {
			e.decimals[i] = bitsOf(v)
		}
		rival := len(dst)
		dst = keepShorter(e.appendInts(append(dst, rawBits), e.decimals, e.Tight), start, rival)
	}
	return dst
}

// placesBeyond returns the places that v needs, if places are too few.
func placesBeyond(v float64, places uint8) uint8 {
	if _, correction, ok := ToDecimal(v, places); ok && correction == 0 {
		return 0
	}
	needed, _ := Places(v)
	return needed
}

// appendDecimals encodes vs with the given places. It counts the values that
// are no such decimal, and returns the places that the first few would need.
func (e *Encoder) appendDecimals(dst []byte, vs []float64, places uint8) (out []byte, wanted uint8, misfits int) {
	e.decimals, e.corrections = Resize(e.decimals, len(vs)), Resize(e.corrections, len(vs))
	decimals, corrections := e.decimals, e.corrections
	if unscale(decimals, vs, powersOfTen[places]) {
		return e.appendInts(append(dst, places), decimals, e.Tight), 0, 0
	}
	var digits, correction, corrected int64
	for i, v := range vs {
		if i == 0 || bitsOf(v) != bitsOf(vs[i-1]) {
			d, c, ok := ToDecimal(v, places)
			if ok {
				digits, correction = d, c
			} else {
				correction = bitsOf(v) - bitsOf(FromDecimal(digits, places))
			}
			if correction != 0 && !isRoundingError(digits, correction) {
				if misfits++; misfits <= 4 {
					wanted = max(wanted, placesBeyond(v, places))
				}
			}
			corrected |= correction
		}
		decimals[i], corrections[i] = digits, correction
	}
	if corrected == 0 {
		return e.appendInts(append(dst, places), decimals, e.Tight), wanted, misfits
	}
	dst = e.appendInts(append(dst, places|hasCorrections), decimals, e.Tight)
	return e.appendInts(dst, corrections, e.Tight), wanted, misfits
}

// A Decoder holds the scratch space of decoding. The zero value is ready.
type Decoder struct {
	ints [chunkLen]int64
}

// Floats fills dst from a column of len(dst) floats.
func (d *Decoder) Floats(dst []float64, column []byte) error {
	return d.SomeFloats(dst, column, func(int, int) bool { return true })
}

// SomeFloats is Floats for a reader that needs only parts of the column. It
// asks about stretches dst[lo:hi] in order, and may leave unwanted ones as they are.
func (d *Decoder) SomeFloats(dst []float64, column []byte, wanted func(lo, hi int) bool) error {
	if len(dst) > chunkLen && len(column) > 0 && column[0] == 0 {
		err := d.chunk(dst[:1], column[1:])
		Fill(dst, dst[0])
		return err
	}
	r := NewReader(column)
	for lo := 0; lo < len(dst); lo += chunkLen {
		hi, chunk := len(dst), r.Rest()
		if hi-lo > chunkLen {
			hi, chunk = lo+chunkLen, r.Bytes()
		}
		if wanted(lo, hi) {
			if err := d.chunk(dst[lo:hi], chunk); err != nil {
				return err
			}
		}
	}
	return r.Err()
}

func (d *Decoder) chunk(dst []float64, chunk []byte) error {
	r := NewReader(chunk)
	header := r.Byte()
	ints := d.ints[:len(dst)]
	r.Ints(ints)
	switch places := header &^ hasCorrections; {
	case places <= MaxPlaces:
		scale(dst, ints, powersOfTen[places])
	case places == rawBits:
		for i, b := range ints {
			dst[i] = fromBits(b)
		}
	default:
		return ErrCorrupt
	}
	if header&hasCorrections != 0 {
		r.Ints(ints)
		for i, correction := range ints {
			dst[i] = fromBits(bitsOf(dst[i]) + correction)
		}
	}
	return r.Err()
}

// FromDecimals is FromDecimal for each of digits.
func FromDecimals(dst []float64, digits []int64, places uint8) {
	scale(dst[:len(digits)], digits, powersOfTen[places])
}
