//go:build !amd64

package codec

func unpack(dst []int64, packed []byte, width int, base int64) {
	unpackPortable(dst, packed, width, base)
}

func accumulate(steps []int64, start, unit int64) { accumulatePortable(steps, start, unit) }

func scale(dst []float64, digits []int64, power float64) { scalePortable(dst, digits, power) }

func unscale(digits []int64, vs []float64, power float64) bool {
	return unscalePortable(digits, vs, power)
}
