//go:build !amd64

package downsample

func skipRises(_, _ []float64) int { return 0 }

func tallyVectors(_, _, _, _ []float64) int { return 0 }
