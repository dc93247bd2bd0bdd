package tsdb_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/model/value"
	upstream "github.com/prometheus/prometheus/promql"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// writeFamily writes series that are some noise, in a unit, plus what differ gives for each member.
func (s *store) writeFamily(r *rand.Rand, members int, times []int64, unit float64, differ func(member int, v float64) float64) (names []string, want contents) {
	noise := make([]float64, len(times))
	for i := range noise {
		noise[i] = float64(r.IntN(1<<24)) / unit
	}
	b, want := s.NewBatch(), contents{}
	for member := range members {
		names = append(names, fmt.Sprintf("m%02d", member))
		ref, key := refOf(b, metric(names[member])), metric(names[member]).String()
		for i, at := range times {
			v := differ(member, noise[i])
			s.must(b.Add(ref, at, v))
			want[key] = append(want[key], floatSample(at, v))
		}
	}
	s.must(b.Commit())
	return names, want
}

func TestSeriesThatMoveAlikeTakeLittleMoreRoomThanOne(t *testing.T) {
	size := func(members int) int {
		s, r := newStore(t, tsdb.Options{}), rand.New(rand.NewPCG(1, 0))
		s.writeFamily(r, members, every(minute, epoch-day, epoch), 1, func(_ int, v float64) float64 { return v + float64(r.IntN(2)) })
		s.compact()
		return len(s.file(s.fs, s.files(".raw")[0]))
	}
	if one, ten := size(1), size(10); ten > 2*one {
		t.Errorf("ten take %d bytes, and one %d", ten, one)
	}
}

func TestSeriesThatMoveAlikeReadBackAlone(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, r := newStore(t, tsdb.Options{}), rand.New(rand.NewPCG(seed, 0))
			// They fill several pages a day, so that some bases lie in another.
			times := every(minute, epoch-day-r.Int64N(6*60)*minute, epoch)
			names, want := s.writeFamily(r, 40, times, []float64{1, 100}[seed%2], func(member int, v float64) float64 {
				if member > 0 && r.IntN(5000) == 0 {
					return oddities[r.IntN(len(oddities))]
				}
				return v + float64(r.IntN(1<<(member%4*4)))
			})
			check := func() {
				s.must(s.dump().differences(want))
				for _, name := range names {
					key, lo := metric(name).String(), r.IntN(len(times)-1)
					part := want[key][lo : lo+1+r.IntN(len(times)-lo-1)]
					got, err := s.read(part[0].t, part[len(part)-1].t, named(name))
					s.must(err)
					s.must(got.differences(contents{key: part}))
					s.expectGraph(name, part)
				}
			}
			s.compact()
			check()

			s.delete(deletion(names[0], downsample.Always))
			delete(want, metric(names[0]).String())
			names = names[1:]
			check()
			s.must(s.Compact(t.Context(), true))
			check()
		})
	}
}

// expectGraph checks every seventh of some samples, which are a minute apart, through the engine.
func (s *store) expectGraph(name string, samples []sample) {
	s.t.Helper()
	result, err := promql.NewEngine(s.DB, promql.Options{}).Query(s.t.Context(),
		promql.Request{Query: name, Start: samples[0].t, End: samples[len(samples)-1].t, Step: 7 * minute})
	s.must(err)
	defer result.Release()
	var got, want []sample
	for _, series := range result.Value.(upstream.Matrix) {
		for _, p := range series.Floats {
			got = append(got, floatSample(p.T, p.F))
		}
	}
	for step := range slices.Chunk(samples, 7) {
		if !value.IsStaleNaN(math.Float64frombits(step[0].bits)) {
			want = append(want, step[0])
		}
	}
	s.must(contents{name: got}.differences(contents{name: want}))
}
