package downsample

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/model/value"
)

func TestVectorsAgreeWithOneValueAtATime(t *testing.T) {
	odd := []float64{math.Float64frombits(value.StaleNaN), math.NaN(), math.Inf(1), 1e100, -1}
	same := func(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }
	for seed := range uint64(500) {
		r := rand.New(rand.NewPCG(seed, 0))
		n := r.IntN(70)
		// The spare element shows a write past the end.
		var got, want [3][]float64
		for i := range got {
			got[i], want[i] = make([]float64, n+1), make([]float64, n+1)
		}
		before := make([]float64, n)
		for round := range 4 {
			values, fall := make([]float64, n), n
			for i := range values {
				if values[i] = float64(round) + r.Float64(); r.IntN(40) == 0 {
					values[i] = odd[r.IntN(len(odd))]
				}
				if values[i] < before[i] {
					fall = min(fall, i)
				}
				Tally(want[0][i:], want[1][i:], want[2][i:], values[i:i+1])
			}
			if found := nextFall(values, before); found != fall {
				t.Fatalf("seed %d: the first fall is at %d, not %d", seed, fall, found)
			}
			Tally(got[0], got[1], got[2], values)
			before = values
		}
		for i := range got {
			if !slices.EqualFunc(got[i], want[i], same) {
				t.Fatalf("seed %d: column %d is %v, want %v", seed, i, got[i], want[i])
			}
		}
	}
}
