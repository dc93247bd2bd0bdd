package downsample_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/model/value"

	ds "github.com/rollcall-tsdb/rollcall/downsample"
)

func eachSeed(t *testing.T, test func(*testing.T, *rand.Rand)) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

type series struct {
	times  []int64
	values []float64
}

func randomSeries(r *rand.Rand) (s series) {
	t, v := int64(0), 0.0
	next := pick(r,
		func() float64 { return 0.1 },
		func() float64 { return v*float64(min(1, r.IntN(20))) + float64(r.IntN(3)) },
		func() float64 { return 1e9 + float64(r.IntN(1000))/8 },
		func() float64 { return r.NormFloat64() * pick(r, 1, 1e-9, 1e15) },
		func() float64 { return pick(r, 1, 2, 0, math.Copysign(0, -1), math.NaN(), math.NaN()) },
		func() float64 { return pick(r, 1, 2, 3, math.Inf(1), math.Inf(-1)) },
	)
	for range 1 + r.IntN(pick(r, 5, 300)) {
		t, v = t+pick[int64](r, 1, 60_000, ds.Hour/3, ds.Ceil(t+1, ds.Hour)-t), next()
		s.times, s.values = append(s.times, t), append(s.values, v)
	}
	return s
}

func (s series) rows() *ds.Rows {
	rows := ds.Samples(s.times, s.values)
	return &rows
}

func (s series) within(span ds.Span) (part series) {
	for i, t := range s.times {
		if span.Lo < t && t <= span.Hi {
			part.times, part.values = append(part.times, t), append(part.values, s.values[i])
		}
	}
	return part
}

// summary is what the columns mean, and by how much rounding may change them.
func (s series) summary() (want, slack [ds.NumColumns]float64) {
	vs, n := s.values, float64(len(s.values))
	want[ds.Count], want[ds.First], want[ds.Last], want[ds.Min], want[ds.Max] = n, vs[0], vs[len(vs)-1], vs[0], vs[0]
	for i, v := range vs {
		want[ds.Sum] += v
		if v < want[ds.Min] || math.IsNaN(want[ds.Min]) {
			want[ds.Min] = v
		}
		if v > want[ds.Max] || math.IsNaN(want[ds.Max]) {
			want[ds.Max] = v
		}
		if i > 0 && v < vs[i-1] {
			want[ds.Resets]++
			want[ds.Dropped] += vs[i-1]
		}
		if i > 0 && !equal(v, vs[i-1]) {
			want[ds.Changes]++
		}
	}
	if want[ds.M2] = math.NaN(); math.IsNaN(want[ds.Sum]) || math.IsInf(want[ds.Sum], 0) {
		return want, slack
	}
	exact := func(v float64) *big.Float { return big.NewFloat(v).SetPrec(600) }
	sum, squares := exact(0), exact(0)
	for _, v := range vs {
		sum.Add(sum, exact(v))
		squares.Add(squares, exact(0).Mul(exact(v), exact(v)))
	}
	want[ds.Sum], _ = sum.Float64()
	want[ds.M2], _ = squares.Sub(squares, sum.Quo(sum.Mul(sum, sum), exact(n))).Float64()
	largest := max(want[ds.Max], -want[ds.Min])
	slack[ds.Sum], slack[ds.Dropped], slack[ds.M2] = 1e-15*math.Abs(want[ds.Sum])+1e-25*largest, 1e-12*largest, 1e-9*want[ds.M2]
	return want, slack
}

func equal(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }

// expectRow checks that a row summarises the samples of a span.
func expectRow(t *testing.T, rows *ds.Rows, row int, need ds.Columns, s series) {
	t.Helper()
	if first, last := s.times[0], s.times[len(s.times)-1]; rows.FirstT[row] != first || rows.LastT[row] != last {
		t.Fatalf("row %d is from %d to %d, want %d to %d", row, rows.FirstT[row], rows.LastT[row], first, last)
	}
	want, slack := s.summary()
	for c := range (need &^ (1 << ds.SumError)).All {
		got := rows.Values[c][row]
		if c == ds.Sum {
			got = ds.Total(got, rows.Values[ds.SumError][row])
		}
		// A lone sample that is not finite may pass unmerged, with an M2 of 0.
		if ok := equal(got, want[c]) || math.Abs(got-want[c]) <= slack[c] || c == ds.M2 && len(s.times) == 1 && got == 0; !ok {
			t.Fatalf("row %d: column %d is %v, want %v, of %v", row, c, got, want[c], s.values)
		}
	}
}

func randomNeed(r *rand.Rand) ds.Columns {
	return pick(r, ds.AllColumns, ds.Needing(pick(r, ds.Count, ds.First, ds.Last, ds.Min, ds.Max, ds.Sum, ds.M2, ds.Resets, ds.Dropped, ds.Changes)))
}

