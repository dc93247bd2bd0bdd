package promql

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	visitsBegin = 19_700 * downsample.Day
	visitsSpan  = 3 * downsample.Day
)

// A visit was stored under a fold, or with none as a plain sample.
type visit struct {
	t         int64
	v         float64
	url, user string
	fold      *downsample.Fold
}

func (v visit) label(name string) string {
	return map[string]string{"url": v.url, "user": v.user, downsample.ValueLabel: fmt.Sprint(v.v)}[name]
}

// A lookBack is a selector with a range, in milliseconds.
type lookBack struct {
	urls           string
	length, offset int64
}

func (l lookBack) String() string {
	return fmt.Sprintf(`visits{url=~"[%s]"}[%dms] offset %dms`, l.urls, l.length, l.offset)
}

// edges returns the window in which a visit counts at a step.
func (l lookBack) edges(v visit, step int64) (lo, hi int64) {
	lo, hi = step-l.offset-l.length, step-l.offset
	if v.fold == nil {
		return lo, hi
	}
	g := v.fold.Granularity
	hi = (hi + g - 1) / g * g
	return min((lo+g-1)/g*g, hi-g), hi
}

// byURL returns the visits that count at a step, all under "" unless grouped.
func (l lookBack) byURL(visits []visit, step int64, grouped bool) map[string][]visit {
	groups := map[string][]visit{}
	for _, v := range visits {
		t, group := v.t, ""
		if v.fold != nil {
			t++
		}
		if grouped {
			group = v.url
		}
		if lo, hi := l.edges(v, step); lo < t && t <= hi && slices.Contains([]byte(l.urls), v.url[0]) {
			groups[group] = append(groups[group], v)
		}
	}
	return groups
}

// randomMillis is often on the edge of some row, or just beside it.
func randomMillis(r *rand.Rand, below int64) int64 {
	unit := oneOf[int64](r, 1, 1000, 60_000, downsample.Hour, downsample.Day)
	return max(1, r.Int64N(below)/unit*unit+oneOf[int64](r, 0, 0, 0, 1, -1))
}

func randomLookBack(r *rand.Rand) lookBack {
	return lookBack{oneOf(r, "abc", "ab", "c"), randomMillis(r, oneOf[int64](r, 600_000, 5*downsample.Hour, visitsSpan)), oneOf(r, 1000, downsample.Day, -randomMillis(r, downsample.Day))}
}

// storeVisits writes visits in no order, into many layers.
func storeVisits(r *rand.Rand, s *store, folds []*downsample.Fold) (visits []visit) {
	for range 400 {
		v := visit{visitsBegin + randomMillis(r, visitsSpan), float64(r.IntN(30) - 10), oneOf(r, "a", "b", "c"), oneOf(r, "", "ann", strconv.Itoa(r.IntN(9)), strconv.Itoa(r.IntN(99))), oneOf(r, folds...)}
		ls := labels.FromStrings("__name__", "visits", "url", v.url)
		hashes := []uint64{s.SketchKey().HashFloat(v.v), 0}
		switch {
		case v.fold == nil && slices.ContainsFunc(visits, func(o visit) bool { return o.t == v.t }):
			continue // it might overwrite another
		case v.fold == nil:
			s.must(s.add(labels.NewBuilder(ls).Set("user", v.user).Labels(), 0, v.t, v.v, nil, nil))
		default:
			if v.user != "" {
				hashes[1] = s.SketchKey().Hash([]byte(v.user))
			}
			s.addEvent(ls, v.fold, v.t, v.v, hashes...)
		}
		if visits = append(visits, v); r.IntN(60) == 0 {
			s.commit()
			oneOf(r, s.seal, s.seal, s.compact, func() { s.restart(tsdb.Options{}) })()
		}
	}
	s.commit()
	return visits
}

