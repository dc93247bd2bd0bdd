package codec

import (
	"encoding/binary"
	"slices"
)

const (
	formConstant = iota
	formSteps
	formOffsets
)

// An Encoder holds the scratch space of encoding. The zero value is ready.
type Encoder struct {
	steps, decimals, corrections []int64
}

// AppendInts appends a column of vs to dst.
func (e *Encoder) AppendInts(dst []byte, vs []int64) []byte {
	if len(vs) == 0 {
		return dst
	}
	dst = binary.AppendVarint(dst, vs[0])
	if len(vs) == 1 {
		return dst
	}

	e.steps = Resize(e.steps, len(vs)-1)
	steps := e.steps
	lo, hi := vs[0], vs[0]
	loStep, hiStep := vs[1]-vs[0], vs[1]-vs[0]
	for i, v := range vs[1:] {
		step := v - vs[i]
		steps[i] = step
		lo, hi = min(lo, v), max(hi, v)
		loStep, hiStep = min(loStep, step), max(hiStep, step)
	}
	if lo == hi {
		return append(dst, formConstant)
	}
	divisor := divideOut(steps)

	start := len(dst)
	dst = appendFrames(dst, formSteps, divisor, steps)
	// Noise around a level is narrower than its steps, and a spike is one
	// outlier rather than two.
	if loStep < 0 && hiStep > 0 && uint64(hi-lo) < uint64(hiStep-loStep) {
		accumulate(steps, 0, 1)
		rival := len(dst)
		dst = keepShorter(appendFrames(dst, formOffsets, divisor, steps), start, rival)
	}
	return dst
}

// keepShorter leaves one of the encodings dst[first:second] and dst[second:].
func keepShorter(dst []byte, first, second int) []byte {
	if len(dst)-second < second-first {
		return append(dst[:first], dst[second:]...)
	}
	return dst[:second]
}

func appendFrames(dst []byte, form byte, divisor int64, numbers []int64) []byte {
	dst = binary.AppendUvarint(append(dst, form), uint64(divisor))
	for frame := range slices.Chunk(numbers, frameLen) {
		dst = appendFrame(dst, frame)
	}
	return dst
}

// divideOut divides steps, not all zero, by their greatest common divisor.
func divideOut(steps []int64) int64 {
	var divisor uint64
	for _, step := range steps {
		for rest := uint64(max(step, -step)); rest != 0 && rest != divisor; {
			divisor, rest = rest, divisor%rest
		}
		if divisor == 1 {
			return 1
		}
	}
	for i, step := range steps {
		steps[i] = step / int64(divisor)
	}
	return int64(divisor)
}

// Ints fills dst from a column of len(dst) integers.
func (r *Reader) Ints(dst []int64) {
	if len(dst) == 0 {
		return
	}
	first := r.Varint()
	dst[0], dst = first, dst[1:]
	if len(dst) == 0 {
		return
	}
	form := r.Byte()
	if form == formConstant {
		Fill(dst, first)
		return
	}
	divisor := int64(r.Uvarint())
	for at := 0; at < len(dst); at += frameLen {
		r.frame(dst[at:min(at+frameLen, len(dst))])
	}
	if form == formSteps {
		accumulate(dst, first, divisor)
		return
	}
	for i, offset := range dst {
		dst[i] = first + offset*divisor
	}
}

// Resize returns a slice of n elements that reuses s where it can. Its
// contents are unspecified.
func Resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// Fill sets every element of dst to v.
func Fill[T any](dst []T, v T) {
	done := min(len(dst), 16)
	for i := range dst[:done] {
		dst[i] = v
	}
	for ; done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}
