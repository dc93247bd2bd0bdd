package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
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

const (
	trafficRules = `rollups:
  - {match: orders, kind: event, id: id, unique: [buyer], exact: true}
  - {match: requests_total, kind: counter, unique: [user], exact: true}
`
	// Each request adds this many to its flow's totals, in enough series to reach every shard or nearly.
	perRequest = 40
	// A client gives up on a node after this, and tries the next while the first may still be at work.
	attemptTimeout = 4 * time.Second
)

// A flow is one sender's requests. The nth is always the same, so it can be sent again.
type flow struct {
	name string
	// totals are queries that count what has been stored.
	totals []string
	send   func(ctx context.Context, base string, n int) error

	begun, acknowledged atomic.Int64
	served              history
}

// A history is when a client was served.
type history struct {
	mu    sync.Mutex
	spans [][2]time.Time
}

func (h *history) add(began time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.spans = append(h.spans, [2]time.Time{began, time.Now()})
}

// since returns the longest wait between answers from then on, and whether a request made since then has had one.
func (h *history) since(from time.Time) (longest time.Duration, served bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := from
	for _, span := range h.spans {
		if span[1].After(from) {
			longest, last, served = max(longest, span[1].Sub(last)), span[1], span[0].After(from)
		}
	}
	return max(longest, time.Since(last)), served
}

// traffic is senders that retry until they get a 2xx, and a reader for each node that checks every answer.
type traffic struct {
	t     *testing.T
	start time.Time
	flows []*flow
	// hurried makes the senders go without a pause, so that a fault meets requests half done.
	hurried atomic.Bool
	ending  atomic.Bool
	running sync.WaitGroup

	answered, refused atomic.Int64

	mu      sync.Mutex
	nodes   []*server.Node
	readers map[*server.Node]*history
}

func startTraffic(t *testing.T, nodes []*server.Node) *traffic {
	tr := &traffic{t: t, start: time.Now().AddDate(0, 0, -30), readers: map[*server.Node]*history{}}
	tr.flows = []*flow{
		{name: "samples", totals: []string{`sum(count_over_time(survivor[60d]))`}, send: remoteWriter(tr.samples)},
		{name: "counters", totals: []string{`sum(increase(requests_total[60d]))`}, send: remoteWriter(tr.counters)},
		{name: "events with IDs", totals: []string{`sum(count_over_time(orders[60d]))`, `unique_count(orders[60d], "buyer")`}, send: tr.sendOrders},
		{name: "events with a key", totals: []string{`sum(count_over_time(clicks[60d]))`}, send: tr.sendClicks},
	}
	for _, n := range nodes {
		tr.use(n)
	}
	for i, f := range tr.flows {
		tr.running.Go(func() { tr.write(f, rand.New(rand.NewPCG(*seed, uint64(i)))) })
	}
	t.Cleanup(tr.running.Wait)
	return tr
}

// timeOf runs fast, so that the requests cover many hours.
func (tr *traffic) timeOf(n int) int64 {
	return tr.start.Add(time.Duration(n) * time.Minute).UnixMilli()
}

// samples are of a sliding window of series, so that the log holds new series as well as new samples.
func (tr *traffic) samples(n int) (batch series.Set) {
	rng := rand.New(rand.NewPCG(*seed, uint64(n)))
	for i := range perRequest {
		labels := series.Labels{series.NameLabel: "survivor", "n": strconv.Itoa(n + i)}
		batch = append(batch, series.Series{Labels: labels, Times: []int64{tr.timeOf(n)}, Values: []float64{rng.NormFloat64()}})
	}
	return batch
}

// counters rise by one between requests, which counts only if the last value is remembered.
func (tr *traffic) counters(n int) (batch series.Set) {
	for i := range perRequest {
		s := series.Series{Labels: series.Labels{series.NameLabel: "requests_total", "path": fmt.Sprint(i, keptMark), "user": fmt.Sprint(i, foldedMark)}}
		if n == 0 {
			s.Append(tr.timeOf(-1), 0)
		}
		s.Append(tr.timeOf(n), float64(n+1))
		batch = append(batch, s)
	}
	return batch
}

func remoteWriter(request func(n int) series.Set) func(context.Context, string, int) error {
	return func(ctx context.Context, base string, n int) error { return load.Replay(ctx, base, request(n)) }
}

func (tr *traffic) sendOrders(ctx context.Context, base string, n int) error {
	var body []byte
	for i := range perRequest {
		body = fmt.Appendf(body, `{"timestamp": %d, "shop": "%d%s", "id": "o%d-%[2]d%[5]s", "buyer": "%[4]d-%[2]d%[5]s"}`+"\n", tr.timeOf(n), i, keptMark, n, foldedMark)
	}
	return postEvents(ctx, base+"/api/v1/events?metric=orders", body)
}

func (tr *traffic) sendClicks(ctx context.Context, base string, n int) error {
	var body []byte
	for i := range perRequest {
		body = fmt.Appendf(body, `{"timestamp": %d, "button": %d}`+"\n", tr.timeOf(n), i)
	}
	return postEvents(ctx, base+"/api/v1/events?metric=clicks", body, "Idempotency-Key", strconv.Itoa(n))
}

