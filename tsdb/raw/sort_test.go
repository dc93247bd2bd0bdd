package raw

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestASorterThatIsReusedKeepsTheLastWriteOrTheGreatestVersion(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		var sorter Sorter
		var arrival []int64
		for range 10 {
			if arrival == nil || r.IntN(3) == 0 {
				arrival = make([]int64, 1+r.IntN(20))
				for i := range arrival {
					arrival[i] = r.Int64N(15)
				}
			}
			s, versioned := Samples{T: slices.Clone(arrival)}, r.IntN(3) == 0
			values, versions := map[int64]float64{}, map[int64]byte{}
			for _, at := range arrival {
				v, version := r.Float64(), byte(0)
				if s.V = append(s.V, v); versioned {
					version = byte(r.IntN(3))
					s.Notes = append(s.Notes, []byte{version})
				}
				if version >= versions[at] {
					values[at], versions[at] = v, version
				}
			}
			sorter.Sort(&s, LastWins)
			if want := slices.Sorted(maps.Keys(values)); !slices.Equal(s.T, want) {
				t.Fatalf("seed %d: times %v, want %v", seed, s.T, want)
			}
			for i, at := range s.T {
				if s.V[i] != values[at] {
					t.Fatalf("seed %d: %v at %d, want %v", seed, s.V[i], at, values[at])
				}
			}
		}
	}
}