// expectByURL compares each step of a query with a slow answer.
func expectByURL(t *testing.T, r *rand.Rand, s *store, query string, want func(step int64) map[string]float64) {
	t.Helper()
	request := Request{Query: query, Start: visitsBegin + randomMillis(r, visitsSpan), Step: randomMillis(r, oneOf[int64](r, 600_000, visitsSpan/2))}
	request.End = request.Start + r.Int64N(12)*request.Step
	result, err := s.pair().Query(t.Context(), request)
	s.must(err)
	got, wanted := map[string]float64{}, map[string]float64{}
	for _, series := range result.Value.(upstream.Matrix) {
		for _, p := range series.Floats {
			got[fmt.Sprint(series.Metric.Get("url"), "@", p.T)] += p.F
		}
	}
	for step := request.Start; step <= request.End; step += request.Step {
		for url, v := range want(step) {
			wanted[fmt.Sprint(url, "@", step)] = v
		}
	}
	if diff := differences(got, wanted); diff != "" {
		t.Fatalf("%+v: %s", request, diff)
	}
}

func eachStoreOfVisits(t *testing.T, kinds [][]string, test func(*testing.T, *rand.Rand, *store, []visit)) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, s := rand.New(rand.NewPCG(seed, 0)), newStore(t)
			var folds []*downsample.Fold
			for _, kind := range kinds[int(seed)%len(kinds)] {
				fold := &downsample.Fold{
					Kind: downsample.KindEvent, Granularity: oneOf[int64](r, 1, 1000, 60_000, 900_000, downsample.Hour),
					Unique: []string{downsample.ValueLabel, "user"}, Exact: kind == "exact",
				}
				if kind == "plain" {
					fold = nil
				}
				folds = append(folds, fold)
			}
			visits := storeVisits(r, s, folds)
			for range 100 {
				test(t, r, s, visits)
			}
		})
	}
}

func TestRowsAnswerAsIfEveryEventWereKept(t *testing.T) {
	eachStoreOfVisits(t, [][]string{{"sketch"}, {"exact", "sketch"}}, func(t *testing.T, r *rand.Rand, s *store, visits []visit) {
		l := randomLookBack(r)
		function := oneOf(r, "count_over_time", "sum_over_time", "avg_over_time", "min_over_time", "max_over_time", "present_over_time", "increase", "rate")
		expectByURL(t, r, s, fmt.Sprintf("%s(%s)", function, l), func(step int64) map[string]float64 {
			want := map[string]float64{}
			for url, group := range l.byURL(visits, step, true) {
				count, sum, rate, least, most := float64(len(group)), 0.0, 0.0, math.Inf(1), math.Inf(-1)
				for _, v := range group {
					lo, hi := l.edges(v, step)
					sum, rate, least, most = sum+v.v, rate+1000*v.v/float64(hi-lo), min(least, v.v), max(most, v.v)
				}
				want[url] = map[string]float64{
					"count_over_time": count, "sum_over_time": sum, "avg_over_time": sum / count, "min_over_time": least,
					"max_over_time": most, "present_over_time": 1, "increase": sum, "rate": rate,
				}[function]
			}
			return want
		})
	})
}

func TestUniqueFunctionsAgreeWithPlainSets(t *testing.T) {
	kinds := [][]string{{"plain"}, {"exact"}, {"sketch"}, {"plain", "exact"}, {"plain", "exact", "sketch"}, {"sketch", "sketch"}}
	eachStoreOfVisits(t, kinds, func(t *testing.T, r *rand.Rand, s *store, visits []visit) {
		function, label := oneOf(r, uniqueCount, uniqueUnion, uniqueIntersection, uniqueDifference), oneOf(r, "user", "user", downsample.ValueLabel, "url")
		sides, grouping := []lookBack{randomLookBack(r)}, oneOf(r, "", `, "url"`)
		ranges := sides[0].String()
		if function != uniqueCount {
			sides = append(sides, randomLookBack(r))
			ranges += ", " + sides[1].String()
		}
		expectByURL(t, r, s, fmt.Sprintf("%s(%s, %q%s)", function, ranges, label, grouping), func(step int64) map[string]float64 {
			// Each side that has a value sets its bit.
			seen, want := map[[2]string]int{}, map[string]float64{}
			for side, l := range sides {
				for url, group := range l.byURL(visits, step, grouping != "") {
					for _, v := range group {
						seen[[2]string{url, v.label(label)}] |= 1 << side
					}
				}
			}
			for key, bits := range seen {
				switch {
				case key[1] == "":
				case function == uniqueIntersection && bits != 3, function == uniqueDifference && bits != 1:
					want[key[0]] += 0
				default:
					want[key[0]]++
				}
			}
			return want
		})
	})
}
