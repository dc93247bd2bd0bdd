package promql

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"
	"github.com/prometheus/prometheus/util/teststorage"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

var seeds = flag.Uint64("seeds", 12, "how many random worlds to test")

func eachWorld(t *testing.T, test func(*testing.T, *world)) {
	n := *seeds
	if testing.Short() {
		n = 2
	}
	for seed := range n {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			test(t, newWorld(seed))
		})
	}
}

func sortBy[T any](s []T, key func(T) int64) {
	slices.SortStableFunc(s, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
}

// An oracle is Prometheus's engine on Prometheus's storage.
type oracle struct {
	storage storage.Storage
	engine  *upstream.Engine
}

// newOracle stores the last write to each series and time, in time order, since Prometheus takes no other.
func newOracle(t *testing.T, w *world) oracle {
	last := map[[2]int64]sample{}
	for _, s := range w.writes {
		last[[2]int64{int64(s.series), s.t}] = s
	}
	samples := slices.Collect(maps.Values(last))
	sortBy(samples, func(s sample) int64 { return s.t*100 + int64(s.series) })
	o := oracle{teststorage.New(t), upstream.NewEngine(upstream.EngineOpts{
		MaxSamples: 1e8, Timeout: time.Minute, EnableAtModifier: true, EnableNegativeOffset: true, Parser: parser.NewParser(parser.Options{}),
	})}
	appender := o.storage.AppenderV2(t.Context())
	for _, s := range samples {
		if s.h != nil {
			s.h = s.h.Copy()
		}
		if _, err := appender.Append(0, w.series[s.series], 0, s.t, s.v, s.h, nil, storage.AppendV2Options{}); err != nil {
			t.Fatal(err)
		}
	}
	if err := appender.Commit(); err != nil {
		t.Fatal(err)
	}
	return o
}

// sorted gives the engine its series in the order of their labels, which decides ties in topk.
type sorted struct{ storage.Querier }

func (s sorted) Select(ctx context.Context, _ bool, hints *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
	return s.Querier.Select(ctx, true, hints, matchers...)
}

func (o oracle) query(t *testing.T, r Request) *upstream.Result {
	query, err := prepare(t.Context(), o.engine, r, storage.QueryableFunc(func(mint, maxt int64) (storage.Querier, error) {
		q, err := o.storage.Querier(mint, maxt)
		return sorted{q}, err
	}))
	if err != nil {
		t.Fatalf("%s: %v", r.Query, err)
	}
	return query.Exec(t.Context())
}

// flatten names every number of an answer.
func flatten(value parser.Value) map[string]float64 {
	numbers := map[string]float64{}
	add := func(ls labels.Labels, t int64, f float64, h *histogram.FloatHistogram) {
		name := fmt.Sprint(ls, " @", t)
		if h == nil {
			numbers[name] = f
			return
		}
		numbers[name+" count"], numbers[name+" sum"] = h.Count, h.Sum
		for it := h.AllBucketIterator(); it.Next(); {
			if b := it.At(); b.Count != 0 {
				numbers[fmt.Sprint(name, " bucket ", b.Upper)] = b.Count
			}
		}
	}
	switch v := value.(type) {
	case upstream.Vector:
		for _, s := range v {
			add(s.Metric, s.T, s.F, s.H)
		}
	case upstream.Matrix:
		for _, s := range v {
			for _, p := range s.Floats {
				add(s.Metric, p.T, p.F, nil)
			}
			for _, p := range s.Histograms {
				add(s.Metric, p.T, 0, p.H)
			}
		}
	}
	return numbers
}

// differences lists a few. Where values cancel, an error may be a part in 1e13 of the largest input, 1e6.
func differences(got, want map[string]float64) string {
	var found []string
	for name, w := range want {
		g, ok := got[name]
		if !ok || g != w && !(math.IsNaN(g) && math.IsNaN(w)) && !(math.Abs(g-w) <= max(1e-9*math.Abs(w), 1e-7) && !isInf(w)) {
			found = append(found, fmt.Sprintf("%s: got %v (present: %v), want %v", name, g, ok, w))
		}
	}
	for name, g := range got {
		if _, ok := want[name]; !ok {
			found = append(found, fmt.Sprintf("%s: got %v, want nothing", name, g))
		}
	}
	slices.Sort(found)
	return strings.Join(found[:min(len(found), 4)], "\n")
}

func notices(query string, a annotations.Annotations) []string {
	warnings, infos := a.AsStrings(query, 0, 0)
	// Whether buckets were out of order can turn on their last digits.
	all := slices.DeleteFunc(append(warnings, infos...), func(s string) bool { return strings.Contains(s, "monotonicity") })
	slices.Sort(all)
	return all
}

func (s *store) write(w *world, writes []sample) {
	for _, x := range writes {
		s.must(s.add(w.series[x.series], 0, x.t, x.v, x.h, nil))
	}
	s.commit()
}

func TestAnswersEqualPrometheus(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		o := newOracle(t, w)
		requests, wanted := make([]Request, 120), make([]*upstream.Result, 120)
		numbers := make([]map[string]float64, len(requests))
		for i := range requests {
			requests[i] = w.request()
			wanted[i] = o.query(t, requests[i])
			numbers[i] = flatten(wanted[i].Value)
		}
		check := func(stage string, s *store) (read Stats) {
			query := NewEngine(s.DB, Options{}).Query
			if stage == "blocks and head" || stage == "compacted" {
				query = s.pair().Query
			}
			for i, r := range requests {
				got, err := query(t.Context(), r)
				if err != nil || wanted[i].Err != nil {
					if err == nil || wanted[i].Err == nil {
						t.Errorf("%s: %+v: got error %v, want %v", stage, r, err, wanted[i].Err)
					}
					continue
				}
				if found := differences(flatten(got.Value), numbers[i]); found != "" {
					t.Errorf("%s: %+v:\n%s", stage, r, found)
				}
				if got, want := notices(r.Query, got.Annotations), notices(r.Query, wanted[i].Warnings); !slices.Equal(got, want) {
					t.Errorf("%s: %+v: notices are %q, want %q", stage, r, got, want)
				}
				read.RollupRows += got.Stats.RollupRows
			}
			if t.Failed() {
				t.FailNow()
			}
			return read
		}

		whole := newStoreWith(t, 0)
		whole.write(w, w.writes)
		check("head", whole)

		layered := newStore(t)
		for rest := w.writes; len(rest) > 0; {
			oneOf(w.Rand, layered.seal, layered.seal, layered.seal, layered.compact)()
			n := min(len(rest), 1+w.IntN(len(w.writes)/2))
			layered.write(w, rest[:n])
			rest = rest[n:]
		}
		check("blocks and head", layered)
		layered.restart(tsdb.Options{})
		check("restarted", layered)
		layered.seal()
		check("sealed", layered)
		layered.compact()
		layered.restart(tsdb.Options{})
		if check("compacted", layered).RollupRows == 0 {
			t.Error("no answer came from rollups")
		}
	})
}

