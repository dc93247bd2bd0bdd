package tsdb_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// tight is a budget with room for about a thousand series.
var tight = tsdb.Options{Memory: 2 << 20}

func numbered(name, label string, i int) labels.Labels {
	return labels.FromStrings("__name__", name, "job", "api", label, "n"+strconv.Itoa(i))
}

// send writes a sample at t to each of a range of series, and returns how many were stored, and a refusal.
func (s *store) send(name, label string, from, to int, t int64) (stored int, refusal error) {
	s.t.Helper()
	b := s.NewBatch()
	for i := from; i < to; i++ {
		switch err := b.Add(refOf(b, numbered(name, label, i)), t, float64(i)); {
		case err == nil:
			stored++
		case errors.Is(err, tsdb.ErrTooManySeries):
			refusal = err
		default:
			s.t.Fatal(err)
		}
		if i%100 == 99 {
			s.must(b.Commit())
		}
	}
	s.must(b.Commit())
	return stored, refusal
}

// scrape writes the steady series, which must all be stored.
func (s *store) scrape(n int) {
	s.t.Helper()
	if stored, err := s.send("steady", "instance", 0, n, s.now.Load()); stored != n {
		s.t.Fatalf("%d of %d steady series were stored: %v", stored, n, err)
	}
}

func (s *store) flood(from, to int) (stored int, refusal error) {
	s.t.Helper()
	return s.send("requests", "user_id", from, to, s.now.Load())
}

func (s *store) count(name string) (series, samples int) {
	s.t.Helper()
	for _, found := range s.dump(named(name)) {
		series, samples = series+1, samples+len(found)
	}
	return series, samples
}

func TestFloodIsRefusedByNameAndLeavesRoomForOthers(t *testing.T) {
	s := newStore(t, tight)
	s.scrape(200)
	stored, refusal := s.flood(0, 5000)
	if stored < 300 || stored > s.Limits().Series {
		t.Fatalf("%d series were stored, with room for about %d", stored, s.Limits().Series)
	}
	for _, want := range []string{`metric "requests"`, `label "user_id"`, "rule"} {
		if !strings.Contains(fmt.Sprint(refusal), want) {
			t.Errorf("the refusal lacks %s: %v", want, refusal)
		}
	}
	if series, _ := s.count("requests"); series != stored {
		t.Errorf("%d series were accepted, and %d are there", stored, series)
	}
	if again, err := s.flood(0, stored); again != stored {
		t.Errorf("known series were refused: %v", err)
	}
	s.scrape(300)
	if more, _ := s.send("other", "pod", 0, 5000, s.now.Load()); more > s.Limits().Series/5 {
		t.Errorf("%d more series were stored past the limit", more)
	}
}

func TestFloodOfMetricNamesIsToldFromOneOfLabels(t *testing.T) {
	s := newStore(t, tight)
	s.scrape(50)
	var err error
	for i := 0; err == nil && i < 5000; i++ {
		err = s.tryWrite("user_"+strconv.Itoa(i), 1, epoch)
	}
	if !errors.Is(err, tsdb.ErrTooManySeries) || !strings.Contains(err.Error(), "__name__") || strings.Contains(err.Error(), "steady") {
		t.Fatal(err)
	}
}

func TestSteadySeriesOutlastAFloodAcrossSealsAndRestarts(t *testing.T) {
	// More than the reserve would let back in.
	const steady, rounds = 500, 40
	s := newStore(t, tight)
	accepted := 0
	for round := range rounds {
		s.scrape(steady)
		s.now.Add(2 * minute)
		for step, event := range []func(){s.seal, s.seal, s.maintain, s.restart} {
			if round%5 >= step {
				event()
			}
			stored, refusal := s.flood((4*round+step)*1000, (4*round+step+1)*1000)
			if accepted += stored; refusal == nil {
				t.Fatalf("round %d: nothing was refused", round)
			}
		}
	}
	if _, samples := s.count("steady"); samples != steady*rounds {
		t.Errorf("the steady series have %d samples, want %d", samples, steady*rounds)
	}
	if series, _ := s.count("requests"); series != accepted {
		t.Errorf("%d series were accepted, and %d are there", accepted, series)
	}
}

func TestNewSeriesAreAcceptedOnceOthersHaveStopped(t *testing.T) {
	s := newStore(t, tight)
	first, _ := s.flood(0, 5000)
	s.now.Add(10 * minute)
	if stored, _ := s.flood(5000, 10_000); stored > 0 {
		t.Fatalf("%d series took the room of some that may yet go on", stored)
	}
	s.now.Add(7 * minute)
	second, _ := s.flood(10_000, 15_000)
	if series, _ := s.count("requests"); second < first*9/10 || series != first+second {
		t.Fatalf("%d series were accepted, then %d, and %d are there", first, second, series)
	}
}

func TestHistoryWithChurnLoadsAtAnySpeed(t *testing.T) {
	s := newStore(t, tight)
	for i := range 60 {
		if _, refusal := s.send("pods", "pod", 100*i, 100*i+200, epoch-day+int64(i)*10*minute); refusal != nil {
			t.Fatalf("step %d: %v", i, refusal)
		}
	}
	if series, samples := s.count("pods"); series != 6100 || samples != 12_000 {
		t.Fatalf("%d series with %d samples", series, samples)
	}
}

