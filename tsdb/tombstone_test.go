package tsdb_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

var queriesOverDeletions = []string{
	`counter`, `constant`, `timestamp(counter)`, `rate(counter[2h])`, `irate(counter[30m])`, `resets(counter[1d])`, `changes(constant[3h])`,
	`sum_over_time(counter[90m])`, `last_over_time(counter[1d])`, `quantile_over_time(0.5, counter[2h])`, `absent_over_time(counter{id="0"}[1h])`,
	`histogram_count(increase(histogram[2h]))`, `histogram_sum(histogram)`,
	`event`, `count_over_time(event[20m])`, `sum(sum_over_time(event[1d]))`, `unique_count(event[3h], "user", "id")`, `unique_count(counter[2h], "id")`,
	`unique_intersection(event[2h], event[2h] offset 1d, "user")`, `increase(rises[1h])`, `unique_count(rises[1d], "user")`,
}

// fillForDeleting writes a few days of every kind of series, of which the first is only rollups.
func (s *store) fillForDeleting(r *rand.Rand) {
	rises := (&downsample.Rule{Kind: downsample.KindCounter, Unique: []string{"user"}}).Fold()
	idle := rises.IdleTwin()
	for i, finish := range []func(){s.seal, s.compact, s.seal, func() {}} {
		s.now.Store(epoch + int64(i-1)*day)
		b := s.NewBatch()
		for _, at := range every(10*minute, s.now.Load()-day, s.now.Load()) {
			for _, id := range []string{"0", "1"} {
				for _, name := range []string{"counter", "constant", "histogram", "event", "traced"} {
					s.must(randomWrite(r, labels.FromStrings("__name__", name, "id", id), at).addTo(b))
				}
				if ls := spell(labels.FromStrings("__name__", "rises", "id", id)); at/hour%3 == 0 {
					s.must(b.AddEvent(b.EventSeries(ls, rises), at, 2, []uint64{r.Uint64()}))
				} else {
					s.must(b.AddEvent(b.EventSeries(ls, idle), at, 0, nil))
				}
			}
		}
		s.must(b.Commit())
		if finish(); i == 2 {
			s.compact()
		}
	}
}

// everyAnswer has a line for each thing that the read paths give.
func (s *store) everyAnswer() (lines []string) {
	ctx, engine := s.t.Context(), promql.NewEngine(s.DB, promql.Options{})
	for _, query := range queriesOverDeletions {
		for _, step := range []int64{hour, 47 * minute} {
			result, err := engine.Query(ctx, promql.Request{Query: query, Start: epoch - 2*day, End: epoch + 2*day, Step: step})
			s.must(err)
			for _, series := range result.Value.(upstream.Matrix) {
				for _, p := range series.Floats {
					lines = append(lines, fmt.Sprintf("%s %s step %d at %dm: %.7g", query, series.Metric, step, (p.T-epoch)/minute, p.F))
				}
			}
		}
	}
	snapshot, err := s.Snapshot()
	s.must(err)
	defer snapshot.Close()
	for _, content := range []view.Content{view.Everything, view.DailyRows} {
		export, err := snapshot.Export(view.ExportQuery{Selectors: [][]*labels.Matcher{nil}, End: math.MaxInt64 / 8, Content: content})
		s.must(err)
		s.must(export.Each(ctx, func(p *view.Piece) error {
			for _, t := range p.Samples.T {
				lines = append(lines, fmt.Sprint("exported ", p.Labels, p.Exemplars, p.Expired != nil, (t-epoch)/minute))
			}
			for _, row := range p.Rows {
				lines = append(lines, fmt.Sprintf("exported %s %d to %dm: %v %.7g %x", p.Labels, content, (row.End-epoch)/minute, row.Count, row.Sum, row.Sketches))
			}
			return nil
		}))
	}
	cardinality, err := snapshot.Cardinality(downsample.Always, 100)
	s.must(err)
	lines = append(lines, fmt.Sprint(cardinality.SeriesByPair, s.metricNames(0, epoch+2*day)))
	slices.Sort(lines)
	return lines
}

// About one seed in a hundred does differ. Only a purge finds out that nothing is left of a series, or of
// its rolled hours, between the times that were deleted. Until then it is listed, or answered by the hour.
func TestTombstonesAnswerAsThePurgedBlocksWill(t *testing.T) {
	for seed := range uint64(6) {
		r, s := rand.New(rand.NewPCG(seed, 0)), newStore(t, retaining(days(2, 0)))
		s.fillForDeleting(r)
		var deleted []string
		for range 4 {
			edge := func() int64 { return downsample.Floor(epoch-2*day+r.Int64N(4*day), pick[int64](r, 1, hour)) }
			span := downsample.Closed(edge(), edge())
			span = pick(r, downsample.Span{Lo: span.Lo, Hi: span.Lo + 5*hour}, downsample.Span{Lo: span.Lo, Hi: downsample.Forever}, downsample.Span{Lo: downsample.Never, Hi: span.Hi})
			id := labels.MustNewMatcher(labels.MatchEqual, "id", strconv.Itoa(r.IntN(2)))
			s.delete(tsdb.Deletion{Selectors: [][]*labels.Matcher{{id}}, Span: span})
			deleted = append(deleted, fmt.Sprint(id, (span.Lo-epoch)/minute, (span.Hi-epoch)/minute))
		}
		before := s.everyAnswer()
		s.must(s.Purge(t.Context()))
		if after := s.everyAnswer(); !slices.Equal(before, after) {
			t.Errorf("seed %d, having deleted %q:\nonly before the purge:\n%.900s\nonly after:\n%.900s", seed, deleted, without(before, after), without(after, before))
		}
	}
}

func without(lines, sorted []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool {
		_, found := slices.BinarySearch(sorted, line)
		return found
	}), "\n")
}
