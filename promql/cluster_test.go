package promql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// delegated returns an aggregation that owners have a part in.
func (w *world) delegated() string {
	all := []string{"c_total", "g", "odd", "h"}
	exact := oneOf(w.Rand, w.selector(all...)+w.modifiers(), "count_over_time("+w.selector(all...)+"["+w.duration()+"])")
	grouping := oneOf(w.Rand, "", "", "by (job)", "without (instance)", "by (__name__)")
	if w.IntN(4) == 0 {
		return fmt.Sprintf("%s %s (%d, %s)", oneOf(w.Rand, "topk", "bottomk"), grouping, 1+w.IntN(3), oneOf(w.Rand, exact, oneOf(w.Rand, all...)+" % 3"))
	}
	operand := fmt.Sprintf(oneOf(w.Rand, "%s", "%s", "(%s)", "-%s", "8 * %s", "abs(%s)", "clamp_max(%s, 50)", "histogram_count(%s)", "time() %% 1000 - %s",
		"max_over_time((%s)[1h:7m])", "sum_over_time((%s)[30m:] offset 1h)"), oneOf(w.Rand, exact, w.rangeCall(all...), "rate(h["+w.duration()+"])"))
	operand = oneOf(w.Rand, operand, operand, operand, exact+" > 4", exact+" == bool 1", "predict_linear("+w.selector("g", "h")+"[1h], "+oneOf(w.Rand, "60", "time() % 60")+")")
	query := fmt.Sprintf("%s %s (%s)", oneOf(w.Rand, "sum", "sum", "sum", "avg", "min", "max", "count", "group", "stddev"), grouping, operand)
	return oneOf(w.Rand, query, query, query, "max_over_time("+query+"[1h:20m])")
}

func TestAClusterAggregatesAsOneNodeDoes(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		s := newStore(t)
		s.write(w, w.writes)
		for range 2 {
			engines := s.pair()
			for range 60 {
				r := w.request()
				r.Query = oneOf(w.Rand, r.Query, w.delegated(), w.delegated(), w.delegated())
				if _, err := engines.Query(t.Context(), r); errors.Is(err, ErrBadQuery) {
					t.Fatal(err)
				}
			}
			s.expire(downsample.Ceil(w.span.Lo+w.Int64N(w.span.Hi-w.span.Lo), hour))
		}
	})
}

// addRules adds events and counters on several pages, with plain series from before their rules.
func (s *store) addRules() {
	event := (&downsample.Rule{Kind: downsample.KindEvent, Unique: []string{"user"}, Drop: []string{"referrer"}}).Fold()
	counter := (&downsample.Rule{Kind: downsample.KindCounter, Unique: []string{"user"}}).Fold()
	for i := range int64(60) {
		page, user, t := fmt.Sprint(i%7), fmt.Sprint(i%11), midnight+hour+i*3*minute
		hash := s.SketchKey().Hash([]byte(user))
		s.addEvent(labels.FromStrings("__name__", "views", "page", page), event, t, float64(i), hash)
		s.addEvent(labels.FromStrings("__name__", "clicks", "page", fmt.Sprint(i%2)), event, t+day, 1, hash)
		// They lie with one owner, and bear on the plain series of all.
		s.addEvent(labels.FromStrings("__name__", "requests_total", "page", "0"), counter, t+hour, 2, hash)
		s.addEvent(labels.FromStrings("__name__", "requests_total", "page", "0"), counter.IdleTwin(), t+2*hour, 0)
		for at := int64(1); at < 4; at++ {
			s.must(s.add(labels.FromStrings("__name__", "requests_total", "page", page, "user", "old"+user), 0, midnight+at*10*minute, float64(at*(i%2)), nil, nil))
		}
	}
	s.commit()
}

