package codec

import "math"

// MaxPlaces is the most decimal places that a value may have: higher powers of
// ten are not exact as floats.
const MaxPlaces = 22

// maxDigits bounds a decimal's digits. Beyond it, they say no more than the bits.
const maxDigits = 1 << 50

var powersOfTen = [MaxPlaces + 1]float64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
	1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
}

// FromDecimal returns the float nearest to digits / 10^places, as parsing the
// decimal's text would.
func FromDecimal(digits int64, places uint8) float64 {
	return float64(digits) / powersOfTen[places]
}

// ToDecimal returns v's digits when rounded to places, and what must be added
// to the bits of FromDecimal's result to get v's. It fails for a value too large, or NaN.
func ToDecimal(v float64, places uint8) (digits, correction int64, ok bool) {
	// Whole numbers are common, and need no division.
	if whole := int64(v); places == 0 && Zigzag(whole) < maxDigits && bitsOf(float64(whole)) == bitsOf(v) {
		return whole, 0, true
	}
	scaled := v * powersOfTen[places]
	if !(math.Abs(scaled) < maxDigits) {
		return 0, 0, false
	}
	digits = int64(scaled + math.Copysign(0.5, scaled))
	return digits, bitsOf(v) - bitsOf(FromDecimal(digits, places)), true
}

// Places returns the fewest decimal places that give v, but for rounding errors.
func Places(v float64) (uint8, bool) {
	for places := range uint8(MaxPlaces + 1) {
		digits, correction, ok := ToDecimal(v, places)
		if !ok {
			break
		}
		if isRoundingError(digits, correction) {
			return places, true
		}
	}
	return 0, false
}

// isRoundingError reports whether a correction is too small to be chance: the
// more digits a decimal has, the closer it comes to any float at all.
func isRoundingError(digits, correction int64) bool {
	miss := Zigzag(correction)
	return miss < 1<<12 && miss*Zigzag(digits) < 1<<48
}

func bitsOf(v float64) int64 { return int64(math.Float64bits(v)) }

func fromBits(b int64) float64 { return math.Float64frombits(uint64(b)) }