var errUnavailable = errors.New("unavailable")

func postEvents(ctx context.Context, target string, body []byte, headers ...string) error {
	got, err := exchange(ctx, target, body, headers...)
	switch {
	case got.status == http.StatusNoContent:
		return nil
	case err != nil || got.status == http.StatusServiceUnavailable:
		return fmt.Errorf("%w: %w", errUnavailable, cmp.Or(err, errors.New(got.String())))
	}
	return errors.New(got.String())
}

func (tr *traffic) goesOn() bool { return !tr.ending.Load() && tr.t.Context().Err() == nil }

func (tr *traffic) write(f *flow, rng *rand.Rand) {
	for n := 0; tr.goesOn(); n++ {
		f.begun.Add(1)
		if !tr.deliver(f, n, rng) {
			return
		}
		f.acknowledged.Add(1)
		// The owner that took this one may be gone by now.
		if rng.IntN(3) == 0 {
			tr.deliver(f, rng.IntN(n+1), rng)
		}
		if !tr.hurried.Load() {
			time.Sleep(150 * time.Millisecond)
		}
	}
}

// deliver tries the nodes in turn, whether they are up or not.
func (tr *traffic) deliver(f *flow, n int, rng *rand.Rand) bool {
	for turn := rng.IntN(12); tr.t.Context().Err() == nil; turn++ {
		tr.mu.Lock()
		node := tr.nodes[turn%len(tr.nodes)]
		tr.mu.Unlock()
		began := time.Now()
		ctx, cancel := context.WithTimeout(tr.t.Context(), attemptTimeout)
		err := f.send(ctx, node.URL(), n)
		cancel()
		if noAnswer := new(url.Error); err == nil {
			f.served.add(began)
			return true
		} else if !errors.Is(err, errUnavailable) && !errors.As(err, &noAnswer) {
			tr.t.Errorf("%s, request %d: a sender would not try again after %v", f.name, n, err)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return false
}

// use sends to a node too, and reads from it.
func (tr *traffic) use(node *server.Node) {
	served := new(history)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.nodes, tr.readers[node] = append(tr.nodes, node), served
	tr.running.Go(func() {
		for turn := 0; tr.goesOn() && tr.uses(node); turn++ {
			began := time.Now()
			ctx, cancel := context.WithTimeout(tr.t.Context(), attemptTimeout)
			if tr.check(ctx, node, tr.flows[turn%len(tr.flows)]) == nil {
				served.add(began)
			}
			cancel()
			time.Sleep(100 * time.Millisecond)
		}
	})
}

func (tr *traffic) uses(node *server.Node) bool {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return slices.Contains(tr.nodes, node)
}

func (tr *traffic) drop(node *server.Node) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.nodes = slices.DeleteFunc(tr.nodes, func(other *server.Node) bool { return other == node })
}

// check fails the test if a node's answer lacks what was acknowledged before, or has more than was sent. It returns the node's error.
func (tr *traffic) check(ctx context.Context, node *server.Node, f *flow) error {
	for _, expr := range f.totals {
		least := f.acknowledged.Load() * perRequest
		answer, err := node.Ask(ctx, promapi.Instant(expr+" or vector(0)", time.Now()))
		if err != nil {
			tr.refused.Add(1)
			return err
		}
		tr.answered.Add(1)
		if got, most := int64(answer.Series[0].Values[0]), f.begun.Load()*perRequest; got < least || got > most {
			tr.t.Errorf("%s at %s: %s is %d, with %d acknowledged and %d sent", node.Name(), time.Now().Format(time.StampMilli), expr, got, least, most)
		}
	}
	return nil
}

// longestWaits returns those of any sender and of any reader but the excused, and whether all have been served since then.
func (tr *traffic) longestWaits(from time.Time, nodes []*server.Node, excused ...*server.Node) (write, read time.Duration, allServed bool) {
	allServed = true
	for _, f := range tr.flows {
		wait, served := f.served.since(from)
		write, allServed = max(write, wait), allServed && served
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, node := range nodes {
		if !slices.Contains(excused, node) {
			wait, served := tr.readers[node].since(from)
			read, allServed = max(read, wait), allServed && served
		}
	}
	return write, read, allServed
}

// end returns when every request that was begun has had its 2xx.
func (tr *traffic) end() {
	tr.ending.Store(true)
	tr.running.Wait()
}

// requireAll checks, after the end, that a node has exactly what was sent.
func (tr *traffic) requireAll(t *testing.T, node *server.Node) {
	t.Helper()
	for _, f := range tr.flows {
		must(t, tr.check(t.Context(), node, f))
	}
	var sent series.Set
	for n := range int(tr.flows[0].acknowledged.Load()) {
		sent = append(sent, tr.samples(n)...)
	}
	stored := ask(t, node.Server, promapi.Instant("survivor[60d]", time.Now())).Series
	if lost := sent.Missing(stored); lost > 0 || stored.Samples() != sent.Samples() {
		t.Errorf("%s has %d samples, and %d of the %d acknowledged are lost or changed", node.Name(), stored.Samples(), lost, sent.Samples())
	}
}
