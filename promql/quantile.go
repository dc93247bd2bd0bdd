package promql

import (
	"math"
	"slices"
)

// quantile interpolates between the two values nearest to a quantile, counting
// NaN as the least. It reorders values.
func quantile(q float64, values []float64) float64 {
	rank := q * float64(len(values)-1)
	below := int(rank)
	numbers := slices.DeleteFunc(values, math.IsNaN)
	if below -= len(values) - len(numbers); below < 0 {
		return math.NaN()
	}
	partitionAt(numbers, below)
	weight := rank - math.Floor(rank)
	if weight == 0 {
		return numbers[below]
	}
	above := numbers[below+1]
	for _, v := range numbers[below+1:] {
		if v < above {
			above = v
		}
	}
	return numbers[below]*(1-weight) + above*weight
}

// partitionAt puts the kth least of numbers at k, with none greater before it and none less after.
func partitionAt(numbers []float64, k int) {
	// Sorting takes over where pivots keep being poor.
	for tries := 0; len(numbers) > 12 && tries < 48; tries++ {
		a, b, c := numbers[0], numbers[len(numbers)/2], numbers[len(numbers)-1]
		pivot := max(min(a, b), min(max(a, b), c))
		less := moveBelow(numbers, pivot)
		if k < less {
			numbers = numbers[:less]
			continue
		}
		if less == 0 {
			// The pivot is the least, so its equals go first.
			if less = moveBelow(numbers, math.Nextafter(pivot, math.Inf(1))); k < less || less == 0 {
				return
			}
		}
		numbers, k = numbers[less:], k-less
	}
	slices.Sort(numbers)
}

// moveBelow moves the numbers below a limit to the front, and counts them.
// It swaps unconditionally, since a branch would be mispredicted half the time.
func moveBelow(numbers []float64, limit float64) int {
	n := 0
	for i, v := range numbers {
		numbers[i], numbers[n] = numbers[n], v
		below := 0
		if v < limit {
			below = 1
		}
		n += below
	}
	return n
}