func TestForgettingKeepsTheAliasesOfTheRest(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	_, err := s.flood(0, 300)
	s.must(err)
	s.scrape(300)
	s.now.Add(20 * minute)
	s.scrape(300)
	s.seal()
	b := s.NewBatch()
	for i := range 300 {
		want := numbered("steady", "instance", i)
		if ref, _ := lookup(b, want); ref == tsdb.NoRef || !labels.Equal(b.Labels(ref), want) {
			t.Fatalf("the alias of %s is lost", want)
		}
		if ref, _ := lookup(b, numbered("requests", "user_id", i)); ref != tsdb.NoRef {
			t.Fatalf("%s is still known", b.Labels(ref))
		}
	}
}

func TestBatchesCannotShareTheSameRoom(t *testing.T) {
	s := newStore(t, tight)
	batches := []*tsdb.Batch{s.NewBatch(), s.NewBatch()}
	for n, b := range batches {
		for i := range 5000 {
			if err := b.Add(refOf(b, numbered("requests", "user_id", 5000*n+i)), epoch, math.Pi); err != nil && !errors.Is(err, tsdb.ErrTooManySeries) {
				t.Fatal(err)
			}
		}
	}
	s.must(batches[0].Commit())
	if err := batches[1].Commit(); !errors.Is(err, tsdb.ErrUnavailable) {
		t.Fatalf("the second batch got %v, and should be sent again", err)
	}
}

func TestMergesOfMoreSeriesThanFitAnswerAsOneBlockWould(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			var found [2]contents
			var blocks [2]int
			for i, memory := range []int64{0, 1 << 20} {
				s := newStore(t, tsdb.Options{Memory: memory, Retention: tsdb.Retention{Default: tsdb.Lifetime{Raw: 48 * time.Hour}}})
				s.churn(rand.New(rand.NewPCG(seed, 0)))
				s.compact()
				files := s.files(".raw")
				s.now.Add(hour)
				s.maintain()
				if s.compact(); !slices.Equal(files, s.files(".raw")) {
					t.Errorf("merged blocks were merged again: %v, then %v", files, s.files(".raw"))
				}
				totals, err := s.totals(named("b"), labels.MustNewMatcher(labels.MatchEqual, "job", "db"))
				s.must(err)
				s.now.Add(day + 14*hour)
				s.compact()
				found[i], blocks[i] = s.dump(), len(files)
				for _, total := range totals {
					found[i]["rollups"] = append(found[i]["rollups"], floatSample(int64(total[downsample.Count]), total[downsample.Sum]))
				}
				slices.SortFunc(found[i]["rollups"], byTime)
			}
			if err := found[1].differences(found[0]); err != nil || blocks[0] != 1 || blocks[1] < 3 {
				t.Fatalf("in %v blocks: %v", blocks, err)
			}
		})
	}
}

// churn writes, overwrites and deletes series that come and go, a few at a time, over twenty hours.
func (s *store) churn(r *rand.Rand) {
	for range 40 {
		b := s.NewBatch()
		for range 80 {
			ls := labels.NewBuilder(numbered(pick(r, "a", "b", "c"), pick(r, "instance", "Pod", "zone"), r.IntN(300))).Set("job", pick(r, "", "api", "db")).Labels()
			for range 3 {
				s.must(b.Add(refOf(b, ls), epoch+hour*(1+r.Int64N(20)), float64(r.IntN(100))))
			}
		}
		s.must(b.Commit())
		s.now.Add(30 * minute)
		s.seal()
		switch r.IntN(8) {
		case 0:
			s.compact()
		case 1, 2:
			s.maintain()
		case 3:
			_, err := s.Delete(s.t.Context(), tsdb.Deletion{Selectors: [][]*labels.Matcher{{named("b")}}, Span: downsample.Span{Lo: epoch, Hi: epoch + 9*hour}})
			s.must(err)
		}
	}
}

func TestAnImportOfMoreSeriesThanFitRefusesNoneAndTakesNoRoom(t *testing.T) {
	s := newStore(t, tight)
	imp, err := s.BeginImport(tsdb.ImportOptions{})
	s.must(err)
	defer imp.Close()
	stage := &store{DB: imp.Stage(), t: t}
	if _, refusal := stage.send("requests", "user_id", 0, 5000, epoch); refusal != nil {
		t.Fatal(refusal)
	}
	if ref, _ := lookup(stage.NewBatch(), numbered("requests", "user_id", 4000)); ref != tsdb.NoRef {
		t.Error("the stage knows more series than its share")
	}
	_, err = imp.Commit(t.Context())
	s.must(err)
	s.restart()
	s.scrape(800)
	s.compact()
	if series, _ := s.count("requests"); series != 5000 {
		t.Fatalf("%d series were imported", series)
	}
}

func TestDeletingAFloodFreesItsRoomAtOnce(t *testing.T) {
	s := newStore(t, tight)
	s.scrape(300)
	first, _ := s.flood(0, 5000)
	s.now.Add(2 * minute)
	_, err := s.Delete(t.Context(), tsdb.Deletion{Selectors: [][]*labels.Matcher{{named("requests")}}, Span: downsample.Always})
	s.must(err)
	if second, _ := s.flood(5000, 10_000); second < first*9/10 {
		t.Errorf("%d series were accepted, and %d after they were deleted", first, second)
	}
	s.scrape(300)
}

func TestOldSeriesCountAsStoppedAfterARestartToo(t *testing.T) {
	s := newStore(t, tight)
	s.scrape(100)
	s.seal()
	s.restart()
	if _, refusal := s.send("requests", "user_id", 0, 5000, epoch-hour); refusal != nil {
		t.Fatal(refusal)
	}
}
