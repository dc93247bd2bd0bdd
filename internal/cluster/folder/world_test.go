package folder_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/folder"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/natstest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

const (
	streamName = "shard"
	prefix     = "shards/0/"
	roomy      = 64 << 20
)

var (
	errOutage = errors.New("the service is down")
	begun     = time.Now().Add(-time.Hour).UnixMilli()
)

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t testing.TB, err error, marks ...error) {
	t.Helper()
	for _, mark := range marks {
		if !errors.Is(err, mark) {
			t.Fatalf("got the error %v, want %v", err, mark)
		}
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came true that", what)
		}
	}
}

// A world is what the nodes of a cluster share.
type world struct {
	t      testing.TB
	js     *flakyStream
	stream string
	bucket *bucket.Mem
}

// A flakyStream lets a test stand in for each publish, as bucket.Mem does for each request.
type flakyStream struct {
	jetstream.JetStream
	interceptor atomic.Pointer[func(run func() error) error]
}

func (s *flakyStream) intercept(i func(run func() error) error) { s.interceptor.Store(&i) }

func (s *flakyStream) PublishMsg(ctx context.Context, m *nats.Msg, opts ...jetstream.PublishOpt) (ack *jetstream.PubAck, err error) {
	i := s.interceptor.Load()
	if i == nil || *i == nil {
		return s.JetStream.PublishMsg(ctx, m, opts...)
	}
	data := slices.Clone(m.Data)
	err = (*i)(func() (err error) {
		ack, err = s.JetStream.PublishMsg(context.WithoutCancel(ctx), &nats.Msg{Subject: m.Subject, Data: data}, opts...)
		return err
	})
	return ack, err
}

func connect(t testing.TB, url string, opts ...nats.Option) *nats.Conn {
	conn := must(nats.Connect(url, opts...))(t)
	t.Cleanup(conn.Close)
	return conn
}

func newWorld(t testing.TB) *world { return newWorldAt(t, natstest.Start(t), streamName) }

func newWorldAt(t testing.TB, url, stream string) *world {
	w := &world{t, &flakyStream{JetStream: must(jetstream.New(connect(t, url)))(t)}, stream, bucket.NewMem()}
	for range 2 {
		check(t, folder.CreateStream(t.Context(), w.js, stream, 1))
	}
	return w
}

func (w *world) handle() jetstream.Stream { return must(w.js.Stream(w.t.Context(), w.stream))(w.t) }

func (w *world) messages() uint64 { return w.handle().CachedInfo().State.Msgs }

func (w *world) objects() map[string]int64 {
	return must(w.bucket.List(w.t.Context(), prefix+"files/"))(w.t)
}

// count returns the numbers of requests to the bucket from now on, by method.
func (w *world) count() func(method string) int {
	var mu sync.Mutex
	counts := map[string]int{}
	w.bucket.Intercept(func(method, _ string, run func() error) error {
		mu.Lock()
		counts[method]++
		mu.Unlock()
		return run()
	})
	return func(method string) int {
		mu.Lock()
		defer mu.Unlock()
		return counts[method]
	}
}

func (w *world) breakBucket() {
	w.bucket.Intercept(func(string, string, func() error) error { return errOutage })
}

// A node has the shard open, with a disk that began empty.
type node struct {
	*tsdb.DB
	t        testing.TB
	folder   *folder.Folder
	cacheDir string
	metrics  *prometheus.Registry
}

func (w *world) take() *node {
	w.t.Helper()
	return must(w.tryTake(roomy))(w.t)
}

func (w *world) tryTake(cacheBytes int64) (*node, error) {
	n := &node{t: w.t, cacheDir: w.t.TempDir(), metrics: prometheus.NewRegistry()}
	cache, err := folder.NewCache(n.cacheDir, cacheBytes, n.metrics)
	if err != nil {
		return nil, err
	}
	w.t.Cleanup(cache.Close)
	if n.folder, err = folder.Take(w.t.Context(), folder.Options{JetStream: w.js, Stream: w.stream, Bucket: w.bucket, Prefix: prefix, Cache: cache}); err != nil {
		return nil, err
	}
	if n.DB, err = tsdb.Open(n.folder, tsdb.Options{Manual: true}); err != nil {
		return nil, errors.Join(err, n.folder.Close())
	}
	w.t.Cleanup(n.kill)
	return n, nil
}

func (n *node) kill() {
	check(n.t, n.folder.Close())
	_ = n.Close() // it fails if something was not synced
}

// valueOf is hard to compress.
func valueOf(i int) float64 { return rand.New(rand.NewPCG(uint64(i), 0)).Float64() }

// The samples are numbered, and a series has so many of them.
const samplesPerSeries = 100

// write commits the samples from one number up to another, and marks the first in the ledger.
func (n *node) write(from, to int) error { return writeTo(n.DB, from, to) }

func writeTo(db *tsdb.DB, from, to int) error {
	b := db.NewBatch()
	var ref tsdb.Ref
	for i := from; i < to; i++ {
		if i == from || i%samplesPerSeries == 0 {
			name := fmt.Appendf(nil, "%08d-%v", i/samplesPerSeries, valueOf(i/samplesPerSeries))
			ref = b.Series(tsdb.Alias{}, []tsdb.Label{{Name: []byte("__name__"), Value: []byte("m")}, {Name: []byte("n"), Value: name}})
		}
		if err := b.Add(ref, begun+int64(i), valueOf(i)); err != nil {
			return err
		}
	}
	b.Decide(func(l *ledger.Ledger) error {
		_, err := l.Mark(ledger.NewKey(math.Float64bits(valueOf(from))<<12, uint64(from)), time.Hour, math.MaxInt)
		return err
	})
	return b.Commit()
}

func (n *node) seal() error { return n.Seal(n.t.Context()) }

// read returns the numbers of the stored samples, in order.
func (n *node) read(matchers ...*labels.Matcher) (numbers []int, err error) {
	q, err := n.Querier(0, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	defer q.Close()
	set := q.Select(n.t.Context(), true, nil, append(matchers, labels.MustNewMatcher(labels.MatchEqual, "__name__", "m"))...)
	for set.Next() {
		it := set.At().Iterator(nil)
		for it.Next() != chunkenc.ValNone {
			t, v := it.At()
			if numbers = append(numbers, int(t-begun)); v != valueOf(int(t-begun)) {
				return nil, fmt.Errorf("sample %d has the value %v", t-begun, v)
			}
		}
		if it.Err() != nil {
			return nil, it.Err()
		}
	}
	return numbers, set.Err()
}

// expect checks that the store has just the samples below a number, and knows of no damage.
func (n *node) expect(count int) {
	n.t.Helper()
	got := must(n.read())(n.t)
	if len(got) != count || count > 0 && got[count-1] != count-1 || len(n.SetAside()) > 0 {
		n.t.Fatalf("the store has %d samples and the damage %v, want the first %d", len(got), n.SetAside(), count)
	}
}

func (n *node) metric(name string) float64 {
	for _, family := range must(n.metrics.Gather())(n.t) {
		if m := family.GetMetric()[0]; family.GetName() == "rollcall_cluster_cache_"+name {
			return m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	n.t.Fatal("there is no metric", name)
	return 0
}

func (n *node) bytesOnDisk() (size int64) {
	for _, entry := range must(os.ReadDir(n.cacheDir))(n.t) {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}