// regroup merges rows in random disjoint runs, and copies some as they are.
func regroup(r *rand.Rand, src *ds.Rows, need ds.Columns) *ds.Rows {
	dst := new(ds.Rows)
	for lo, most := int32(0), pick[int32](r, 2, 20); int(lo) < src.Len(); {
		run := ds.Run{Lo: lo, Hi: min(lo+1+r.Int32N(most), int32(src.Len()))}
		if lo = run.Hi; r.IntN(4) == 0 {
			dst.Append(src, run, need)
		} else {
			dst.AppendMerged(src, []ds.Run{run}, need)
		}
	}
	return dst
}

func TestMergingInAnyGroupingEqualsPlainLoops(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand) {
		s, need := randomSeries(r), randomNeed(r)
		for src, depth := s.rows(), 0; depth < 4; src, depth = regroup(r, src, need), depth+1 {
			var runs []ds.Run
			for run, n := (ds.Run{}), int32(src.Len()); run.Lo < n; run.Lo += r.Int32N(12) {
				run.Hi = min(max(run.Hi+r.Int32N(12), run.Lo+1), n)
				runs = append(runs, run)
			}
			var merged ds.Rows
			merged.AppendMerged(src, runs, need)
			merged.AppendMerged(src, []ds.Run{src.Whole()}, need)
			for i, run := range append(runs, src.Whole()) {
				expectRow(t, &merged, i, need, s.within(ds.Closed(src.Starts()[run.Lo], src.LastT[run.Hi-1])))
			}
		}
	})
}

func TestRollupsSkipStaleMarkersAndRememberTheLast(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand) {
		s := randomSeries(r)
		var live series
		endedAfter := map[int64]float64{}
		hasMarkers := r.IntN(3) > 0
		for i, at := range s.times {
			if !hasMarkers || r.IntN(5) > 0 {
				live.times, live.values = append(live.times, at), append(live.values, s.values[i])
				continue
			}
			if s.values[i] = math.Float64frombits(value.StaleNaN); i > 0 {
				endedAfter[s.times[i-1]] = float64(at)
			}
		}
		var roller ds.Roller
		var hourly, daily ds.Rollup
		half := r.IntN(len(s.times))
		half = ds.Seek(s.times, half, ds.Ceil(s.times[half], ds.Hour))
		roller.Samples(&hourly, s.times[:half], s.values[:half])
		roller.Samples(&hourly, s.times[half:], s.values[half:])
		if err := roller.Coarsen(&daily, &hourly, ds.Day, false); err != nil {
			t.Fatal(err)
		}
		for width, rows := range map[int64]*ds.Rows{ds.Hour: &hourly.Rows, ds.Day: &daily.Rows} {
			count := 0
			for i, last := range rows.LastT {
				part := live.within(ds.Closed(last, last).Widen(width))
				expectRow(t, rows, i, ds.AllColumns&^(1<<ds.Ended), part)
				if count += len(part.times); rows.Values[ds.Ended][i] != endedAfter[last] {
					t.Fatalf("the row up to %d ended at %v, want %v", last, rows.Values[ds.Ended][i], endedAfter[last])
				}
			}
			if count != len(live.times) {
				t.Fatalf("rows of %d ms hold %d samples, want %d", width, count, len(live.times))
			}
		}
	})
}

func TestCutYieldsEachSpanAndNothingElse(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand) {
		s, need, splitLast := randomSeries(r), randomNeed(r)|ds.Needing(ds.Count), r.IntN(2) == 0
		var spans []ds.Span
		for lo, gap := int64(0), pick[int64](r, 1, 3); len(spans) < 20; lo = spans[len(spans)-1].Hi + r.Int64N(gap)*ds.Hour {
			spans = append(spans, ds.Span{Lo: lo, Hi: lo + pick[int64](r, 1, 7)*ds.Hour})
		}
		var cutter ds.Cutter
		for range 4 { // One cutter meets the same times again, and others.
			s = pick(r, s, randomSeries(r))
			var hourly ds.Rollup
			new(ds.Roller).Samples(&hourly, s.times, s.values)
			src := pick(r, s.rows(), &hourly.Rows)
			var rows ds.Rows
			cut := cutter.Cut(src, spans, splitLast)
			rows.AppendCut(src, cut, need)
			samples, taken := 0, 0
			for _, span := range spans {
				part, run := s.within(span), span.Run(rows.LastT)
				if samples, taken = samples+len(part.times), taken+int(run.Hi-run.Lo); len(part.times) == 0 {
					continue
				}
				var merged ds.Rows
				merged.AppendMerged(&rows, []ds.Run{run}, need)
				expectRow(t, &merged, 0, need, part)
				if splitLast && rows.Starts()[run.Hi-1] != src.Starts()[span.Run(src.LastT).Hi-1] {
					t.Fatalf("the last row of %v is not kept apart", span)
				}
			}
			if cut.Samples != samples || taken != rows.Len() {
				t.Fatalf("the cut has %d samples in %d rows, want %d in %d", cut.Samples, rows.Len(), samples, taken)
			}
		}
	})
}

