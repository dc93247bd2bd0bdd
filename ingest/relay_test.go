package ingest_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// shards are stores that a front delivers to directly.
type shards struct {
	stores []*ingesttest.Store
	// times says how often a parcel is delivered, and fails the delivery if that is 0.
	times   func() int
	parcels [][]byte
}

var errNotDelivered = errors.New("not delivered")

func newShards(t testing.TB, count int) *shards {
	s := &shards{times: func() int { return 1 }}
	for range count {
		s.stores = append(s.stores, ingesttest.Open(t))
	}
	return s
}

func (s *shards) Count() int { return len(s.stores) }

func (s *shards) Deliver(parcels [][]byte) (replies [][]byte, failure error) {
	replies = make([][]byte, len(parcels))
	for i, parcel := range parcels {
		if len(parcel) == 0 {
			continue
		}
		s.parcels = append(s.parcels, parcel)
		err := errNotDelivered
		for range s.times() {
			replies[i], err = s.stores[i].Receive(parcel)
		}
		failure = errors.Join(failure, err)
	}
	return replies, failure
}

func (s *shards) front(t testing.TB, key *downsample.Key) *sender {
	db, err := tsdb.OpenFront(tsdb.Options{SketchKey: key, Now: func() time.Time { return time.UnixMilli(now) }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return newSender(t, ingest.New(db, ingest.Options{Settings: everyKindOfRule(), Shards: s}), ingest.RemoteWrite1)
}

func everyKindOfRule() ingest.Settings {
	orders, requests, stock := ingesttest.EventRule("orders", "user"), ingesttest.EventRule("requests", "user"), ingesttest.EventRule("stock")
	orders.ID, requests.Kind, stock.Kind, stock.Version = "order", downsample.KindCounter, downsample.KindLatest, "version"
	return ingest.Settings{
		Rules:    []downsample.Rule{orders, requests, stock, ingesttest.EventRule("clicks", "user")},
		Replicas: ingest.Replicas{Label: "replica"},
	}
}

// randomRequest is one of a series, by which time advances.
func randomRequest(r *rand.Rand, number int) (request []point) {
	at := now - 3*downsample.Hour + int64(number)*40_000
	one := func(of int) string { return strconv.Itoa(r.IntN(of)) }
	// An ID comes again under other labels, and so for another shard.
	for _, order := range r.Perm(300)[:r.IntN(5)] {
		request = append(request, newPoint(at, 1, "__name__", "orders", "order", strconv.Itoa(order), "shop", one(9), "user", "customer-"+one(50)))
	}
	for range r.IntN(5) {
		late := at - int64(r.IntN(4))*40_000
		buckets := newPoint(late, 0, "__name__", "latency", "host", one(9))
		buckets.h = &histogram.Histogram{Count: uint64(number), ZeroCount: uint64(number), Sum: r.Float64()}
		request = append(request, buckets,
			newPoint(late, r.NormFloat64(), "__name__", "load", "host", one(9)),
			newPoint(late, 1, "__name__", "clicks", "page", one(9), "user", "customer-"+one(50)),
			newPoint(late, r.Float64(), "__name__", "stock", "shop", one(3), "version", one(5)))
	}
	target := []string{"job", "web", "instance", one(2), "replica", one(2)}
	request = append(request, newPoint(at, 1, append([]string{"__name__", "up"}, target...)...))
	for user := range 1 + number/10 {
		series := append([]string{"__name__", "requests", "path", strconv.Itoa(user % 5), "user", fmt.Sprint("customer-", user)}, target...)
		request = append(request, newPoint(at, float64(5+number%37*user), series...))
	}
	if r.IntN(4) == 0 {
		request = append(request, newPoint(-1, 1, "__name__", "load"), newPoint(at, 1, "no", "name"))
	}
	return request
}

// contents spells the samples and the rows of events of some stores.
func contents(t *testing.T, stores ...*ingesttest.Store) (lines []string) {
	all := []*labels.Matcher{labels.MustNewMatcher(labels.MatchRegexp, "__name__", "orders|clicks|requests")}
	for _, s := range stores {
		lines = append(lines, s.Dump()...)
		if err := s.DB.Rollups(t.Context(), 0, math.MaxInt64, 0, all, func(ls labels.Labels, fold *downsample.Fold, rows []tsdb.Row) error {
			lines = append(lines, fmt.Sprint(ls, fold, rows))
			return nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(lines)
	return lines
}

func TestShardsStoreWhatOneStoreWould(t *testing.T) {
	for _, c := range []struct {
		name  string
		times []int
	}{{"delivered once", []int{1}}, {"delivered twice at times", []int{1, 2}}, {"lost at times, and sent again", []int{0, 1, 1, 1, 1, 1, 1, 2}}} {
		for seed := range uint64(4) {
			t.Run(fmt.Sprint(c.name, ", seed ", seed), func(t *testing.T) {
				r, single, divided := rand.New(rand.NewPCG(seed, 0)), ingesttest.Open(t), newShards(t, 5)
				single.Reload(everyKindOfRule())
				divided.times = func() int { return c.times[r.IntN(len(c.times))] }
				fronts := []*sender{divided.front(t, single.DB.SketchKey()), divided.front(t, single.DB.SketchKey())}
				direct := newSender(t, single.Ingester, ingest.RemoteWrite1)
				for number := range 150 {
					request := randomRequest(r, number)
					want := direct.send(request...)
					got, err := ingest.Result{}, errNotDelivered
					for errors.Is(err, errNotDelivered) {
						front := fronts[r.IntN(len(fronts))]
						if front.push(request); c.times[0] == 0 {
							front.writer.Once([]byte(strconv.Itoa(number)))
						}
						got, err = front.writer.Commit()
					}
					if err != nil || len(c.times) == 1 && fmt.Sprint(got) != fmt.Sprint(want) {
						t.Fatalf("request %d: got %+v and %v, want %+v", number, got, err, want)
					}
				}
				if got, want := contents(t, divided.stores...), contents(t, single); !slices.Equal(got, want) {
					at := 0
					for at < min(len(got), len(want))-1 && got[at] == want[at] {
						at++
					}
					t.Errorf("the shards have\n%.2000s\nand one store\n%.2000s", got[at], want[at])
				}
				for _, s := range divided.stores {
					if len(contents(t, s)) == 0 {
						t.Error("a shard has nothing")
					}
				}
			})
		}
	}
}

func sampleParcels(t testing.TB) [][]byte {
	r, divided, key := rand.New(rand.NewPCG(1, 0)), newShards(t, 1), downsample.NewKey()
	front := divided.front(t, &key)
	for number := range 12 {
		front.send(randomRequest(r, number)...)
	}
	return divided.parcels
}

func TestFoldedValuesDoNotLeaveTheFront(t *testing.T) {
	sent := slices.Concat(sampleParcels(t)...)
	if !bytes.Contains(sent, []byte("orders")) || bytes.Contains(sent, []byte("customer")) {
		t.Errorf("the parcels must name their metrics, and no user: %q", sent)
	}
}

func FuzzReceive(f *testing.F) {
	for _, parcel := range sampleParcels(f) {
		f.Add(parcel)
	}
	f.Fuzz(func(t *testing.T, parcel []byte) {
		if reply, err := ingesttest.Open(t).Receive(parcel); err == nil && !json.Valid(reply) {
			t.Errorf("the reply is %q", reply)
		}
	})
}
