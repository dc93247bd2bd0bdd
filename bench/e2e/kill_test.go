package e2e

import (
	"context"
	"flag"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

var seed = flag.Uint64("seed", rand.Uint64(), "seed of the random tests")

func TestKillAfterAcknowledgementLosesNothing(t *testing.T) {
	t.Logf("-seed %d", *seed)
	rng := rand.New(rand.NewPCG(*seed, 0))
	rollcall := start(t, server.Rollcall)
	senders := make([]*sender, load.Connections)
	for i := range senders {
		senders[i] = &sender{
			name: strconv.Itoa(i),
			rng:  rand.New(rand.NewPCG(*seed, uint64(i+1))),
			now:  time.Now().Add(-48 * time.Hour).UnixMilli(),
		}
	}
	for round := range 8 {
		writeUntilKilled(t, rollcall, senders, 1+rng.Int64N(400))
		must(t, rollcall.Start(t.Context()))

		var acknowledged series.Set
		for _, s := range senders {
			acknowledged = append(acknowledged, s.acknowledged...)
		}
		first, last := acknowledged.Span()
		stored, err := rollcall.Export(t.Context(), first, last)
		must(t, err)
		if lost := acknowledged.Missing(stored); lost > 0 {
			t.Fatalf("round %d: %d of %d acknowledged samples are lost or changed", round, lost, acknowledged.Samples())
		}
		// Later rounds then recover a log beside blocks, not a log alone.
		if round%3 == 2 {
			must(t, rollcall.Compact(t.Context()))
		}
	}
}

// writeUntilKilled has the sender that gets the last of so many 2xx kill the
// server at once, while the others are in the middle of requests.
func writeUntilKilled(t *testing.T, rollcall *server.Server, senders []*sender, requests int64) {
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
				if err := s.write(t.Context(), w); err != nil {
					if answered.Load() < requests {
						t.Errorf("before the kill: %v", err)
					}
					return
				}
				if answered.Add(1) == requests {
					rollcall.Kill()
				}
			}
		})
	}
	running.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

// sender writes its own series and remembers what got a 2xx. Its clock runs
// fast, so that hours end during the test.
type sender struct {
	name     string
	rng      *rand.Rand
	now      int64
	requests int
	// acknowledged may list a series many times, once for each request.
	acknowledged series.Set
}

// write sends a sample for each of a window of series. The window slides, so
// that the log holds new series as well as new samples.
func (s *sender) write(ctx context.Context, w *load.Writer) error {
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
