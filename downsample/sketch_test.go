package downsample

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/axiomhq/hyperloglog"
)

func uniformHashes(random *rand.Rand, n int) []uint64 {
	hashes := make([]uint64, n)
	for i := range hashes {
		hashes[i] = random.Uint64()
	}
	return hashes
}

// skewedHashes reach what uniform ones seldom do: rare keys, the highest ranks,
// and keys so close together that the library stays sparse for long.
func skewedHashes(random *rand.Rand, n int) []uint64 {
	hashes := uniformHashes(random, n)
	style := random.IntN(3)
	for i, hash := range hashes {
		switch {
		case style == 0:
			hashes[i] = hash >> 7
		case style == 1 || i%4 == 0:
			hashes[i] = hash&^(1<<50-1) | hash&(1<<50-1)>>random.IntN(52)
		}
	}
	return hashes
}

func sketchOfHashes(hashes []uint64) *Sketch {
	var s Sketch
	for _, hash := range hashes {
		s.Add(hash)
	}
	return &s
}

func librarySketchOf(hashes []uint64) *hyperloglog.Sketch {
	s := hyperloglog.New14()
	for _, hash := range hashes {
		s.InsertHash(hash)
	}
	return s
}

func storedUniformSketch(seed uint64, n int) []byte {
	return sketchOfHashes(uniformHashes(rand.New(rand.NewPCG(seed, 0)), n)).AppendStored(nil)
}