func TestAClusterHeedsRulesAsOneNodeDoes(t *testing.T) {
	s := newStore(t)
	s.addRules()
	for range 2 {
		for query, want := range map[string]string{
			`views`: "", `sum(views)`: "", `absent(views)`: "", `sum(increase(views[1h]) > 0)`: "", `sum(ceil(rate(requests_total[1h])))`: "",
			`unique_count(requests_total[30m], "user")`: "", `unique_difference(views[2h], views[1h] offset 1h, "user", "page")`: "",
			`count(count by (user) (count_over_time(views[3h])))`:                "",
			`count(sum by (user) (increase(requests_total[1h])) > 0)`:            "",
			`avg(increase(views[1h]))`:                                           "avg works on the series that are left of views",
			`topk(2, increase(views[1h]))`:                                       "topk works on",
			`sum(increase(views[1h]) > 20)`:                                      "a comparison works on",
			`count(count_over_time({__name__=~"views|clicks"}[2d] @ 1e10))`:      "",
			`count(count_over_time({__name__=~"views|clicks"}[1h] offset -23h))`: "left of clicks",
			`count({page="0"})`:                                                  "requests_total has no value of its own",
			`sum(requests_total)`:                                                "requests_total has no value of its own",
			`sum by (user) (rate(views[1h]))`:                                    `cannot group by "user"`,
			`sum by (referrer) (abs(views))`:                                     `cannot group by "referrer"`,
			`sum(views{user="1"})`:                                               `cannot filter by "user"`,
			`unique_count(views[1h], "referrer")`:                                `cannot count by "referrer"`,
			`sum(delta(views[1h]))`:                                              "delta cannot be used on views",
			`sum(predict_linear(views[1h], time()))`:                             "predict_linear cannot be used on views",
			`predict_linear(views[1h], time())`:                                  "predict_linear cannot be used on views",
			`sum(count_over_time({__name__=~"views|clicks"}[2d] offset -1d))`:    "same labelset",
		} {
			result, err := s.pair().Query(t.Context(), Request{Query: query, Start: midnight, End: midnight + 7*hour, Step: 20 * minute})
			got := fmt.Sprint(err)
			if err == nil {
				got = strings.Join(notices(query, result.Annotations), "\n")
			}
			if !strings.Contains(got, want) || err != nil && want == "" {
				t.Errorf("%s gives %q, want %q", query, got, want)
			}
		}
		s.expire(midnight + 3*hour)
	}
}

// addHosts adds an hour of so many series of each of a few metrics, in four groups.
func (s *store) addHosts(hosts int) {
	fold := (&downsample.Rule{Kind: downsample.KindEvent, Unique: []string{"user"}}).Fold()
	for host := range hosts {
		named := func(name string) labels.Labels {
			return labels.FromStrings("__name__", name, "host", fmt.Sprintf("%05d", host), "zone", fmt.Sprint(host%4))
		}
		for i := range int64(12) {
			t := midnight + (i+1)*5*minute
			s.must(s.add(named("work_total"), 0, t, float64(i)*math.Sqrt(float64(host+2)), nil, nil))
			s.must(s.add(named("up"), 0, t, 1, nil, nil))
			s.must(s.add(named("latency"), 0, t, 0, histogramOf([4]int64{i, i * int64(host), 0, i}), nil))
			s.addEvent(named("views"), fold, t, 1, s.SketchKey().Hash(fmt.Append(nil, host/4%5)))
		}
	}
	s.scrape(midnight, midnight+hour, minute, "__name__", "spare_total")
}

func hourOf(query string) Request {
	return Request{Query: query, Start: midnight + 10*minute, End: midnight + hour, Step: 5 * minute}
}

// traffic returns the bytes that cross for a query, and how many messages the asked node sends.
func (s *store) traffic(query string) (bytes, requests int64) {
	s.Helper()
	engine, owners := s.cluster(Options{})
	_, err := pair{s, NewEngine(s.DB, Options{}), engine}.Query(s.Context(), hourOf(query))
	s.must(err)
	return owners.bytes.Load(), owners.requests.Load()
}

