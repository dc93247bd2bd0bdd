package codec

import "golang.org/x/sys/cpu"

var hasAVX512 = cpu.X86.HasAVX512 && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VBMI && cpu.X86.HasBMI2

// A layout tells how to spread eight packed numbers, which fill width bytes,
// over the lanes of a vector.
type layout struct {
	bytes  [64]uint8
	shifts [8]uint64
}

var layouts = func() (all [65]layout) {
	for width := range all {
		for lane := range 8 {
			all[width].shifts[lane] = uint64(lane * width % 8)
			for b := range 8 {
				all[width].bytes[lane*8+b] = uint8(lane*width/8 + b)
			}
		}
	}
	return all
}()

func unpack(dst []int64, packed []byte, width int, base int64) {
	if !hasAVX512 {
		unpackPortable(dst, packed, width, base)
		return
	}
	unpackAVX512(dst, &packed[0], &layouts[width], width, uint64(1)<<width-1, base)
}

func accumulate(steps []int64, start, unit int64) {
	if !hasAVX512 {
		accumulatePortable(steps, start, unit)
		return
	}
	accumulateAVX512(steps, start, unit)
}

func scale(dst []float64, digits []int64, power float64) {
	switch {
	case !hasAVX512:
		scalePortable(dst, digits, power)
	case power == 1:
		convertAVX512(dst[:len(digits)], digits)
	default:
		scaleAVX512(dst[:len(digits)], digits, power)
	}
}

func unscale(digits []int64, vs []float64, power float64) bool {
	if !hasAVX512 {
		return unscalePortable(digits, vs, power)
	}
	return unscaleAVX512(digits[:len(vs)], vs, power, maxDigits)
}

//go:noescape
func unpackAVX512(dst []int64, packed *byte, l *layout, width int, mask uint64, base int64)

//go:noescape
func accumulateAVX512(steps []int64, start, unit int64)

//go:noescape
func convertAVX512(dst []float64, digits []int64)

//go:noescape
func scaleAVX512(dst []float64, digits []int64, power float64)

//go:noescape
func unscaleAVX512(digits []int64, vs []float64, power float64, limit uint64) bool
