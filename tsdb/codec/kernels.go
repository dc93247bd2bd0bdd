package codec

import (
	"encoding/binary"
	"math"
)

// These are the inner loops, in the form that runs anywhere.

// unpackPortable sets dst[i] to base plus the ith number of width bits in
// packed, which must extend overread bytes past the last of them.
func unpackPortable(dst []int64, packed []byte, width int, base int64) {
	mask := uint64(1)<<width - 1
	bit := 0
	for i := range dst {
		dst[i] = base + int64(binary.LittleEndian.Uint64(packed[bit>>3:])>>(bit&7)&mask)
		bit += width
	}
}

// accumulatePortable replaces steps, in units of unit, by the values that they lead to from start.
func accumulatePortable(steps []int64, start, unit int64) {
	for i, step := range steps {
		start += step * unit
		steps[i] = start
	}
}

// scalePortable sets dst[i] to digits[i] / power.
func scalePortable(dst []float64, digits []int64, power float64) {
	for i, d := range digits {
		dst[i] = float64(d) / power
	}
}

// unscalePortable finds the digits from which scale gives vs bit for bit, if it can.
func unscalePortable(digits []int64, vs []float64, power float64) bool {
	for i, v := range vs {
		scaled := math.RoundToEven(v * power)
		if digits[i] = int64(scaled); !(math.Abs(scaled) < maxDigits) || bitsOf(float64(digits[i])/power) != bitsOf(v) {
			return false
		}
	}
	return true
}