func TestBytesFollowGroupsAndNotSeries(t *testing.T) {
	few, many := newStore(t), newStore(t)
	few.addHosts(200)
	many.addHosts(2000)
	for query, followsGroups := range map[string]bool{
		`sum by (zone) (rate(work_total[10m]))`:                       true,
		`stddev(work_total)`:                                          true,
		`count(up == 1)`:                                              true,
		`max(time() - timestamp(up))`:                                 true,
		`avg by (zone) (clamp_max(8 * rate(work_total[10m]), 1))`:     true,
		`max(max_over_time(rate(work_total[10m])[20m:5m]))`:           true,
		`sum(rate({__name__=~"work_.*"}[10m])) / count(up)`:           true,
		`topk(3, work_total)`:                                         true,
		`bottomk by (zone) (2, up)`:                                   true,
		`histogram_quantile(0.9, sum by (zone) (rate(latency[10m])))`: true,
		`unique_count(views[30m], "user", "zone")`:                    true,
		`unique_intersection(views[10m], views[1h], "user")`:          true,
		`unique_count(up[30m], "zone")`:                               true,
		`sum(latency)`:                                                true,
		`absent(up)`:                                                  true,
		`sum by (host) (rate(work_total[10m]))`:                       false,
		`rate(work_total[10m])`:                                       false,
	} {
		small, _ := few.traffic(query)
		large, _ := many.traffic(query)
		t.Logf("%s: %d and %d bytes", query, small, large)
		if followsGroups && large > small*3/2 || !followsGroups && large < small*8 {
			t.Errorf("%s takes %d bytes, and %d for ten times the series", query, small, large)
		}
	}
}

func TestAClusterWarnsOfHistogramsThatDoNotAddUp(t *testing.T) {
	s := newStore(t)
	s.addHosts(60)
	s.scrape(midnight, midnight+hour, minute, "__name__", "latency", "zone", "1")
	for _, query := range []string{`sum by (zone) (rate(latency[10m]))`, `sum by (zone) (latency)`} {
		values, noticed := s.floats(query, midnight+10*minute, midnight+hour, 5*minute)
		if len(values) > 0 || !strings.Contains(noticed, "mix of histograms and floats") {
			t.Errorf("%s has the floats %v, and notices %q", query, values, noticed)
		}
	}
}

func TestSmallQueriesTakeFewMessages(t *testing.T) {
	s := newStore(t)
	s.addHosts(30)
	// Each of three owners gets the query and a survey, and those that have series get the work.
	for query, want := range map[string]int64{`1 + 1`: 0, `sum(missing)`: 6, `up{host="00001"}`: 7, `sum(rate(work_total[10m]))`: 9} {
		if _, got := s.traffic(query); got != want {
			t.Errorf("%s takes %d messages, want %d", query, got, want)
		}
	}
}

func TestTiesFallAsOnOneNode(t *testing.T) {
	s := newStore(t)
	s.addHosts(100)
	for _, query := range []string{`topk(3, up)`, `topk(7, work_total % 1 > bool 0.9)`, `bottomk by (zone) (3, work_total % 1 > bool 0.1)`} {
		engines := s.pair()
		_, err := engines.Query(t.Context(), hourOf(query))
		s.must(err)
		want, err := engines.node.Query(t.Context(), Request{Query: query, Start: midnight + hour})
		s.must(err)
		got, err := engines.cluster.Query(t.Context(), Request{Query: query, Start: midnight + hour})
		s.must(err)
		// The order of groups is not fixed.
		byZone := func(a, b upstream.Sample) int { return strings.Compare(a.Metric.Get("zone"), b.Metric.Get("zone")) }
		if strings.Contains(query, "by") {
			slices.SortStableFunc(got.Value.(upstream.Vector), byZone)
			slices.SortStableFunc(want.Value.(upstream.Vector), byZone)
		}
		if got.Value.String() != want.Value.String() {
			t.Errorf("%s is\n%v\nand on one node\n%v", query, got.Value, want.Value)
		}
	}
}

