package downsample

import "math"

// Estimates must be the library's, so that an exported sketch counts the same elsewhere.
// But it takes 270 µs for a dense sketch, which a graph would spend at each of its steps.

// estimateSparse is linear counting, which allows for the keys that collide.
func estimateSparse(keys int) uint64 {
	const possible = 1 << sparsePrecision
	return uint64(possible * math.Log(possible/float64(possible-keys)))
}

// The bias of LogLog-Beta at precision 14, as the library has it fitted: a multiple of the
// number of empty registers, plus a polynomial in the logarithm of one more than that.
const biasPerEmpty = -0.371009760230692

var biasPolynomial = [...]float64{
	0.00978811941207509, 0.185796293324165, 0.203015527328432, -0.116710521803686,
	0.0431106699492820, -0.00599583540511831, 0.000449704299509437,
}

// estimate is LogLog-Beta, from how many registers have each rank.
func (r *registers) estimate() uint64 {
	// Neighbours count apart, or each would wait for the one before.
	var counts [4][64]int32
	for i := 0; i < registerCount; i += 4 {
		counts[0][r[i]%64]++
		counts[1][r[i+1]%64]++
		counts[2][r[i+2]%64]++
		counts[3][r[i+3]%64]++
	}
	var harmonic, empty float64
	for rank := maxRank; rank >= 0; rank-- {
		empty = float64(counts[0][rank] + counts[1][rank] + counts[2][rank] + counts[3][rank])
		harmonic = harmonic/2 + empty
	}
	bias, power := biasPerEmpty*empty, 1.0
	for _, coefficient := range biasPolynomial {
		power *= math.Log(empty + 1)
		bias += coefficient * power
	}
	const alpha = 0.7213 / (1 + 1.079/registerCount)
	return uint64(alpha*registerCount*(registerCount-empty)/(harmonic+bias) + 0.5)
}
