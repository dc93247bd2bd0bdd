package tsdb_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

var seeds = flag.Uint64("seeds", 48, "how many simulations to run")

// A fate says whether a batch must be in the store.
type fate int

const (
	unknown fate = iota
	visible      // until the power fails
	durable
	lost
)

// A simulation does random things to a store. Each batch also writes its number to the
// series "batch", which tells whether one of unknown fate is there: whole or not at all.
type simulation struct {
	*store
	*rand.Rand
	batch   *tsdb.Batch
	batches [][]write
	fates   []fate
	// Raw samples up to horizon may have expired.
	horizon int64

	faulty, expiring bool
}

func TestSimulationAgreesWithModel(t *testing.T) {
	if testing.Short() {
		*seeds = min(*seeds, 8)
	}
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inFakeTime(t, func(t *testing.T) {
				r := rand.New(rand.NewPCG(seed, 0))
				s := &simulation{store: newStore(t, tsdb.Options{HeadBytes: pick(r, 1, 0)}), Rand: r, horizon: -hour, faulty: seed&1 != 0, expiring: seed&2 != 0}
				s.now.Add(-2 * day)
				s.batch = s.NewBatch()
				for range 150 {
					s.step()
				}
				s.check()
				s.must(s.Compact(t.Context(), false))
				s.check()
			})
		})
	}
}

func (s *simulation) moveHorizon() {
	if raw := s.opts.Retention.Default.Raw; raw != 0 {
		s.horizon = max(s.horizon, downsample.Ceil(s.now.Load()-raw.Milliseconds(), hour))
	}
}

func (s *simulation) step() {
	s.now.Add(pick[int64](s.Rand, 0, 1, minute, minute, 7*minute, hour, hour, 11*hour))
	s.moveHorizon()
	ctx := s.t.Context()
	switch n := s.IntN(100); {
	case n < 55:
		s.disturb(s.commit)
	case n < 72:
		s.disturb(func() error { return s.Seal(ctx) })
	case n < 83:
		s.disturb(func() error { return s.Maintain(ctx) })
	case n < 86:
		s.disturb(func() error { return s.Compact(ctx, s.IntN(2) == 0) })
	case n < 91:
		s.startAgain(s.fs)
	case n < 94:
		s.startAgain(s.fs.Crash(s.Uint64()))
	default:
		s.check()
	}
}

// disturb runs an operation, in which the disk or the power may fail at some call.
func (s *simulation) disturb(operation func() error) {
	if !s.faulty || s.IntN(3) > 0 {
		s.must(operation())
		return
	}
	var image *vfs.Mem
	fs, acknowledged := s.fs, slices.Clone(s.fates)
	calm, failing, crash, seed := s.IntN(pick(s.Rand, 3, 40)), pick(s.Rand, 0, 1, 1, 3, 1000), s.IntN(3) == 0, s.Uint64()
	fs.SetFault(func(string, string) error {
		if calm--; crash && calm == -failing-1 {
			image = fs.Crash(seed)
		}
		if -failing <= calm && calm < 0 {
			return errDisk
		}
		return nil
	})
	err := operation()
	fs.SetFault(nil)
	if !errors.Is(err, errDisk) {
		s.must(err)
	}
	switch {
	case image != nil:
		clear(s.fates[copy(s.fates, acknowledged):])
		s.startAgain(image)
	case err != nil:
		time.Sleep(2 * time.Second)
	}
}

// startAgain restarts on the same folder, or on what a power loss left of it.
func (s *simulation) startAgain(fs *vfs.Mem) {
	if fs != s.fs {
		for i, f := range s.fates {
			if f == visible {
				s.fates[i] = unknown
			}
		}
	}
	if s.expiring {
		raw := pick(s.Rand, 0, 30*time.Hour, 30*time.Hour, 8*24*time.Hour)
		s.opts.Retention = tsdb.Retention{Default: tsdb.Lifetime{Raw: raw}, Overrides: []tsdb.Override{{Match: []*labels.Matcher{named("batch")}}}}
		s.moveHorizon()
	}
	crashed := fs != s.fs
	if s.faulty {
		calm := s.IntN(30)
		fs.SetFault(func(string, string) error {
			if calm--; calm == -1 {
				return errDisk
			}
			return nil
		})
	}
	err := s.reopen(fs)
	if fs.SetFault(nil); errors.Is(err, errDisk) {
		err = s.open()
	}
	s.must(err)
	s.batch = s.NewBatch()
	if crashed {
		s.survivors(true)
	}
}

func (s *simulation) randomTime() int64 {
	age := s.Int64N(pick[int64](s.Rand, minute, hour, hour, 5*hour, 3*day, 3*day, 70*day))
	return downsample.Floor(s.now.Load()-age, pick[int64](s.Rand, 1, 15_000, 20*minute, hour, day))
}

func (s *simulation) commit() error {
	writes := []write{{series: metric("batch"), t: epoch - 3*day + int64(len(s.batches))}}
	s.must(writes[0].addTo(s.batch))
	for range 1 + s.IntN(3) {
		start, step, count := s.randomTime(), pick[int64](s.Rand, 0, 1, 15_000, 15_000, 20*minute, -20*minute), s.Int64N(pick[int64](s.Rand, 4, 30))
		for range 1 + s.IntN(4) {
			name := pick(s.Rand, "counter", "constant", "gauge", "odd", "histogram", "mixed", "event", "traced")
			series := labels.FromStrings("__name__", name, "id", strconv.Itoa(s.IntN(2)))
			for i := range count {
				w := randomWrite(s.Rand, series, start+i*step)
				if err := w.addTo(s.batch); err == nil {
					writes = append(writes, w)
				} else if w.t > s.horizon {
					s.t.Fatal(err)
				}
			}
		}
	}
	commit, outcome := s.batch.Commit, durable
	if s.IntN(5) == 0 {
		commit, outcome = s.batch.CommitUnsynced, visible
	}
	err := commit()
	if err != nil {
		if outcome = unknown; !errors.Is(err, tsdb.ErrUnavailable) {
			s.t.Fatalf("Commit gives %v, want ErrUnavailable", err)
		}
	}
	s.batches, s.fates = append(s.batches, writes), append(s.fates, outcome)
	return err
}

// survivors returns the writes of the batches that the store has. A power loss settles their fates.
func (s *simulation) survivors(settle bool) (writes []write) {
	marks := s.dump(named("batch"))[metric("batch").String()]
	for i, batch := range s.batches {
		there := slices.Contains(marks, batch[0].sample())
		if s.fates[i] != unknown && there == (s.fates[i] == lost) {
			s.t.Fatalf("batch %d has fate %d, yet its presence is %t", i, s.fates[i], there)
		}
		if there {
			writes = append(writes, batch...)
		}
		if settle {
			s.fates[i] = map[bool]fate{true: durable, false: lost}[there]
		}
	}
	return writes
}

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
	results, err := s.Exemplars(s.t.Context(), span.Lo+1, span.Hi, []*labels.Matcher{named("traced")})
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