// everyRequest has queries that between them make every kind of request but that for labels.
var everyRequest = []string{
	`rate(work_total[10m])`, `sum by (zone) (abs(work_total)) / count(up)`, `topk(2, up)`, `sum(rate(latency[10m]))`, `predict_linear(work_total[20m], time())`, `sum(latency)`,
	`sum(rate({__name__=~".*_total"}[10m]))`,
	`unique_union(views[20m], up[20m], "user", "zone")`, `absent(latency)`, `histogram_count(latency)`,
}

func TestAnOwnerThatFailsAtAnyPointFailsTheQuery(t *testing.T) {
	s := newStore(t)
	s.addHosts(30)
	for _, query := range everyRequest {
		for lost := int64(1); ; lost++ {
			engine, owners := s.cluster(Options{})
			var sent atomic.Int64
			owners.tamper = func(int, []byte) error {
				if sent.Add(1) == lost {
					return tsdb.ErrUnavailable
				}
				return nil
			}
			_, err := engine.Query(t.Context(), hourOf(query))
			if sent.Load() < lost {
				break
			}
			if !errors.Is(err, tsdb.ErrUnavailable) {
				t.Fatalf("%s without message %d gives the error %v", query, lost, err)
			}
		}
	}
}

// faultyOwners panic when the first of them is heard.
type faultyOwners struct{ Owners }

type faultyStream struct{ Stream }

func (faultyStream) Recv() ([]byte, error) { panic("a fault") }

func (o faultyOwners) Converse(ctx context.Context) ([]Stream, error) {
	streams, err := o.Owners.Converse(ctx)
	streams[0] = faultyStream{streams[0]}
	return streams, err
}

func TestAPanicOverOneOwnersReplyFailsOnlyTheQuery(t *testing.T) {
	s := newStore(t)
	s.addHosts(3)
	engine, owners := s.cluster(Options{})
	engine.opts.Owners = faultyOwners{owners}
	if _, err := engine.Query(t.Context(), hourOf(everyRequest[0])); err == nil || !strings.Contains(err.Error(), "a fault") {
		t.Errorf("got %v", err)
	}
}

func TestAMissingShardIsAnError(t *testing.T) {
	s := newStore(t)
	s.addHosts(30)
	engine, _ := s.cluster(Options{})
	s.must(s.shards[1].Close())
	s.shards = slices.Delete(s.shards, 1, 2)
	if _, err := engine.Query(t.Context(), hourOf("count(up)")); !errors.Is(err, tsdb.ErrUnavailable) {
		t.Errorf("a query gives the error %v", err)
	}
	if _, err := engine.Querier(t.Context(), 0, math.MaxInt64); !errors.Is(err, tsdb.ErrUnavailable) {
		t.Errorf("a querier gives the error %v", err)
	}
}

func TestLimitsHoldOnBothSides(t *testing.T) {
	s := newStore(t)
	s.addHosts(300)
	ask := func(asked, owner Options, query string) error {
		engine, owners := s.cluster(asked)
		owners.engines[0] = NewEngine(s.shards[0].DB, owner)
		_, err := engine.Query(t.Context(), hourOf(query))
		return err
	}
	small := Options{MaxMemory: 16 << 10}
	for _, query := range []string{"up", "sum(abs(up))"} {
		if err := ask(Options{}, small, query); err == nil || !strings.Contains(err.Error(), "limit of 16384 bytes") {
			t.Errorf("%s on an owner with little memory: %v", query, err)
		}
	}
	if err := ask(Options{MaxMemory: 64 << 10}, Options{}, "up"); err == nil || !strings.Contains(err.Error(), "limit of 65536 bytes") {
		t.Errorf("series that fit on each owner, and not together: %v", err)
	}
	if err := ask(small, small, "sum(up)"); err != nil {
		t.Errorf("an aggregation keeps only its groups: %v", err)
	}

	for _, impatient := range []string{"owner", "asked node"} {
		engine, owners := s.cluster(Options{MaxConcurrent: 1})
		owners.engines[0].answering <- struct{}{}
		map[string]*Engine{"owner": owners.engines[0], "asked node": engine}[impatient].opts.Timeout = 10 * time.Millisecond
		if _, err := engine.Query(t.Context(), hourOf("sum(up)")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("an owner has no place, and the %s gives up with %v", impatient, err)
		}
		owners.running.Wait()
	}
}

