package downsample

import "golang.org/x/sys/cpu"

// skipRises returns a position before which after is nowhere less than before.
func skipRises(after, before []float64) int {
	if !cpu.X86.HasAVX2 {
		return 0
	}
	return skipRisesAVX2(after, before)
}

// tallyVectors does Tally's work on the first so many values.
func tallyVectors(sums, lost, counts, values []float64) int {
	if !cpu.X86.HasAVX2 {
		return 0
	}
	return tallyAVX2(sums, lost, counts, values)
}

//go:noescape
func skipRisesAVX2(after, before []float64) int

//go:noescape
func tallyAVX2(sums, lost, counts, values []float64) int
