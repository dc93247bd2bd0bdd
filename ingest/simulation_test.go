package ingest_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/ingesttest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

var simulations = flag.Uint64("seeds", 40, "how many simulations to run")

// A client sends its request until it is acknowledged, and only then makes the next.
type client struct {
	name     string
	request  []point
	requests int
	counters []float64
}

// A simulation is a server on a bad disk, its clients, and the truth.
type simulation struct {
	*rand.Rand
	t       *testing.T
	fs      *vfs.Mem
	db      *tsdb.DB
	in      *ingest.Ingester
	clients [3]client
	elapsed time.Duration
	// sums are the true totals of each metric, and orders how many IDs there have been.
	sums   map[string]float64
	orders int

	mu sync.Mutex
	// wreck is what was left of the disk when the power went. Nothing is acknowledged after that.
	wreck *vfs.Mem
}

func (s *simulation) open() {
	orders, requests := ingesttest.EventRule("orders", "user"), ingesttest.EventRule("requests", "user")
	orders.ID, requests.Kind = "order", downsample.KindCounter
	var err error
	if s.db, err = tsdb.Open(s.fs, tsdb.Options{Manual: true, Now: func() time.Time { return time.UnixMilli(now).Add(s.elapsed) }}); err != nil {
		s.t.Fatal(err)
	}
	s.in = ingest.New(s.db, ingest.Options{Settings: ingest.Settings{Rules: []downsample.Rule{orders, requests, ingesttest.EventRule("clicks")}}})
}

// spoilDisk has one call in so many fail, and now and then cuts the power in the middle of one.
func (s *simulation) spoilDisk(oneIn int) {
	fs, random := s.fs, rand.New(rand.NewPCG(s.Uint64(), 0))
	fs.SetFault(func(string, string) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.wreck == nil && random.IntN(60) == 0 {
			s.wreck = fs.Crash(random.Uint64())
		}
		if random.IntN(oneIn) == 0 {
			return syscall.EIO
		}
		return nil
	})
}

func (s *simulation) hasPower() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wreck == nil
}

// restart starts on the wreck if there is one, and else on the same disk, with all that is not yet synced.
func (s *simulation) restart() {
	_ = s.db.Close()
	if s.fs.SetFault(nil); s.wreck != nil {
		s.fs, s.wreck = s.wreck, nil
	}
	s.open()
}

// compose makes a client's next request, which may repeat any ID that there has been.
func (s *simulation) compose(c *client) {
	c.requests++
	at := now + int64(c.requests)*100_000
	for range s.IntN(3) {
		order := s.IntN(s.orders + 1)
		if s.IntN(2) == 0 || order == s.orders {
			order = s.orders
			s.orders, s.sums["orders"] = order+1, s.sums["orders"]+float64(order+1)
		}
		c.request = append(c.request, newPoint(at, float64(order+1), "__name__", "orders", "order", strconv.Itoa(order), "user", c.name))
	}
	for range s.IntN(3) {
		c.request, s.sums["clicks"] = append(c.request, newPoint(at, 1, "__name__", "clicks", "client", c.name)), s.sums["clicks"]+1
	}
	// A counter is there from the start, or is born once its target has been watched for long enough.
	if c.requests == 1 || c.requests > 3 && s.IntN(3) == 0 {
		c.counters = append(c.counters, 0)
	}
	for user := range c.counters {
		switch reading, rise := &c.counters[user], float64(s.IntN(3)); {
		case c.requests == 1:
			*reading = 1000
		case rise < *reading && s.IntN(10) == 0:
			*reading, s.sums["requests"] = rise, s.sums["requests"]+rise
		default:
			*reading, s.sums["requests"] = *reading+rise, s.sums["requests"]+rise
		}
		c.request = append(c.request, newPoint(at, c.counters[user], "__name__", "requests", "instance", c.name, "user", strconv.Itoa(user)))
	}
}

func (s *simulation) try(c *client) (acknowledged bool) {
	w := newSender(s.t, s.in, ingest.RemoteWrite1)
	w.push(c.request)
	w.writer.Once(fmt.Append(nil, c.request))
	result, err := w.writer.Commit()
	if result.Refused > 0 || err != nil && !errors.Is(err, tsdb.ErrUnavailable) {
		s.t.Fatalf("got %v and %v", result, err)
	}
	return err == nil && s.hasPower()
}

func (s *simulation) step() {
	switch c, n := &s.clients[s.IntN(len(s.clients))], s.IntN(20); {
	case !s.hasPower() || n == 0:
		s.restart()
		s.spoilDisk(3 + s.IntN(40))
	case n == 1:
		_ = s.db.Compact(context.Background(), false)
	case n < 5:
		_ = s.db.Seal(context.Background())
	default:
		if c.request == nil {
			s.compose(c)
		}
		// An acknowledgement may be lost on its way, too.
		if s.try(c) && s.IntN(5) > 0 {
			c.request = nil
		}
	}
}

func (s *simulation) expectTrueTotals() {
	maps.DeleteFunc(s.sums, func(_ string, sum float64) bool { return sum == 0 })
	got := map[string]float64{}
	all := []*labels.Matcher{labels.MustNewMatcher(labels.MatchNotEqual, "__name__", "")}
	err := s.db.Rollups(context.Background(), 0, math.MaxInt64, downsample.Hour, all, func(ls labels.Labels, _ *downsample.Fold, rows []tsdb.Row) error {
		for _, row := range rows {
			got[ls.Get("__name__")] += row.Sum
		}
		return nil
	})
	if err != nil || !maps.Equal(got, s.sums) {
		s.t.Fatalf("got %v and %v, want %v", got, err, s.sums)
	}
}

func TestRetriesCountOnceThroughPowerLossAndFailingDisks(t *testing.T) {
	for seed := range *simulations {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &simulation{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, fs: vfs.NewMem(), sums: map[string]float64{}}
			s.clients = [3]client{{name: "a"}, {name: "b"}, {name: "c"}}
			s.open()
			defer func() { _ = s.db.Close() }()
			for range 400 {
				s.step()
			}
			s.restart()
			for i := range s.clients {
				if c := &s.clients[i]; c.request != nil && !s.try(c) {
					t.Fatal("a write failed on a sound disk")
				}
			}
			s.expectTrueTotals()
			s.wreck = s.fs.Crash(seed)
			s.restart()
			s.expectTrueTotals()
		})
	}
}

func TestIDsAndInputsAreRememberedForADayByArrival(t *testing.T) {
	s := &simulation{t: t, fs: vfs.NewMem()}
	s.open()
	defer func() { _ = s.db.Close() }()
	for i, c := range []struct {
		after            time.Duration
		orders, requests float64
	}{{0, 1, 0}, {24*time.Hour - time.Second, 1, 10}, {time.Minute, 2, 20}, {26 * time.Hour, 3, 20}} {
		_ = s.db.Close()
		s.elapsed += c.after
		s.open()
		at := int64(1000 * i)
		newSender(t, s.in, ingest.PutLines).send(newPoint(at, 1, "__name__", "orders", "order", "1"), newPoint(at, float64(100+10*i), "__name__", "requests"))
		s.sums = map[string]float64{"orders": c.orders, "requests": c.requests}
		s.expectTrueTotals()
	}
}