func TestSorterIsAStableSort(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand) {
		var sorter ds.Sorter
		var times []int64
		for range 6 {
			if r.IntN(2) == 0 { // Otherwise the sorter meets the same times again.
				times = nil
				for range r.IntN(5) {
					times = append(times, randomSeries(r).times...)
				}
			}
			positions := make([]float64, len(times))
			for i := range positions {
				positions[i] = float64(i)
			}
			rows := ds.Samples(slices.Clone(times), slices.Clone(positions))
			order := sorter.Sort(&rows, ds.AllColumns)
			slices.SortStableFunc(positions, func(a, b float64) int { return int(times[int(a)] - times[int(b)]) })
			for i, from := range positions {
				if at := times[int(from)]; rows.LastT[i] != at || rows.Starts()[i] != at || rows.Column(ds.Min)[i] != from || order != nil && order[i] != int32(from) {
					t.Fatalf("row %d is not the one from %v", i, from)
				}
			}
		}
	})
}

func TestSeekEqualsAScan(t *testing.T) {
	eachSeed(t, func(t *testing.T, r *rand.Rand) {
		times := slices.Sorted(slices.Values(append(randomSeries(r).times, randomSeries(r).times...)))
		for range 100 {
			from, at := r.IntN(len(times)+1), pick(r, times...)+r.Int64N(3)-1
			want := from
			for want < len(times) && times[want] <= at {
				want++
			}
			if got := ds.Seek(times, from, at); got != want {
				t.Fatalf("Seek from %d for %d gives %d, want %d", from, at, got, want)
			}
		}
	})
}

func TestPlanGivesEachMomentOfTheWindowsToTheCoarsestTier(t *testing.T) {
	const unit = ds.Hour / 3
	eachSeed(t, func(t *testing.T, r *rand.Rand) {
		randomSpan := func() ds.Span {
			lo := (r.Int64N(400) - 100) * unit
			return ds.Span{Lo: lo, Hi: lo + (1+r.Int64N(pick[int64](r, 6, 300)))*unit}.Widen(pick[int64](r, unit, unit, ds.Hour, ds.Day))
		}
		windows := make([]ds.Span, r.IntN(6))
		for i := range windows {
			windows[i] = pick(r, randomSpan(), randomSpan(), windows[max(i-1, 0)].Hull(ds.Span{Hi: ds.Day}))
		}
		demand, rolledThrough, limit := ds.Demand{FineOnly: r.IntN(3) == 0}, pick[int64](r, ds.Never, 30*ds.Hour), ds.Always
		plan := ds.NewPlan(windows, demand, rolledThrough)
		if r.IntN(2) == 0 {
			limit = randomSpan()
			plan = plan.Restrict(limit)
		}
		holding := func(spans []ds.Span, at int64) []ds.Span {
			return slices.DeleteFunc(slices.Clone(spans), func(s ds.Span) bool { return !s.Contains(at) })
		}
		// No window may have an edge inside what is read as one.
		unbroken := func(s ds.Span) bool {
			return !slices.ContainsFunc(slices.Concat(windows, []ds.Span{limit}), func(w ds.Span) bool { return w.Overlaps(s) && w.Intersect(s) != s })
		}
		for at := int64(-3 * ds.Day); at < 12*ds.Day; at += unit {
			var want [ds.NumTiers]int
			switch moment := ds.Closed(at, at); {
			case len(holding(windows, at)) == 0 || !limit.Contains(at):
			case !demand.FineOnly && unbroken(moment.Widen(ds.Day)):
				want[ds.Daily] = 1
			case (!demand.FineOnly || at <= rolledThrough) && unbroken(moment.Widen(ds.Hour)):
				want[ds.Hourly] = 1
			default:
				want[ds.Fine] = 1
			}
			lists := append(plan.Tiers[:], plan.Rolled, plan.Pieces)
			for i, n := range append(want[:], want[ds.Hourly]+want[ds.Daily], slices.Max(want[:])) {
				got := holding(lists[i], at)
				if len(got) != n || n == 1 && !unbroken(got[0]) || !slices.IsSortedFunc(lists[i], func(a, b ds.Span) int { return int(a.Lo - b.Lo) }) {
					t.Fatalf("windows %v within %v: list %d has %v at %d, want %d spans", windows, limit, i, got, at, n)
				}
			}
		}
	})
}
