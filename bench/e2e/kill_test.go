package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

var seed = flag.Uint64("seed", rand.Uint64(), "seed of the random tests")

const (
	// Each event has its ID twice, so that the distinct ones can be counted beside all.
	ordersRule       = `[{match: orders, kind: event, id: id, unique: [serial], exact: true}]`
	eventsPerRequest = 10
)

func TestAHundredKillsLoseNothingAndCountNothingTwice(t *testing.T) {
	t.Logf("-seed %d", *seed)
	rng := rand.New(rand.NewPCG(*seed, 0))
	rollcall, senders := startWithRules(t, ordersRule), newSenders(load.Connections)
	compaction, interrupted := 50*time.Millisecond, 0
	for round := range 100 {
		requests := 1 + rng.Int64N(120)
		if round%2 == 0 {
			writeUntilKilled(t, rollcall, senders, requests, rollcall.Kill)
		} else {
			// Sealing comes first and merging after it, so a random delay reaches both.
			delay := time.Duration(rng.Int64N(int64(compaction)))
			writeUntilKilled(t, rollcall, senders, requests, func() {
				var compacting sync.WaitGroup
				compacting.Go(func() {
					if rollcall.Compact(t.Context()) != nil {
						interrupted++
					}
				})
				time.Sleep(delay)
				rollcall.Kill()
				compacting.Wait()
			})
		}
		must(t, rollcall.Start(t.Context()))
		for _, s := range senders {
			s.resendEvents(t, rollcall)
		}
		if round%10 == 9 {
			began := time.Now()
			must(t, rollcall.Compact(t.Context()))
			compaction = time.Since(began)
		}
	}
	if t.Logf("%d kills came during sealing or compaction", interrupted); interrupted < 5 {
		t.Error("that is too few")
	}
	inEveryState(t, rollcall, func(t *testing.T) { requireAcknowledged(t, rollcall, senders) })
}

// writeUntilKilled has the sender that gets the last of so many 2xx call kill at
// once, while the others are in the middle of requests.
func writeUntilKilled(t *testing.T, rollcall *server.Server, senders []*sender, requests int64, kill func()) {
	t.Helper()
	var (
		answered atomic.Int64
		running  sync.WaitGroup
	)
	for _, s := range senders {
		running.Go(func() {
			w := load.NewWriter(rollcall.URL())
			defer w.Close()
			for {
				if err := s.write(t.Context(), rollcall, w); err != nil {
					if answered.Load() < requests {
						t.Errorf("before the kill: %v", err)
					}
					return
				}
				if answered.Add(1) == requests {
					kill()
				}
			}
		})
	}
	running.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// sender writes its own series and events, and remembers what got a 2xx. Its
// clock runs fast, so that hours end during the test.
type sender struct {
	name     string
	rng      *rand.Rand
	now      int64
	requests int
	// acknowledged may list a series many times, once for each request.
	acknowledged series.Set
	// events counts those that got a 2xx.
	events int
}

func newSenders(n int) []*sender {
	senders := make([]*sender, n)
	for i := range senders {
		senders[i] = &sender{name: strconv.Itoa(i), rng: rand.New(rand.NewPCG(*seed, uint64(i+1))), now: time.Now().AddDate(0, 0, -30).UnixMilli()}
	}
	return senders
}

// write sends either samples or events.
func (s *sender) write(ctx context.Context, rollcall *server.Server, w *load.Writer) error {
	if s.rng.IntN(2) == 0 {
		return s.writeEvents(ctx, rollcall)
	}
	return s.writeSamples(ctx, w)
}

// writeSamples sends a sample for each of a window of series. The window slides, so
// that the log holds new series as well as new samples.
func (s *sender) writeSamples(ctx context.Context, w *load.Writer) error {
	s.requests++
	s.now += 1 + s.rng.Int64N(2*time.Minute.Milliseconds())
	batch := make(series.Set, 50)
	for i := range batch {
		b := &batch[i]
		b.Labels = series.Labels{series.NameLabel: "survivor", "sender": s.name, "n": strconv.Itoa(s.requests + i)}
		b.Append(s.now, s.rng.NormFloat64())
		w.Add(ctx, load.EncodeLabels(b.Labels), b.Times, b.Values)
	}
	if err := w.Flush(ctx); err != nil {
		return err
	}
	s.acknowledged = append(s.acknowledged, batch...)
	return nil
}

// writeEvents sends the next events, which after a failure are the same again.
func (s *sender) writeEvents(ctx context.Context, rollcall *server.Server) error {
	var body []byte
	for i := s.events; i < s.events+eventsPerRequest; i++ {
		body = fmt.Appendf(body, `{"timestamp": %d, "sender": %q, "id": "%[2]s-%d", "serial": %[3]d}`+"\n", s.now, s.name, i)
	}
	got, err := exchange(ctx, rollcall.URL()+"/api/v1/events?metric=orders", body)
	if err == nil && got.status != http.StatusNoContent {
		err = errors.New(got.String())
	}
	if err == nil {
		s.events += eventsPerRequest
	}
	return err
}

// resendEvents checks that a request which got no answer is stored whole or not at
// all. Then it sends that one again, with the last that did get one.
func (s *sender) resendEvents(t *testing.T, rollcall *server.Server) {
	t.Helper()
	if stored := s.storedEvents(t, rollcall); stored != s.events && stored != s.events+eventsPerRequest {
		t.Fatalf("sender %s had %d events acknowledged, and %d are stored", s.name, s.events, stored)
	}
	s.events = max(0, s.events-eventsPerRequest)
	must(t, s.writeEvents(t.Context(), rollcall))
	must(t, s.writeEvents(t.Context(), rollcall))
}

// storedEvents fails the test if an event has been counted twice.
func (s *sender) storedEvents(t *testing.T, rollcall *server.Server) int {
	t.Helper()
	count := func(format string) int {
		expr := fmt.Sprintf(format, `orders{sender="`+s.name+`"}[60d]`) + " or vector(0)"
		return int(ask(t, rollcall, promapi.Instant(expr, time.Now())).Series[0].Values[0])
	}
	all, distinct := count(`sum(count_over_time(%s))`), count(`unique_count(%s, "serial")`)
	if all != distinct {
		t.Fatalf("sender %s has %d events stored, of which %d are distinct", s.name, all, distinct)
	}
	return all
}

func acknowledgedBy(senders []*sender) (all series.Set) {
	for _, s := range senders {
		all = append(all, s.acknowledged...)
	}
	return all
}

func requireAcknowledged(t *testing.T, rollcall *server.Server, senders []*sender) {
	t.Helper()
	acknowledged := acknowledgedBy(senders)
	stored := ask(t, rollcall, promapi.Instant("survivor[60d]", time.Now())).Series
	if lost := acknowledged.Missing(stored); lost > 0 {
		t.Fatalf("%d of %d acknowledged samples are lost or changed", lost, acknowledged.Samples())
	}
	counts := ask(t, rollcall, promapi.Instant("sum(count_over_time(survivor[60d]))", time.Now())).Series
	if counted := int(counts[0].Values[0]); counted != stored.Samples() {
		t.Errorf("the rollups count %d samples, and %d are stored", counted, stored.Samples())
	}
	for _, s := range senders {
		if stored := s.storedEvents(t, rollcall); stored != s.events {
			t.Errorf("sender %s had %d events acknowledged, and %d are stored", s.name, s.events, stored)
		}
	}
}