func TestNodesThatAskEachOtherAllFinish(t *testing.T) {
	s := newStore(t)
	s.addHosts(30)
	_, owners := s.cluster(Options{})
	for i, shard := range s.shards {
		owners.engines[i] = NewEngine(shard.DB, Options{MaxConcurrent: 1, Owners: owners})
	}
	var asking sync.WaitGroup
	for _, engine := range owners.engines {
		for _, query := range everyRequest {
			asking.Go(func() {
				if _, err := (pair{s, NewEngine(s.DB, Options{}), engine}).Query(t.Context(), hourOf(query)); err != nil {
					t.Errorf("%s: %v", query, err)
				}
			})
		}
	}
	asking.Wait()
}

// describe reads some sets in turns, skipping ahead now and then, and spells out all that they hold.
func describe(t *testing.T, skip int64, sets ...storage.SeriesSet) (lines []string) {
	var it chunkenc.Iterator
	for len(sets) > 0 {
		set := sets[0]
		if sets = sets[1:]; !set.Next() {
			lines = append(lines, fmt.Sprint(set.Err(), notices("", set.Warnings())))
			continue
		}
		sets, lines, it = append(sets, set), append(lines, set.At().Labels().String()), set.At().Iterator(it)
		for n, kind := 1, it.Next(); kind != chunkenc.ValNone; n++ {
			_, v := it.At()
			line := fmt.Sprint(it.AtST(), it.AtT(), kind, math.Float64bits(v))
			if kind != chunkenc.ValFloat {
				_, h := it.AtFloatHistogram(nil)
				line += fmt.Sprint(h, h.CounterResetHint)
			}
			if lines = append(lines, line); n%50 == 0 {
				kind = it.Seek(it.AtT() + 1 + skip)
			} else {
				kind = it.Next()
			}
		}
		if it.Err() != nil {
			t.Fatal(it.Err())
		}
	}
	return lines
}

func (s *store) compareQueriers(t *testing.T, mint, maxt, skip int64, selectors ...string) {
	t.Helper()
	engine, _ := s.cluster(Options{})
	all, err := engine.ParseSelectors(selectors)
	s.must(err)
	read := func(q storage.Querier, err error) (lines []string) {
		s.must(err)
		defer q.Close()
		var sets []storage.SeriesSet
		for _, matchers := range all {
			for _, limit := range []int{0, 2} {
				names, _, namesErr := q.LabelNames(t.Context(), &storage.LabelHints{Limit: limit}, matchers...)
				values, _, valuesErr := q.LabelValues(t.Context(), "instance", &storage.LabelHints{Limit: limit}, matchers...)
				lines = append(lines, fmt.Sprint(names, namesErr, values, valuesErr))
			}
			sets = append(sets, q.Select(t.Context(), true, nil, matchers...))
		}
		return slices.Concat(lines, describe(t, skip, sets...), []string{"the end"})
	}
	for _, both := range [][2][]string{
		{read(engine.Querier(t.Context(), mint, maxt)), read(s.Querier(mint, maxt))},
		{read(engine.RemoteQuerier(t.Context(), mint, maxt)), read(s.RemoteQuerier(t.Context(), mint, maxt))},
	} {
		got, want := both[0], both[1]
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				t.Fatalf("%q from %d to %d: line %d is %s, and on one node %s", selectors, mint, maxt, i, got[i], want[i])
			}
		}
	}
}

