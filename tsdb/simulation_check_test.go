package tsdb_test

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

func (s *simulation) check() {
	m := newModel(s.survivors(false))
	s.checkRaw(m, downsample.Span{Lo: s.horizon, Hi: downsample.Forever})
	lo := max(s.horizon, s.randomTime())
	s.checkRaw(m, downsample.Span{Lo: lo, Hi: max(lo, s.randomTime())})
	for _, width := range []int64{hour, day, 90 * day, pick[int64](s.Rand, 7*minute, 200*minute, 50*hour)} {
		s.checkRows(m, s.randomWindows(width))
	}
}

func (s *simulation) checkRaw(m model, span downsample.Span) {
	samples, exemplars := m.raw(span)
	got, err := s.read(span.Lo+1, span.Hi)
	s.must(err)
	if err := got.differences(samples); err != nil {
		s.t.Fatalf("samples in %v: %v", span, err)
	}
	results, _, err := s.Exemplars(s.t.Context(), span.Lo+1, span.Hi, []*labels.Matcher{named("traced")})
	s.must(err)
	got = contents{}
	for _, result := range results {
		key := result.SeriesLabels.String()
		for _, e := range result.Exemplars {
			got[key] = append(got[key], sample{t: e.Ts, bits: math.Float64bits(e.Value), detail: e.Labels.String()})
		}
		slices.SortFunc(got[key], byTime)
	}
	if err := got.differences(exemplars); err != nil {
		s.t.Fatalf("exemplars in %v: %v", span, err)
	}
}

// randomWindows have edges on whole minutes, as events need, and on whole hours where raw samples may be gone.
func (s *simulation) randomWindows(width int64) (windows []downsample.Span) {
	edge := func(t int64) int64 {
		if t < s.horizon {
			return downsample.Floor(t, hour)
		}
		return t
	}
	end, step := downsample.Ceil(s.randomTime()+width, width), pick(s.Rand, width, width, 2*width, 50*minute)
	for i := range int64(20) {
		if w := (downsample.Span{Lo: edge(end - i*step - width), Hi: edge(end - i*step)}); !w.Empty() {
			windows = append(windows, w)
		}
	}
	return windows
}

func (s *simulation) checkRows(m model, windows []downsample.Span) {
	some := downsample.Needing(downsample.Count, downsample.Column(s.IntN(int(downsample.Ended))))
	demand := downsample.Demand{Need: pick(s.Rand, downsample.AllColumns, some), FineOnly: s.IntN(5) == 0, SplitLast: s.IntN(4) == 0}
	plans := map[int64]*downsample.Plan{downsample.Never: downsample.NewPlan(windows, demand, downsample.Never)}
	snapshot, err := s.Snapshot()
	s.must(err)
	defer snapshot.Close()
	extent := plans[downsample.Never].Extent()
	sel, err := snapshot.Select(extent)
	s.must(err)
	reader, seen := sel.NewReader(), map[string]bool{}
	for i, series := range sel.Series {
		if plans[series.RolledThrough] == nil {
			plans[series.RolledThrough] = downsample.NewPlan(windows, demand, series.RolledThrough)
		}
		key := sel.Labels(i, nil, new(labels.ScratchBuilder)).String()
		plan, compareMore := plans[series.RolledThrough], compareRows // A second reading meets the reader's caches.
		if series.Fold != nil {
			compareMore = compareSketches
		} else if sel.Value(i, "__name__") == "histogram" {
			compareMore = compareThinned
		}
		err := errors.Join(compareRows(reader, i, plan, m, key), compareMore(reader, i, plan, m, key))
		if err != nil || seen[key] {
			s.t.Fatalf("%s (seen before: %t, rolled through %d) with %+v: %v", key, seen[key], series.RolledThrough, demand, err)
		}
		seen[key] = true
	}
	for key := range m {
		if ws := m.live(key, extent); len(ws) > 0 && !ws[0].is("traced") && !seen[key] {
			s.t.Fatalf("%s is not selected in %v", key, extent)
		}
	}
}

