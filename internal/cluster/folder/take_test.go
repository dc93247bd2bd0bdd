package folder_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/folder"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/natstest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

var seeds = flag.Uint64("seeds", 6, "how many runs with failing requests to make")

func TestAnEmptyDiskGetsAllThatWasAcknowledged(t *testing.T) {
	// The limit is below the size of a commit.
	w := newWorldAt(t, natstest.StartWith(t, func(o *server.Options) { o.MaxPayload = 4 << 10 }).ClientURL(), streamName)
	n := w.take()
	key := n.SketchKey().ID()
	for i, then := range []func() error{nil, func() error { return n.seal() }, nil, nil, func() error { return n.Compact(t.Context(), false) }, nil} {
		check(t, n.write(i*2000, (i+1)*2000))
		if then != nil {
			check(t, then())
		}
		n.kill()
		n = w.take()
		n.expect((i + 1) * 2000)
		if marks, _ := n.Remembered(); marks != i+1 || n.SketchKey().ID() != key {
			t.Fatalf("after %d commits the ledger has %d, and the key %s has become %s", i+1, marks, key, n.SketchKey().ID())
		}
	}
}

func TestAnImportOutlivesItsNode(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	for _, from := range []int{0, 500} {
		imp := must(n.BeginImport(tsdb.ImportOptions{}))(t)
		check(t, writeTo(imp.Stage(), from, from+500))
		must(imp.EndFile(t.Context(), fmt.Sprint(from)))(t)
		if from == 0 {
			must(imp.Commit(t.Context()))(t)
		}
		check(t, imp.Close())
	}
	w.take().expect(500)
}

func TestAFormerOwnerChangesNothing(t *testing.T) {
	for name, act := range map[string]func(*node) error{
		"log":      func(n *node) error { return n.write(10, 20) },
		"manifest": func(n *node) error { return vfs.WriteFile(n.folder, "manifest", []byte("overwritten")) },
	} {
		for _, trimmed := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " trimmed ", trimmed), func(t *testing.T) {
				w := newWorld(t)
				former := w.take()
				check(t, former.write(0, 10))
				check(t, former.seal())
				next := w.take()
				check(t, next.write(10, 11))
				if trimmed {
					check(t, next.seal())
					eventually(t, "the stream is trimmed", func() bool { return w.messages() == 1 })
				}
				expectError(t, act(former), tsdb.ErrUnavailable)
				<-former.folder.Broken()
				expectError(t, former.folder.Err(), folder.ErrFenced, tsdb.ErrUnavailable)
				expectError(t, former.write(20, 30), tsdb.ErrUnavailable)
				check(t, next.write(11, 12))
				w.take().expect(12)
			})
		}
	}
}

func TestABusyOwnerIsReplacedWithoutLoss(t *testing.T) {
	w := newWorld(t)
	former := w.take()
	var last atomic.Int64
	var mu sync.Mutex
	var acknowledged []int
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() {
			for i := int(last.Add(1)); former.write(i, i+1) == nil; i = int(last.Add(1)) {
				mu.Lock()
				acknowledged = append(acknowledged, i)
				mu.Unlock()
			}
		})
	}
	eventually(t, "writes are flowing", func() bool { return last.Load() > 100 })
	next := w.take()
	writers.Wait()
	next.expectAmong(acknowledged)
}

func (n *node) expectAmong(acknowledged []int) {
	n.t.Helper()
	got := must(n.read())(n.t)
	for _, i := range acknowledged {
		if _, found := slices.BinarySearch(got, i); !found {
			n.t.Fatalf("sample %d was acknowledged, and is lost", i)
		}
	}
	if damage := n.SetAside(); len(damage) > 0 {
		n.t.Fatal("the store has found damage:", damage)
	}
}

func TestOfRacingTakersAtMostOneCanWrite(t *testing.T) {
	w := newWorld(t)
	var acknowledged []int
	for round := range 10 {
		nodes, wrote := make([]*node, 3), make([]bool, 3)
		var takers sync.WaitGroup
		for i := range nodes {
			takers.Go(func() {
				var err error
				if nodes[i], err = w.tryTake(roomy); err == nil {
					wrote[i] = nodes[i].write(10*round+i, 10*round+i+1) == nil
				} else if !errors.Is(err, folder.ErrFenced) {
					t.Error(err)
				}
			})
		}
		takers.Wait()
		for i := range wrote {
			if wrote[i] {
				acknowledged = append(acknowledged, 10*round+i)
			}
		}
		nodes = slices.DeleteFunc(nodes, func(n *node) bool { return n == nil || n.write(10*round+9, 10*round+10) != nil })
		if len(nodes) > 1 {
			t.Fatalf("%d owners can write", len(nodes))
		}
		for _, n := range nodes {
			n.expectAmong(acknowledged)
		}
	}
	if len(acknowledged) == 0 {
		t.Fatal("nobody ever won")
	}
	w.take().expectAmong(acknowledged)
}

// A gremlin fails requests in every way that a network can.
type gremlin struct {
	mu      sync.Mutex
	random  *rand.Rand
	oneIn   int
	delayed []func() error
}

func (g *gremlin) meddle(canDelay bool, run func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.delayed) > 0 && g.random.IntN(3) == 0 {
		_ = g.delayed[0]() // nobody waits for the answer
		g.delayed = g.delayed[1:]
	}
	switch g.random.IntN(4 * g.oneIn) {
	case 0:
	case 1:
		_ = run() // the answer is lost
	case 2:
		_ = run() // and the client asks again
		return run()
	case 3:
		if canDelay {
			g.delayed = append(g.delayed, run)
		}
	default:
		return run()
	}
	return errOutage
}

