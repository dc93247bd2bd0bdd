package codec

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var oddFloats = []float64{
	math.NaN(), fromBits(0x7ff0000000000002), fromBits(-1), math.Inf(1), math.Inf(-1),
	math.Copysign(0, -1), math.MaxFloat64, math.SmallestNonzeroFloat64, 1 << 62, -1e-300,
}

// shapes give the next value of a series from the one before.
var shapes = map[string]func(r *rand.Rand, v float64) float64{
	"constant":   func(_ *rand.Rand, v float64) float64 { return v },
	"hundredths": func(r *rand.Rand, v float64) float64 { return math.Round(v*100+float64(r.IntN(200))) / 100 },
	"float sums": func(r *rand.Rand, v float64) float64 { return v + float64(r.IntN(200))/1000 },
	"pages":      func(r *rand.Rand, v float64) float64 { return math.Round(v/4096+float64(r.IntN(99)-49)) * 4096 },
	"rare steps": func(r *rand.Rand, v float64) float64 { return v + float64(r.IntN(40)/39) },
	"noise":      func(r *rand.Rand, _ float64) float64 { return float64(r.IntN(256)) / 1e6 },
	"durations":  func(r *rand.Rand, _ float64) float64 { return math.Round(math.Exp(10+2*r.NormFloat64())) / 1e9 },
	"bursts":     func(r *rand.Rand, v float64) float64 { return v + float64(r.IntN(2)*r.IntN(1<<16)) },
	"float32":    func(r *rand.Rand, _ float64) float64 { return float64(r.Float32()) },
	"any bits":   func(r *rand.Rand, _ float64) float64 { return fromBits(int64(r.Uint64())) },
}

func generate(r *rand.Rand, shape string, n int) []float64 {
	vs, v := make([]float64, n), float64(r.IntN(1e6))
	for i := range vs {
		v = shapes[shape](r, v)
		vs[i] = v
	}
	return vs
}

func checkFloats(t *testing.T, want []float64) {
	t.Helper()
	for _, e := range []Encoder{{}, {Tight: true}} {
		got := make([]float64, len(want))
		if err := new(Decoder).Floats(got, e.AppendFloats(nil, want)); err != nil {
			t.Fatal(err)
		}
		for i := range want {
			if bitsOf(got[i]) != bitsOf(want[i]) {
				t.Fatalf("tight %v: value %d of %d is %x, want %x", e.Tight, i, len(want), bitsOf(got[i]), bitsOf(want[i]))
			}
		}
	}
}

func TestFloatsComeBackBitForBit(t *testing.T) {
	for shape := range shapes {
		t.Run(shape, func(t *testing.T) {
			for seed := range uint64(200) {
				t.Log("seed", seed)
				r := rand.New(rand.NewPCG(seed, 0))
				vs := generate(r, shape, 1+r.IntN(1<<r.IntN(12)))
				for range r.IntN(3) {
					vs[r.IntN(len(vs))] = oddFloats[r.IntN(len(oddFloats))]
				}
				checkFloats(t, vs)
			}
		})
	}
}

func TestIntsComeBack(t *testing.T) {
	for seed := range uint64(3000) {
		r := rand.New(rand.NewPCG(seed, 0))
		want := make([]int64, r.IntN(400))
		shift, unit := r.IntN(65), int64(1)<<r.IntN(64)
		for i := range want {
			want[i] = int64(r.Uint64()) >> shift * unit
			if r.IntN(50) == 0 {
				want[i] = []int64{math.MinInt64, math.MaxInt64, 0}[r.IntN(3)]
			}
		}
		got := make([]int64, len(want))
		reader := NewReader(new(Encoder).AppendInts(nil, want))
		reader.Ints(got)
		if reader.Err() != nil || reader.More() || !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v (%v), want %v", seed, got, reader.Err(), want)
		}
	}
}

func TestCodedNumbersComeBackInAboutTheSizeForetold(t *testing.T) {
	const seeds = 3000
	fitted := 0
	for seed := range uint64(seeds) {
		r := rand.New(rand.NewPCG(seed, 0))
		want := make([]int64, sampleLen+r.IntN(chunkLen))
		centre, narrowest, sizes := int64(r.Uint64())>>r.IntN(64), r.IntN(65), 1+r.IntN(40)
		for i := range want {
			want[i] = centre + Unzigzag(r.Uint64()>>(narrowest+r.IntN(sizes)))
		}
		var c coder
		size, ok := c.fit(want)
		if !ok {
			continue
		}
		fitted++
		coded, got := c.append(nil, want), make([]int64, len(want))
		reader := NewReader(coded)
		if reader.coded(got); reader.Err() != nil || reader.More() || !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v (%v), want %v", seed, got, reader.Err(), want)
		}
		if len(coded) > size+size/50+binary.MaxVarintLen64 {
			t.Fatalf("seed %d: %d bytes, but %d were foretold", seed, len(coded), size)
		}
		reader = NewReader(coded[:r.IntN(len(coded))])
		if reader.coded(got); reader.Err() == nil {
			t.Fatalf("seed %d: a column that was cut short was read", seed)
		}
	}
	if fitted < seeds/2 {
		t.Errorf("only %d of %d columns could be coded", fitted, seeds)
	}
}

