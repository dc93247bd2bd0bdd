package raw

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// randomColumn has stretches of each type with gaps between them, whose buckets come, go and drift.
func randomColumn(r *rand.Rand) []Histogram {
	hs := make([]Histogram, 1+r.IntN(600))
	var like histogram.Histogram
	var kind int
	for i := range hs {
		if i == 0 || r.IntN(150) == 0 {
			kind, like = r.IntN(5), *randomHistogram(r)
			if r.IntN(4) == 0 {
				like = histogram.Histogram{Schema: histogram.CustomBucketsSchema, CustomValues: []float64{r.Float64(), 1, 2, 3, 4, 5, 6}}
			}
		}
		h := like.Copy()
		h.Sum, h.Count = math.Float64frombits(r.Uint64()>>r.IntN(2)), r.Uint64()>>r.IntN(64)
		h.PositiveSpans = []histogram.Span{{Offset: r.Int32N(2), Length: 1}, {Offset: r.Int32N(3), Length: 2}}
		h.PositiveBuckets = []int64{r.Int64N(3), r.Int64N(1 << r.IntN(50)), 0}
		if kind == 1 && h.CustomValues == nil {
			h.PositiveSpans[0].Offset = int32(i - 300)
		}
		switch kind {
		case 0:
		case 2:
			hs[i].Float = h.ToFloat(nil).Mul(0.1)
		default:
			hs[i].Int = h
		}
	}
	return hs
}

func TestHistogramsComeBackFromAColumnButForEmptyBuckets(t *testing.T) {
	var encoder ColumnEncoder
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		want := Samples{H: randomColumn(r)}
		want.T = make([]int64, len(want.H))
		// The first time forgets where a sender has claimed a reset, as the head does.
		want.RenewHints(want.Whole())
		want.RenewHints(want.Whole())
		run := downsample.Run{Lo: r.Int32N(2) * r.Int32N(int32(want.Len()))}
		run.Hi = run.Lo + 1 + r.Int32N(int32(want.Len())-run.Lo)

		got := Samples{T: want.T}
		if err := got.DecodeHistograms(encoder.Append(nil, want.H, new(codec.Encoder)), run, new(codec.Decoder)); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for i := run.Lo; i < run.Hi; i++ {
			g, w := got.H[i], want.H[i]
			same := (g.Int == nil) == (w.Int == nil) && (g.Float == nil) == (w.Float == nil) &&
				(w.Int == nil || g.Int.Copy().Compact(0).Equals(w.Int.Copy().Compact(0))) &&
				(w.Float == nil || g.Float.Copy().Compact(0).Equals(w.Float.Copy().Compact(0)))
			if !same || !w.IsZero() && *g.hint() != *w.hint() {
				t.Fatalf("seed %d: histogram %d is %v, want %v", seed, i, g, w)
			}
		}
	}
}

func FuzzDecodeHistograms(f *testing.F) {
	for seed := range uint64(4) {
		hs := randomColumn(rand.New(rand.NewPCG(seed, 0)))
		f.Add(new(ColumnEncoder).Append(nil, hs[:min(len(hs), 20)], new(codec.Encoder)))
	}
	f.Fuzz(func(t *testing.T, column []byte) {
		s := Samples{T: make([]int64, 20)}
		if s.DecodeHistograms(column, s.Whole(), new(codec.Decoder)) == nil && len(s.H) != s.Len() {
			t.Fatalf("%d histograms for %d times", len(s.H), s.Len())
		}
	})
}
