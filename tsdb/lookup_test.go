package tsdb_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

func TestLookUpsListTheLabelsOfTheSeriesThatMatch(t *testing.T) {
	for seed := range uint64(20) {
		r, s := rand.New(rand.NewPCG(seed, 0)), newStore(t, tsdb.Options{})
		written := map[int64]labels.Labels{}
		for i := range 40 {
			if r.IntN(20) == 0 {
				s.seal()
			}
			at := epoch - int64(i)*minute
			written[at] = labels.FromStrings("__name__", fmt.Sprint("m", r.IntN(30)), "id", fmt.Sprint(i), "share", fmt.Sprint(r.IntN(5)), fmt.Sprint("l", r.IntN(30)), "x")
			b := s.NewBatch()
			s.must(b.Add(refOf(b, written[at]), at, 1))
			s.must(b.Commit())
		}
		for range 20 {
			// From none of the series to all of them.
			matcher := labels.MustNewMatcher(labels.MatchRegexp, "share", fmt.Sprintf("[%d-9]", r.IntN(6)))
			span := downsample.Closed(epoch-r.Int64N(60)*minute, epoch)
			names, metrics := map[string]bool{}, map[string]bool{}
			for at, ls := range written {
				if at > span.Lo && matcher.Matches(ls.Get("share")) {
					ls.Range(func(l labels.Label) { names[l.Name] = true })
					metrics[ls.Get("__name__")] = true
				}
			}
			snapshot, err := s.Snapshot()
			s.must(err)
			gotNames, err := snapshot.LabelNames(t.Context(), span, matcher)
			s.must(err)
			gotMetrics, err := snapshot.LabelValues(t.Context(), span, "__name__", matcher)
			s.must(err)
			if !slices.Equal(gotNames, slices.Sorted(maps.Keys(names))) || !slices.Equal(gotMetrics, slices.Sorted(maps.Keys(metrics))) {
				t.Errorf("seed %d: %v in %v gives %v and %v, want %v and %v", seed, matcher, span, gotNames, gotMetrics, names, metrics)
			}
			s.must(snapshot.Close())
		}
	}
}
