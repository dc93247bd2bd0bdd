package raw

import (
	"math/rand/v2"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"
)

// randomHistogram returns one of so few that two often differ in one way alone.
func randomHistogram(r *rand.Rand) *histogram.Histogram {
	rarely := func() int { return r.IntN(8) / 7 }
	h := &histogram.Histogram{
		Schema: int32(rarely()), ZeroThreshold: 0.001 * float64(1+rarely()), ZeroCount: uint64(rarely()),
		CounterResetHint: histogram.CounterResetHint(rarely() * r.IntN(4)),
		PositiveSpans:    []histogram.Span{{Offset: int32(rarely()), Length: 2}}, NegativeSpans: []histogram.Span{{Length: 1}},
	}
	a, b, c := r.Int64N(3), r.Int64N(3), r.Int64N(3)
	h.PositiveBuckets, h.NegativeBuckets, h.Count = []int64{a, b - a}, []int64{c}, h.ZeroCount+uint64(a+b+c)
	return h
}

func TestIntegerHistogramsGetTheHintsOfTheirFloatForms(t *testing.T) {
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		var ints, floats Samples
		for range 100 {
			h := randomHistogram(r)
			ints.H, floats.H = append(ints.H, Histogram{Int: h}), append(floats.H, Histogram{Float: h.ToFloat(nil)})
		}
		ints.T = make([]int64, len(ints.H))
		ints.RenewHints(ints.Whole())
		floats.RenewHints(ints.Whole())
		for i, h := range ints.H {
			if got, want := *h.hint(), *floats.H[i].hint(); got != want {
				t.Fatalf("seed %d: hint %v, want %v, for %v after %v", seed, got, want, h.Int, ints.H[i-1].Int)
			}
		}
	}
}