// expire leaves only rollups up to a whole hour.
func (s *store) expire(through int64) {
	now := time.UnixMilli(through + 100*day)
	s.restart(tsdb.Options{Now: func() time.Time { return now }, Retention: tsdb.Retention{Default: tsdb.Lifetime{Raw: 100 * 24 * time.Hour}}})
	s.compact()
}

func TestWholeHoursStayExactOnceRawSamplesHaveExpired(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		o, s := newOracle(t, w), newStore(t)
		s.write(w, w.writes)
		seam := downsample.Ceil(w.span.Lo+hour+w.Int64N(w.span.Hi-w.span.Lo), hour)
		s.expire(seam - hour)
		s.expire(seam)
		engine := s.pair()
		for range 100 {
			function, name := oneOf(w.Rand, slices.Sorted(maps.Keys(functions))...), oneOf(w.Rand, "c_total", "g", "odd")
			f := functions[function]
			if f.lastHourOnly {
				continue
			}
			if (f.histogram != nil || f.ignoresType) && w.IntN(2) == 0 {
				name = "h"
			}
			r := Request{
				Query: fmt.Sprintf("%s(%s[%s])", function, name, oneOf(w.Rand, "1h", "2h", "5h", "1d", "2d")),
				Start: downsample.Floor(w.span.Lo, day), End: w.span.Hi + day, Step: oneOf[int64](w.Rand, hour, 3*hour, day),
			}
			got, err := engine.Query(t.Context(), r)
			s.must(err)
			if found := differences(flatten(got.Value), flatten(o.query(t, r).Value)); found != "" {
				t.Fatalf("rolled through %d: %+v:\n%s", seam, r, found)
			}
		}
	})
}