func TestAClusterGivesTheSameRawSamples(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		s := newStore(t)
		s.write(w, w.writes)
		length := w.span.Hi - w.span.Lo
		s.compareQueriers(t, w.span.Lo+w.Int64N(length/2), math.MaxInt64, w.Int64N(length/3), w.selector("h"), w.selector("odd", "g"))
		s.expire(downsample.Ceil(w.span.Lo+length/2, hour))
		s.compareQueriers(t, math.MinInt64, w.span.Hi-w.Int64N(length/4), 0, w.selector("h", "c_total"))
	})
	t.Run("rules", func(t *testing.T) {
		s := newStore(t)
		s.addRules()
		for _, selector := range []string{`views`, `requests_total`, `{page="0"}`} {
			s.compareQueriers(t, 0, math.MaxInt64, 0, selector)
		}
	})
	t.Run("many pages", func(t *testing.T) {
		s, w := newStore(t), newWorld(0)
		for series, n := range []int64{maxChunkSamples + 9, 1, 9000, 30000, 100, 30000} {
			for i := range n {
				s.must(s.add(labels.FromStrings("__name__", "x", "instance", fmt.Sprint(series)), midnight-i/100, midnight+1+i*int64(1000+series*9000), w.NormFloat64(), nil, nil))
			}
			s.commit()
		}
		s.compareQueriers(t, 0, math.MaxInt64, 50*second, `x`, `x{instance=~"[03]"}`)
		s.compareQueriers(t, 0, math.MaxInt64, day, `x`)
		_, requests := s.traffic(fmt.Sprintf(`predict_linear(x[30d] @ %d, time())`, (midnight+29*day)/second))
		if requests <= 9 {
			t.Errorf("all samples came with %d requests, so no page was fetched", requests)
		}
	})
}

func TestALimitOnSeriesHoldsOnEachOwner(t *testing.T) {
	s := newStore(t)
	s.addHosts(300)
	engine, owners := s.cluster(Options{})
	q, err := engine.Querier(t.Context(), 0, math.MaxInt64)
	s.must(err)
	defer q.Close()
	set := q.Select(t.Context(), true, &storage.SelectHints{End: math.MaxInt64, Func: "series", Limit: 5}, labels.MustNewMatcher(labels.MatchEqual, "__name__", "up"))
	found := 0
	for set.Next() {
		found++
	}
	if s.must(set.Err()); found != 5 || owners.bytes.Load() > 1500 {
		t.Errorf("%d series took %d bytes", found, owners.bytes.Load())
	}
}

func TestANodeThatIsAlsoAnOwnerClaimsMemoryOnce(t *testing.T) {
	s := newStoreWith(t, 1)
	for i := range 10_000 {
		s.must(s.add(labels.FromStrings("__name__", "up", "host", fmt.Sprint(i)), 0, midnight+hour, 1, nil, nil))
	}
	s.commit()
	db := s.shards[0].DB
	_, owners := s.cluster(Options{})
	owners.engines[0] = NewEngine(db, Options{Owners: owners})
	// claimed returns what a read holds of the pool once it has its series.
	claimed := func(read func() (done func())) int64 {
		before, _ := db.NewClaim().Room()
		done := read()
		during, _ := db.NewClaim().Room()
		done()
		owners.running.Wait()
		if after, _ := db.NewClaim().Room(); after != before {
			t.Errorf("the room was %d, and is now %d", before, after)
		}
		return before - during
	}
	selecting := func(q storage.Querier, err error) func() func() {
		s.must(err)
		return func() func() {
			q.Select(t.Context(), true, &storage.SelectHints{End: math.MaxInt64, Func: "series"}, labels.MustNewMatcher(labels.MatchEqual, "__name__", "up")).Next()
			return func() { s.must(q.Close()) }
		}
	}
	want := claimed(selecting(db.Querier(0, math.MaxInt64)))
	if got := claimed(selecting(owners.engines[0].Querier(t.Context(), 0, math.MaxInt64))); got != want || want == 0 {
		t.Errorf("it claims %d, and a single node %d", got, want)
	}
}
