package codec

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// BenchmarkFloor is the least that a scan of raw samples can do: decode each
// series' column, and add it to its group's. The columns are a day of CPU
// counters at 30 s, of which three modes in eight stand still.
func BenchmarkFloor(b *testing.B) {
	const samples = 2880
	r := rand.New(rand.NewPCG(1, 0))
	columns := make([][]byte, 768)
	for i := range columns {
		shape := "hundredths"
		if i%8 >= 5 {
			shape = "constant"
		}
		columns[i] = slices.Grow(new(Encoder).AppendFloats(nil, generate(r, shape, samples)), overread)
	}
	var d Decoder
	values, sums := make([]float64, samples), make([]float64, samples)
	for i := 0; b.Loop(); i++ {
		if err := d.Floats(values, columns[i%len(columns)]); err != nil {
			b.Fatal(err)
		}
		for j, v := range values {
			sums[j] += v
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*samples), "ns/sample")
}