// compareRows relies on the merging of raw samples, which package downsample tests against plain loops.
func compareRows(reader *view.Reader, series int, plan *downsample.Plan, m model, key string) error {
	rows, err := reader.Rows(series, plan)
	if err != nil {
		return err
	}
	for _, piece := range plan.Pieces {
		ws, run := m.live(key, piece), piece.Run(rows.LastT)
		if (len(ws) == 0) != (run.Lo == run.Hi) {
			return fmt.Errorf("%v has %d rows for %d samples", piece, run.Hi-run.Lo, len(ws))
		}
		if len(ws) == 0 {
			continue
		}
		var times []int64
		var values []float64
		var largest float64
		for _, w := range ws {
			times, values = append(times, w.t), append(values, w.v)
			if size := math.Abs(w.v); size > largest && !math.IsInf(size, 0) {
				largest = size
			}
		}
		var got, want downsample.Rows
		src, compared := downsample.Samples(times, values), plan.Need&^(1<<downsample.SumError|1<<downsample.Ended)
		got.AppendMerged(rows, []downsample.Run{run}, plan.Need)
		want.AppendMerged(&src, []downsample.Run{src.Whole()}, plan.Need)
		if ws[0].is("event") {
			compared &= downsample.Needing(downsample.Count, downsample.Sum, downsample.Min, downsample.Max)
		} else if got.FirstT[0] != want.FirstT[0] || got.LastT[0] != want.LastT[0] {
			return fmt.Errorf("%v has rows from %d to %d, want %d to %d", piece, got.FirstT, got.LastT, want.FirstT, want.LastT)
		}
		slack := map[downsample.Column]float64{downsample.Sum: largest, downsample.Dropped: largest, downsample.M2: largest * largest * float64(len(ws))}
		for c := range compared.All {
			g, w := got.Values[c][0], want.Values[c][0]
			if same := g == w || math.IsNaN(g) && math.IsNaN(w) || math.Abs(g-w) <= 1e-9*slack[c]; !same {
				return fmt.Errorf("%v: column %d is %v, want %v", piece, c, g, w)
			}
		}
	}
	return nil
}

// compareThinned checks that histograms keep each piece's first and last samples, and gain none.
func compareThinned(reader *view.Reader, series int, plan *downsample.Plan, m model, key string) error {
	thinned, err := reader.Thinned(series, plan)
	if err != nil {
		return err
	}
	for _, piece := range plan.Pieces {
		ws, run := m.live(key, piece), piece.Run(thinned.T)
		var got, all []sample
		for _, w := range ws {
			all = append(all, histogramSample(w.t, w.h))
		}
		for i := run.Lo; i < run.Hi; i++ {
			if !value.IsStaleNaN(thinned.V[i]) {
				got = append(got, histogramSample(thinned.T[i], thinned.H[i]))
			}
		}
		if slices.ContainsFunc(got, func(s sample) bool { return !slices.Contains(all, s) }) ||
			len(all) > 0 && (len(got) == 0 || got[0] != all[0] || got[len(got)-1] != all[len(all)-1]) {
			return fmt.Errorf("%v is thinned to %v from %v", piece, got, all)
		}
	}
	return nil
}

func compareSketches(reader *view.Reader, series int, plan *downsample.Plan, m model, key string) error {
	got := make([]downsample.Sketch, len(plan.Pieces))
	err := reader.EachSketch(series, plan, 0, func(t int64, sketches *downsample.SketchColumn, rows downsample.Run) (err error) {
		piece := slices.IndexFunc(plan.Pieces, func(s downsample.Span) bool { return s.Contains(t) })
		for row := rows.Lo; row < rows.Hi && err == nil; row++ {
			err = got[piece].MergeStored(sketches.At(row))
		}
		return err
	})
	for i, piece := range plan.Pieces {
		users := map[uint64]bool{0: true}
		for _, w := range m.live(key, piece) {
			users[w.user] = true
		}
		if err == nil && got[i].Estimate() != uint64(len(users)-1) {
			err = fmt.Errorf("%v has %d users, want %d", piece, got[i].Estimate(), len(users)-1)
		}
	}
	return err
}
