package promjson

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strconv"
)

// appendFloat appends the shortest digits that read back as v, in exponent form
// below 1e-6 and from 1e21. Formatting is most of the time of a large answer, and
// for the usual magnitudes exact integer arithmetic does it in half of strconv's.
func appendFloat(dst []byte, v float64) []byte {
	abs := math.Abs(v)
	switch whole := int64(abs); {
	case abs < 1e15 && float64(whole) == abs:
		return strconv.AppendInt(appendSign(dst, v), whole, 10)
	case abs < 1e-6 || abs >= 1e21:
		return strconv.AppendFloat(dst, v, 'e', -1, 64)
	case abs < 1e15 && math.Float64bits(v)<<12 != 0:
		// A power of two is left out, as it lies closer to the float below than to the one above.
		digits, places := shortest(abs)
		return appendDecimal(appendSign(dst, v), digits, places)
	}
	return strconv.AppendFloat(dst, v, 'f', -1, 64)
}

func appendSign(dst []byte, v float64) []byte {
	if math.Signbit(v) {
		return append(dst, '-')
	}
	return dst
}

var powersOfFive = func() (powers [23]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 5 * powers[i-1]
	}
	return powers
}()

// shortest returns the shortest decimal that reads back as v, and the closest of
// those, perhaps with zeros at its end.
//
// With just enough places, the gap between floats is from 1 to 10 in the last one.
// So of the decimals that read back as v, at most one ends in 0, and that is the
// shortest. If none does, the closest has no shorter rival.
func shortest(v float64) (digits uint64, places int) {
	mantissa, twos := math.Float64bits(v)&(1<<52-1)|1<<52, 1075-int(math.Float64bits(v)>>52)
	const log10Of2 = 78913 // over 2^18
	places = twos*log10Of2>>18 + 1

	// v is digits and rest/unit in the last place, and half a gap is reach/unit.
	shift := uint(twos-places+1) & 63
	hi, lo := bits.Mul64(2*mantissa, powersOfFive[places])
	unit := uint64(1) << shift
	digits, rest := hi<<(64-shift)|lo>>shift, lo&(unit-1)
	// A decimal exactly between two floats reads back as the even one.
	reach := powersOfFive[places] - mantissa&1

	switch last := digits % 10; {
	case last*unit+rest <= reach:
		return digits - last, places
	case (10-last)*unit-rest <= reach:
		return digits - last + 10, places
	}
	// The closest, and the even one if they tie.
	return digits + (unit-2*rest-digits&1)>>63, places
}

// appendDecimal appends digits / 10^places, which is below 1e15 and not whole.
func appendDecimal(dst []byte, digits uint64, places int) []byte {
	const width = 24
	var text [2 * width]byte
	high := digits / 1e8
	binary.LittleEndian.PutUint64(text[0:], eightDigits(high/1e8))
	binary.LittleEndian.PutUint64(text[8:], eightDigits(high%1e8))
	binary.LittleEndian.PutUint64(text[16:], eightDigits(digits%1e8))
	// There are 16 or 17 digits.
	point, start, end := width-places, width-16, width
	if digits >= 1e16 {
		start--
	}
	start = min(start, point-1)
	for text[end-1] == '0' {
		end--
	}

	// Copying a fixed width takes a few moves, where append would call memmove.
	at := len(dst)
	dst = slices.Grow(dst, 2*width)[:at+2*width]
	*(*[16]byte)(dst[at:]) = [16]byte(text[start:])
	at += point - start
	dst[at] = '.'
	*(*[width]byte)(dst[at+1:]) = [width]byte(text[point:])
	return dst[:at+1+end-point]
}

// eightDigits spells n, which is below 1e8, by halving it three times within one word.
func eightDigits(n uint64) uint64 {
	fours := n/1e4 | n%1e4<<32
	hundreds := fours * 10486 >> 20 & 0x7f_0000007f
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (twos-10*tens)<<8 | 0x30303030_30303030
}
