package remoteread

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/prometheus/tsdb/chunkenc"
)

func TestChunksOfFloatsHaveTheBytesOfPrometheus(t *testing.T) {
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		want := chunkenc.NewXORChunk()
		appender, err := want.Appender()
		if err != nil {
			t.Fatal(err)
		}
		var times []int64
		var values []float64
		at, interval, pattern := r.Int64N(1<<42), int64(1<<22), r.Uint64()
		for range 1 + r.IntN(samplesPerChunk) {
			// Delays lie on and beside the edges of the forms.
			interval = max(1, interval+r.Int64N(2)*(1-2*r.Int64N(2))*(1<<r.IntN(23)+r.Int64N(3)-1))
			at, pattern = at+interval, pattern^r.Uint64N(2)*(r.Uint64()>>r.IntN(64)<<(r.IntN(2)*r.IntN(64)))
			times, values = append(times, at), append(values, math.Float64frombits(pattern))
			appender.Append(0, at, math.Float64frombits(pattern))
		}
		// Prometheus may leave a spare byte at the end.
		got := appendXOR([]byte("before"), times, values)[len("before"):]
		if !bytes.Equal(got, want.Bytes()) && !bytes.Equal(append(got, 0), want.Bytes()) {
			t.Fatalf("seed %d:\n got %x\nwant %x", seed, got, want.Bytes())
		}
	}
}