func mustMergeStored(tb testing.TB, s *Sketch, stored []byte) {
	if err := s.MergeStored(stored); err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

func TestSketchAgreesWithLibraryInAnyOrder(t *testing.T) {
	var merged Sketch // reused, so that whatever Reset leaves behind would show
	for seed := range uint64(240) {
		random := rand.New(rand.NewPCG(seed, 1))
		sizes := [][2]int{{0, 20}, {0, 600}, {3000, 9000}, {7600, 7700}, {7950, 8050}, {12000, 26000}}[seed%6]
		generate := []func(*rand.Rand, int) []uint64{uniformHashes, skewedHashes}[seed/6%2]
		hashes := generate(random, sizes[0]+random.IntN(sizes[1]-sizes[0]))
		direct := sketchOfHashes(hashes)

		repeated := slices.Concat(hashes, hashes[:len(hashes)/3])
		random.Shuffle(len(repeated), func(i, j int) { repeated[i], repeated[j] = repeated[j], repeated[i] })
		merged.Reset()
		library := hyperloglog.New14()
		for len(repeated) > 0 {
			part := repeated[:1+random.IntN(len(repeated))>>random.IntN(3)]
			repeated = repeated[len(part):]
			if err := library.Merge(librarySketchOf(part)); err != nil {
				t.Fatal(err)
			}
			if random.IntN(2) == 0 {
				merged.Merge(sketchOfHashes(part))
			} else if err := merged.MergeStored(sketchOfHashes(part).AppendStored(nil)); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		merged.Merge(&merged)

		stored := direct.AppendStored(nil)
		var loaded Sketch
		if err := loaded.MergeStored(stored); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		want := library.Estimate()
		for name, s := range map[string]*Sketch{"direct": direct, "merged": &merged, "loaded": &loaded} {
			if got := s.Estimate(); got != want {
				t.Fatalf("seed %d: %s sketch of %d hashes estimates %d, the library %d", seed, name, len(hashes), got, want)
			}
			dirty := bytes.Repeat([]byte{0xff}, len(stored)+1)
			if !bytes.Equal(s.AppendStored(dirty[:1])[1:], stored) {
				t.Fatalf("seed %d: %s sketch of %d hashes is stored differently", seed, name, len(hashes))
			}
		}
	}
}

func TestSketchAgreesWithLibraryAfterEveryAdd(t *testing.T) {
	const seed = 2
	var s Sketch
	library := hyperloglog.New14()
	for i, hash := range uniformHashes(rand.New(rand.NewPCG(seed, 0)), 7750) {
		s.Add(hash)
		library.InsertHash(hash)
		if i > maxSurelySparseKeys+10 && i < 7550 {
			continue
		}
		var loaded Sketch
		mustMergeStored(t, &loaded, s.AppendStored(nil))
		if want := library.Estimate(); s.Estimate() != want || loaded.Estimate() != want {
			t.Fatalf("seed %d, hash %d: %d, and %d once stored; the library has %d", seed, i, s.Estimate(), loaded.Estimate(), want)
		}
		form, err := library.MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		if libraryDense := form[3] == 0; loaded.dense != libraryDense {
			t.Fatalf("seed %d, hash %d: stored dense is %v, the library's %v", seed, i, loaded.dense, libraryDense)
		}
	}
}

func TestSketchRegistersEqualTheLibrarys(t *testing.T) {
	const seed = 3
	random := rand.New(rand.NewPCG(seed, 0))
	saturated := make([]uint64, registerCount)
	for i := range saturated {
		saturated[i] = uint64(i)<<50 | uint64(i%3)
	}
	for i, hashes := range [][]uint64{
		append(uniformHashes(random, 10_000), 0, 1, math.MaxUint64),
		uniformHashes(random, 2_000_000),
		saturated,
	} {
		var loaded Sketch
		mustMergeStored(t, &loaded, sketchOfHashes(hashes).AppendStored(nil))
		want, err := librarySketchOf(hashes).MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(new(sketchScratch).libraryDenseForm(loaded.registers), want) {
			t.Errorf("seed %d, set %d: the registers differ", seed, i)
		}
	}
}

func TestStoredSketchesAreSmall(t *testing.T) {
	for _, c := range []struct {
		keys     int
		maxBytes float64
	}{{0, 0}, {1, 3.55}, {2, 6.55}, {3, 9.45}, {5, 15.2}, {15, 45.1}, {16, 49}, {100, 260}, {1000, 2140}, {5000, 9250}, {100_000, 8230}} {
		trials, total := 1+2000/(c.keys+1), 0
		for seed := range trials {
			total += len(storedUniformSketch(uint64(seed), c.keys))
		}
		mean := float64(total) / float64(trials)
		t.Logf("%d keys: %.2f bytes", c.keys, mean)
		if mean > c.maxBytes {
			t.Errorf("%d keys take %.2f bytes, want at most %v", c.keys, mean, c.maxBytes)
		}
	}
}

func TestStoredSketchLayoutIsFixed(t *testing.T) {
	const toHash = 64 - sparsePrecision
	var sixteen []uint64
	for key := range uint64(16) {
		sixteen = append(sixteen, (key<<21|1)<<toHash)
	}
	eightLows := "\x01\x00\x20\x00\x00\x04\x00\x80\x00\x00\x10\x00\x00\x02\x00\x40\x00\x00\x08\x00\x00"
	for _, c := range []struct {
		hashes []uint64
		want   string
	}{
		{[]uint64{0x0030201 << toHash}, "\x01\x02\x03"},
		{[]uint64{0x1030201 << toHash}, "\x01\x02\x03\x10"},
		{[]uint64{0x1000001 << toHash, 0x0000002 << toHash}, "\x02\x00\x00\x01\x00\x00"},
		{[]uint64{0}, "\x00\xc0\x09\x00"},
		{sixteen, "\x10\x00\x55\x55\x55\x55" + eightLows + eightLows},
	} {
		if got := sketchOfHashes(c.hashes).AppendStored(nil); string(got) != c.want {
			t.Errorf("%x is stored as %x, want %x", c.hashes, got, c.want)
		}
	}
}

func TestDamagedSketchesAreRefused(t *testing.T) {
	sparse, dense := storedUniformSketch(1, 100), storedUniformSketch(1, 20_000)
	with := func(stored []byte, at int, b byte) []byte {
		stored = bytes.Clone(stored)
		stored[at] = b
		return stored
	}
	for name, stored := range map[string][]byte{
		"one byte":              {0},
		"five bytes":            {1, 2, 3, 0x11, 0},
		"key of no hash":        {0, 8, 0},
		"rank too high":         {0, 0, 0x0a, 0},
		"repeated key":          {1, 0, 0, 1, 0, 0, 0x22},
		"counts past the keys":  {1, 0, 0, 0x21},
		"sparse cut short":      sparse[:len(sparse)-1],
		"sparse with more keys": with(sparse, 2, 0xff),
		"sparse with fewer":     with(sparse, 2, 0),
		"dense cut short":       dense[:5000],
		"dense base too high":   with(dense, 2, maxDenseBase+1),
		"no such register":      append(bytes.Clone(dense), 0, 0x40, 20),
		"register too high":     append(bytes.Clone(dense), 0, 0, maxRank+1),
	} {
		if err := new(Sketch).MergeStored(stored); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func FuzzSketchMergeStored(f *testing.F) {
	for _, n := range []int{0, 1, 5, 15, 16, 300, 4000, 9000} {
		f.Add(storedUniformSketch(1, n))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		var s, loaded Sketch
		_ = s.MergeStored(stored) // refused or not, it must leave a sound sketch
		again := s.AppendStored(nil)
		mustMergeStored(t, &loaded, again)
		if loaded.Estimate() != s.Estimate() || !bytes.Equal(loaded.AppendStored(nil), again) {
			t.Fatal("the sketch changed when it was stored and loaded")
		}
		if !s.dense {
			if got, want := s.Estimate(), libraryEstimate(new(sketchScratch).librarySparseForm(s.keys)); got != want {
				t.Fatalf("estimate %d, the library's %d", got, want)
			}
		}
	})
}

func TestWarmSketchDoesNotAllocate(t *testing.T) {
	parts := [][]byte{storedUniformSketch(1, 3), storedUniformSketch(2, 200), storedUniformSketch(3, 20_000)}
	var s, copied Sketch
	var stored []byte
	allocations := testing.AllocsPerRun(100, func() {
		s.Reset()
		copied.Reset()
		s.Add(1)
		s.Estimate()
		stored = s.AppendStored(stored[:0])
		for _, part := range parts {
			mustMergeStored(t, &s, part)
			copied.Merge(&s)
		}
		stored = s.AppendStored(stored[:0])
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
	held := s.Size()
	if s.Reset(); s.Size() != held || held < registerCount+4*200 {
		t.Errorf("holds %d bytes, and %d after Reset", held, s.Size())
	}
}

var sketchBenchmarkSizes = []int{1, 3, 100, 2000, 5000, 50_000}

// BenchmarkSketchMergeStored merges rows that draw on one crowd of visitors,
// which either keeps the accumulator sparse or makes it dense.
func BenchmarkSketchMergeStored(b *testing.B) {
	for _, crowd := range []int{6000, 200_000} {
		random := rand.New(rand.NewPCG(1, 0))
		visitors := uniformHashes(random, crowd)
		for _, n := range sketchBenchmarkSizes {
			if n > crowd {
				continue
			}
			rows := make([][]byte, 16+200_000/n)
			for i := range rows {
				rows[i] = sketchOfHashes(visitors[random.IntN(crowd-n):][:n]).AppendStored(nil)
			}
			b.Run(fmt.Sprintf("crowd=%d/keys=%d", crowd, n), func(b *testing.B) {
				var s Sketch
				for i := 0; b.Loop(); i++ {
					mustMergeStored(b, &s, rows[i%len(rows)])
				}
			})
		}
	}
}

func BenchmarkSketch(b *testing.B) {
	for _, n := range sketchBenchmarkSizes {
		hashes := uniformHashes(rand.New(rand.NewPCG(1, 0)), n)
		s := sketchOfHashes(hashes)
		stored := s.AppendStored(nil)
		run := func(name string, step func()) {
			b.Run(fmt.Sprintf("%s/keys=%d", name, n), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					step()
				}
			})
		}
		run("Add", func() {
			s.Reset()
			for _, hash := range hashes {
				s.Add(hash)
			}
		})
		run("Load", func() { s.Reset(); mustMergeStored(b, s, stored) })
		run("Store", func() { stored = s.AppendStored(stored[:0]) })
		run("Estimate", func() { s.Estimate() })
	}
}
