package lease_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-tsdb/rollcall/internal/cluster/lease"
)

const (
	term   = 10 * time.Second
	shards = 7
)

// A world is the key-value store, with every table that it has had, and who believes to own what.
type world struct {
	t  *testing.T
	mu sync.Mutex
	*rand.Rand
	tables []lease.Table
	// One call in so many goes wrong; 0 is none.
	flaky  int
	nodes  []*node
	opened int
}

type node struct {
	*world
	isCutOff bool
	isUnfit  atomic.Bool
	holds    map[int]func() bool
	leave    func()
}

var errNetwork = errors.New("no answer")

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, Rand: rand.New(rand.NewPCG(seed, 0)), tables: []lease.Table{{Owners: make([]string, shards)}}}
	t.Cleanup(func() {
		for len(w.nodes) > 0 {
			w.nodes[0].leave()
		}
	})
	return w
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) mishap() bool { return w.flaky > 0 && w.IntN(w.flaky) == 0 }

// travel takes the time of a message.
func (n *node) travel(ctx context.Context) error {
	var delay time.Duration
	var isLost bool
	n.locked(func() {
		if delay, isLost = time.Duration(1+n.IntN(20))*time.Millisecond, n.isCutOff || n.mishap(); n.mishap() {
			delay *= 100
		}
	})
	if time.Sleep(delay); isLost {
		return errNetwork
	}
	return ctx.Err()
}

func (n *node) Read(ctx context.Context) (t lease.Table, revision uint64, _ error) {
	n.locked(func() {
		if revision = uint64(len(n.tables) - 1); n.mishap() {
			revision -= min(revision, n.Uint64N(5))
		}
		t = n.tables[revision]
	})
	return t, revision, n.travel(ctx)
}

func (n *node) Swap(ctx context.Context, t lease.Table, revision uint64) (_ uint64, err error) {
	if err := n.travel(ctx); err != nil {
		return 0, err
	}
	n.locked(func() {
		if err = lease.ErrStale; revision == uint64(len(n.tables)-1) {
			n.tables, err = append(n.tables, t), nil
		}
	})
	return revision + 1, errors.Join(err, n.travel(ctx))
}

func (n *node) own(ctx context.Context, shard int, holds func() bool) {
	if n.isUnfit.Load() {
		return
	}
	n.locked(func() { n.holds[shard], n.opened = holds, n.opened+1 })
	<-ctx.Done()
	time.Sleep(time.Second)
	n.locked(func() { delete(n.holds, shard) })
}

func (w *world) join() *node {
	n := &node{world: w, holds: map[int]func() bool{}}
	ctx, cancel := context.WithCancel(context.Background())
	w.locked(func() { w.nodes = append(w.nodes, n) })
	var running sync.WaitGroup
	running.Go(func() {
		if keeper, err := lease.Join(ctx, lease.Options{
			Register: n, Settings: func() string { return "" }, IsUnfit: n.isUnfit.Load, Term: term, Own: n.own,
			Changed: func(lease.Table, string) {}, Logger: slog.New(slog.DiscardHandler),
		}); err == nil {
			keeper.Run(ctx)
		}
	})
	n.leave = func() {
		cancel()
		running.Wait()
		w.locked(func() { w.nodes = slices.DeleteFunc(w.nodes, func(other *node) bool { return other == n }) })
	}
	return n
}

// watch lets time pass, during which no shard may have two holders. It returns how many each node holds in the end.
func (w *world) watch(d time.Duration) (counts []int) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		time.Sleep(25 * time.Millisecond)
		w.locked(func() {
			isHeld := map[int]bool{}
			counts = make([]int, len(w.nodes))
			for i, n := range w.nodes {
				for shard, holds := range n.holds {
					if holds() && isHeld[shard] {
						w.t.Fatalf("two nodes hold shard %d", shard)
					} else if holds() {
						isHeld[shard], counts[i] = true, counts[i]+1
					}
				}
			}
		})
	}
	slices.Sort(counts)
	return counts
}

func (w *world) expect(within time.Duration, counts ...int) {
	w.t.Helper()
	if got := w.watch(within); !slices.Equal(got, counts) {
		w.t.Fatalf("after %v the nodes hold %v shards, want %v", within, got, counts)
	}
}

func TestShardsFollowTheNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1)
		first := w.join()
		w.expect(time.Second, 7)
		second := w.join()
		w.expect(3*time.Second, 3, 4)
		w.join()
		w.expect(3*time.Second, 2, 2, 3)
		w.expect(time.Minute, 2, 2, 3)
		w.locked(func() {
			if w.opened != 7+3+2 {
				t.Errorf("shards were opened %d times, so more moved than had to", w.opened)
			}
			first.isCutOff = true
		})
		w.expect(term+time.Second, 0, 3, 4)
		w.locked(func() { first.isCutOff = false })
		w.expect(4*time.Second, 2, 2, 3)
		second.leave()
		w.expect(time.Second, 3, 4)
	})
}

func TestAnOutageOfTheStoreMovesNoShard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1)
		a, b := w.join(), w.join()
		w.expect(4*time.Second, 3, 4)
		w.locked(func() { a.isCutOff, b.isCutOff, w.opened = true, true, 0 })
		w.expect(time.Minute, 0, 0)
		w.locked(func() { a.isCutOff = false })
		w.watch(term / 2)
		w.locked(func() { b.isCutOff = false })
		if w.expect(time.Second, 3, 4); w.opened > 0 {
			t.Errorf("%d shards were opened again", w.opened)
		}
	})
}

func TestAnUnfitNodeKeepsWhatItHasAndTakesNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1)
		first := w.join()
		w.expect(time.Second, 7)
		second := w.join()
		w.expect(3*time.Second, 3, 4)
		second.isUnfit.Store(true)
		first.leave()
		w.expect(term, 3)
		w.join()
		w.expect(time.Second, 3, 4)
		w.join()
		w.expect(3*time.Second, 2, 2, 3)
		w.nodes[1].leave()
		w.nodes[1].leave()
		second.isUnfit.Store(false)
		w.expect(time.Second, 7)
	})
}

func TestNoShardEverHasTwoHolders(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, r := newWorld(t, seed), rand.New(rand.NewPCG(seed, 1))
				w.flaky = 4 + r.IntN(20)
				nodes := []*node{w.join(), w.join(), w.join()}
				var leaving sync.WaitGroup
				for range 30 {
					if i := r.IntN(len(nodes)); r.IntN(4) == 0 {
						leaving.Go(nodes[i].leave)
						nodes[i] = w.join()
					} else {
						w.locked(func() { nodes[i].isCutOff = !nodes[i].isCutOff })
					}
					w.watch(time.Duration(r.Int64N(int64(2 * term))))
				}
				leaving.Wait()
				w.locked(func() {
					for _, n := range nodes {
						n.isCutOff, w.flaky = false, 0
					}
				})
				w.expect(2*term, 2, 2, 3)
			})
		})
	}
}