func TestNoFailedRequestLosesAnAcknowledgedWrite(t *testing.T) {
	url := natstest.Start(t)
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w, random := newWorldAt(t, url, fmt.Sprint(streamName, seed)), rand.New(rand.NewPCG(seed, 0))
			n := w.take()
			inBucket, inStream := &gremlin{random: rand.New(rand.NewPCG(seed, 1)), oneIn: 10}, &gremlin{random: rand.New(rand.NewPCG(seed, 2)), oneIn: 6}
			w.bucket.Intercept(func(method, _ string, run func() error) error {
				return inBucket.meddle(strings.HasPrefix(method, "Put") || method == "Remove", run)
			})
			w.js.intercept(func(run func() error) error { return inStream.meddle(true, run) })
			var acknowledged []int
			for i := range 80 {
				var err error
				switch action := random.IntN(10); {
				case action == 0 || n.folder.Err() != nil:
					var next *node
					if next, err = w.tryTake(roomy); err == nil {
						n = next
					}
				case action == 1:
					err = n.Compact(t.Context(), false)
				case action < 5:
					err = n.seal()
				default:
					if err = n.write(i, i+1); err == nil {
						acknowledged = append(acknowledged, i)
					}
				}
				if err != nil {
					expectError(t, err, tsdb.ErrUnavailable)
				}
			}
			w.bucket.Intercept(nil)
			w.js.intercept(nil)
			w.take().expectAmong(acknowledged)
			if len(acknowledged) == 0 {
				t.Error("nothing was acknowledged")
			}
		})
	}
}

func TestALostMessageOrAcknowledgementIsRiddenOut(t *testing.T) {
	w := newWorld(t)
	inStream := &gremlin{random: rand.New(rand.NewPCG(1, 1)), oneIn: 2}
	w.js.intercept(func(run func() error) error { return inStream.meddle(true, run) })
	n := w.take()
	for i := range 20 {
		check(t, n.write(i, i+1))
	}
	w.take().expect(20)
}

// delayDirectory fails the next write of the directory, and returns a way to have it arrive after all.
func (w *world) delayDirectory() <-chan func() error {
	late := make(chan func() error, 1)
	var taken atomic.Bool
	w.bucket.Intercept(func(method, _ string, run func() error) error {
		if method == "PutIf" && !taken.Swap(true) {
			late <- run
			return errOutage
		}
		return run()
	})
	return late
}

func TestAManifestThatArrivesLateNamesNothingThatIsGone(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	check(t, n.write(0, 10))
	late := w.delayDirectory()
	expectError(t, n.seal(), tsdb.ErrUnavailable)
	eventually(t, "the blocks of the failed seal are deleted", func() bool { return len(w.objects()) == 1 })
	expectError(t, (<-late)(), bucket.ErrChanged)
	w.take().expect(10)
}

func TestWritingTheOldManifestAgainOverrulesOneThatFailed(t *testing.T) {
	w := newWorld(t)
	f := w.take().folder
	old, late := must(vfs.ReadFile(f, "manifest"))(t), w.delayDirectory()
	expectError(t, vfs.WriteFile(f, "manifest", []byte("new")), tsdb.ErrUnavailable)
	check(t, vfs.WriteFile(f, "manifest", old))
	expectError(t, (<-late)(), bucket.ErrChanged)
}

func TestLossInTheStreamOrTheBucketIsAnError(t *testing.T) {
	for name, lose := range map[string]func(*world) error{
		"the first messages": func(w *world) error { return w.handle().Purge(w.t.Context(), jetstream.WithPurgeKeep(1)) },
		"all messages":       func(w *world) error { return w.handle().Purge(w.t.Context()) },
		"the stream": func(w *world) error {
			return errors.Join(w.js.DeleteStream(w.t.Context(), w.stream), folder.CreateStream(w.t.Context(), w.js, w.stream, 1))
		},
		"the directory": func(w *world) error { return w.bucket.Remove(w.t.Context(), prefix+"directory") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			n := w.take()
			check(t, errors.Join(n.write(0, 10), n.write(10, 20)))
			n.kill()
			check(t, lose(w))
			// Trying does not wear the error away.
			for range 5 {
				_, err := w.tryTake(roomy)
				expectError(t, err, folder.ErrLost)
			}
		})
	}
}

func TestAnotherStreamGivesUpOnlyWhatWasNotSealed(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	check(t, errors.Join(n.write(0, 10), n.seal(), n.write(10, 20)))
	n.kill()
	w.stream = "another"
	check(t, folder.CreateStream(t.Context(), w.js, w.stream, 1))
	n = w.take()
	n.expect(10)
	check(t, n.write(10, 15))
	w.take().expect(15)
}

func TestADamagedDirectoryIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.take().kill()
	data, version, err := w.bucket.Get(t.Context(), prefix+"directory")
	check(t, err)
	data[len(data)/2] ^= 1
	version = must(w.bucket.PutIf(t.Context(), prefix+"directory", data, version))(t)
	if _, err := w.tryTake(roomy); err == nil || !strings.Contains(err.Error(), "directory: it is damaged") {
		t.Fatal("got the error", err)
	}
	must(w.bucket.PutIf(t.Context(), prefix+"directory", data, version))(t)
}

func TestCloseEndsACommitThatWaits(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	w.js.intercept(func(func() error) error { return errors.Join(errOutage, n.folder.Close()) })
	expectError(t, n.write(0, 1), tsdb.ErrUnavailable)
}
