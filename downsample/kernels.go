package downsample

import "github.com/prometheus/prometheus/model/value"

// These are the inner loops of a scan. Each has the processor's vector
// instructions do as much as they can, and finishes the rest itself.

// nextFall returns the first position at which after is less than before, or their length.
func nextFall(after, before []float64) int {
	before = before[:len(after)]
	for i := skipRises(after, before); i < len(after); i++ {
		if after[i] < before[i] {
			return i
		}
	}
	return len(after)
}

// Tally adds each value that is no stale marker to the sum at its position, with what
// rounding takes from that added to lost, and counts it.
func Tally(sums, lost, counts, values []float64) {
	sums, lost, counts = sums[:len(values)], lost[:len(values)], counts[:len(values)]
	for i := tallyVectors(sums, lost, counts, values); i < len(values); i++ {
		if v := values[i]; !value.IsStaleNaN(v) {
			sum, rounding := AddExactly(sums[i], v)
			sums[i], lost[i], counts[i] = sum, lost[i]+rounding, counts[i]+1
		}
	}
}
