package head

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// scrape adds samples with every kind of time and value to a series, and returns the bits that it must then have.
func scrape(r *rand.Rand, h *Head, id uint32, due int64) map[int64]uint64 {
	a := h.Appender()
	defer a.Close()
	a.Select(id)
	want, v := map[int64]uint64{}, 0.0
	interval, calm := []int64{1, 250, 1000, 15_000, 10_003}[r.IntN(5)], 1+r.IntN(1<<r.IntN(12))
	for i := range 1 + r.IntN(700) {
		due += interval
		t, last := due, math.Float64bits(v)
		switch r.IntN(8 * calm) {
		case 0, 1:
			t += r.Int64N(300) - 150
		case 2:
			due += r.Int64N(100)
			t = due
		case 3:
			t += (r.Int64N(3) - 1) << r.IntN(34)
		}
		switch r.IntN(4 * calm) {
		case 0:
			v += float64(r.Int64N(1 << r.IntN(45)))
		case 1:
			v = float64(r.IntN(1e6)-1e3) / math.Pow10(r.IntN(23))
		case 2:
			v = []float64{0, math.Copysign(0, -1), math.Float64frombits(r.Uint64())}[r.IntN(3)]
		}
		if want[t] = math.Float64bits(v); i > 0 && want[t] == last && r.IntN(2) == 0 {
			a.Repeat(t)
		} else {
			a.Add(t, v)
		}
	}
	return want
}

func TestSamplesComeBackBitForBit(t *testing.T) {
	for seed := range uint64(200) {
		r, h := rand.New(rand.NewPCG(seed, 0)), New(new(Catalog))
		ids, written := []uint32{0, 1, seriesPerPage - 1, 3 * seriesPerPage}, []map[int64]uint64{}
		// Some heads are so full that they turn to large cells on the way.
		filler := h.Appender()
		filler.Select(5)
		filler.Note(make([]byte, []int{0, 57_000, 114_000}[seed%3]+r.IntN(500)))
		filler.Add(1<<40, 0)
		filler.Close()
		for _, id := range ids {
			written = append(written, scrape(r, h, id, 1<<40+r.Int64N(1<<r.IntN(36))))
		}
		check := func(state string) {
			reader, visited := h.NewReader(), 0
			h.Visit(append(ids, 2, seriesPerPage, 9*seriesPerPage), 0, downsample.Always, func(i int, life raw.Life, stream Stream) {
				visited++
				s, err := reader.Read(stream, downsample.Always, raw.LastWins)
				if err != nil {
					t.Fatal(err)
				}
				times := slices.Sorted(maps.Keys(written[i]))
				sameBits := func(at int64, v float64) bool { return written[i][at] == math.Float64bits(v) }
				if !slices.Equal(s.T, times) || !slices.EqualFunc(s.T, s.V, sameBits) {
					t.Fatalf("seed %d, %s: series %d has other samples than were written", seed, state, ids[i])
				}
				want := downsample.Closed(times[0], times[len(times)-1])
				if life.Lo != want.Lo || life.Hi < want.Hi || life.Hi > want.Hi && stream.flags&unordered == 0 {
					t.Fatalf("seed %d, %s: series %d lives in %v, want %v", seed, state, ids[i], life.Span, want)
				}
			})
			if visited != len(ids) {
				t.Fatalf("seed %d, %s: %d series were visited", seed, state, visited)
			}
		}
		check("as written")
		h.Freeze()
		check("frozen")
	}
}
