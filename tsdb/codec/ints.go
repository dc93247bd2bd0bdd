package codec

import (
	"encoding/binary"
	"slices"
)

const (
	formConstant = iota
	formSteps
	formOffsets

	isCoded = 0x80
)

// An Encoder holds the scratch space of encoding. The zero value is ready.
type Encoder struct {
	// Tight lets floats be entropy-coded, which is slower to write and to read, where that saves much.
	Tight bool

	steps, offsets, decimals, corrections []int64
	coder                                 coder
}

// AppendInts appends a column of vs to dst.
func (e *Encoder) AppendInts(dst []byte, vs []int64) []byte { return e.appendInts(dst, vs, false) }

func (e *Encoder) appendInts(dst []byte, vs []int64, tight bool) []byte {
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
	var offsets []int64
	if loStep < 0 && hiStep > 0 && uint64(hi-lo) < uint64(hiStep-loStep) {
		e.offsets = append(e.offsets[:0], steps...)
		offsets = e.offsets
		accumulate(offsets, 0, 1)
		rival := len(dst)
		dst = keepShorter(appendFrames(dst, formOffsets, divisor, offsets), start, rival)
	}
	if !tight {
		return dst
	}
	// Decoding takes time for each number, so each must save a bit. Noise of one size never does.
	limit := len(dst) - start - len(steps)/8
	for form, numbers := range [...][]int64{formSteps: steps, formOffsets: offsets} {
		if len(numbers) < sampleLen || limit < 2*codedOverhead {
			continue
		}
		if size, ok := e.coder.fit(numbers); ok && size < limit {
			dst, limit = e.coder.append(appendForm(dst[:start], byte(form)|isCoded, divisor), numbers), size
		}
	}
	return dst
}

func appendForm(dst []byte, form byte, divisor int64) []byte {
	return binary.AppendUvarint(append(dst, form), uint64(divisor))
}

// keepShorter leaves one of the encodings dst[first:second] and dst[second:].
func keepShorter(dst []byte, first, second int) []byte {
	if len(dst)-second < second-first {
		return append(dst[:first], dst[second:]...)
	}
	return dst[:second]
}

func appendFrames(dst []byte, form byte, divisor int64, numbers []int64) []byte {
	dst = appendForm(dst, form, divisor)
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
	if form&isCoded != 0 {
		r.coded(dst)
	} else {
		for at := 0; at < len(dst); at += frameLen {
			r.frame(dst[at:min(at+frameLen, len(dst))])
		}
	}
	if form&^isCoded == formSteps {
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