func TestOnlyUnevenNumbersAreCoded(t *testing.T) {
	// Even noise gains under a bit, and must stay quick to read.
	for shape, saving := range map[string]float64{"hundredths": 0, "pages": 0, "noise": 0, "rare steps": 0, "durations": 1.5, "bursts": 2} {
		vs := generate(rand.New(rand.NewPCG(1, 0)), shape, 10*chunkLen)
		packed, tight := new(Encoder).AppendFloats(nil, vs), (&Encoder{Tight: true}).AppendFloats(nil, vs)
		if got := float64(8*(len(packed)-len(tight))) / float64(len(vs)); got < saving || saving == 0 && got != 0 {
			t.Errorf("%s: %.2f bits a value saved, want %v", shape, got, saving)
		}
	}
}

func TestColumnsCostAboutTheirInformation(t *testing.T) {
	for shape, bitsEach := range map[string]float64{
		"constant": 0.02, "hundredths": 8.5, "float sums": 13, "pages": 7.5, "rare steps": 0.8, "noise": 8.5, "float32": 28,
	} {
		vs := generate(rand.New(rand.NewPCG(1, 0)), shape, 5000)
		if got := float64(8*len(new(Encoder).AppendFloats(nil, vs))) / 5000; got > bitsEach {
			t.Errorf("%s: %.2f bits a value, want at most %v", shape, got, bitsEach)
		}
	}
}

func TestKernelsAgreeWithPortableOnes(t *testing.T) {
	edges := append([]float64{0.1, maxDigits, 1 - maxDigits}, oddFloats...)
	for seed := range uint64(2000) {
		r := rand.New(rand.NewPCG(seed, 0))
		n, width, base := r.IntN(frameLen+1), r.IntN(maxNarrowWidth+2), r.Int64()>>r.IntN(64)
		if width > maxNarrowWidth {
			width = 64
		}
		packed := make([]byte, (n*width+7)/8+overread)
		for i := range packed {
			packed[i] = byte(r.Uint32())
		}
		// The spare element shows a write past the end.
		got, want := make([]int64, n+1), make([]int64, n+1)
		unpack(got[:n], packed, width, base)
		unpackPortable(want[:n], packed, width, base)
		unit := r.Int64N(5000)
		accumulate(got[:n], base, unit)
		accumulatePortable(want[:n], base, unit)
		gotFloats, wantFloats := make([]float64, n+1), make([]float64, n+1)
		power := powersOfTen[r.IntN(len(powersOfTen))]
		scale(gotFloats, got[:n], power)
		scalePortable(wantFloats, want[:n], power)
		if !slices.Equal(got, want) || !slices.Equal(gotFloats, wantFloats) {
			t.Fatalf("seed %d: got %v and %v, want %v and %v", seed, got, gotFloats, want, wantFloats)
		}
		if r.IntN(2) == 0 {
			wantFloats[r.IntN(n+1)] = edges[r.IntN(len(edges))]
		}
		gotOK, wantOK := unscale(got, wantFloats[:n], power), unscalePortable(want, wantFloats[:n], power)
		if gotOK != wantOK || gotOK && !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v (%v), want %v (%v)", seed, got, gotOK, want, wantOK)
		}
	}
}

// FuzzFloats takes its input both as values to encode and as a column to decode.
func FuzzFloats(f *testing.F) {
	f.Add(new(Encoder).AppendFloats(nil, generate(rand.New(rand.NewPCG(1, 0)), "float sums", 600)), uint16(600))
	f.Add((&Encoder{Tight: true}).AppendFloats(nil, generate(rand.New(rand.NewPCG(1, 0)), "bursts", 100)), uint16(100))
	f.Fuzz(func(t *testing.T, data []byte, n uint16) {
		decoded := make([]float64, n)
		if new(Decoder).Floats(decoded, data) == nil {
			checkFloats(t, decoded)
		}
		var vs []float64
		for ; len(data) >= 8; data = data[8:] {
			vs = append(vs, math.Float64frombits(binary.LittleEndian.Uint64(data)))
		}
		checkFloats(t, vs)
	})
}

func BenchmarkFloats(b *testing.B) {
	for shape := range shapes {
		vs := generate(rand.New(rand.NewPCG(1, 0)), shape, 2880)
		e := Encoder{Tight: true}
		var d Decoder
		column := slices.Grow(e.AppendFloats(nil, vs), overread)
		for name, run := range map[string]func(){
			"encode": func() { column = e.AppendFloats(column[:0], vs) },
			"decode": func() { _ = d.Floats(vs, column) },
		} {
			b.Run(name+"/"+shape, func(b *testing.B) {
				for b.Loop() {
					run()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(vs)), "ns/value")
			})
		}
	}
}
