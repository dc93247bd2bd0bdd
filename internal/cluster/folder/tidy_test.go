package folder_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/prometheus/model/metadata"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

func TestASealTakesFewRequestsAndTrimsTheStream(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	for i := range 20 {
		check(t, n.write(i, i+1))
	}
	requests := w.count()
	check(t, n.seal())
	eventually(t, "the stream is trimmed", func() bool { return w.messages() == 1 })
	// With nothing to seal, there is nothing to ask.
	check(t, errors.Join(n.seal(), n.seal(), n.Maintain(t.Context())))
	n.expect(20)
	if uploads, changes, reads := requests("Put"), requests("PutIf"), requests("Read")+requests("Get"); uploads != 3 || changes > 3 || reads > 0 {
		t.Errorf("%d uploads, %d writes of the directory and %d reads", uploads, changes, reads)
	}
	w.take().expect(20)
}

func TestRemovingALogSparesOlderAndNewerOnes(t *testing.T) {
	w := newWorld(t)
	f := w.take().folder
	logs := map[string]vfs.File{}
	for _, name := range []string{"a.log", "b.log", "a.log", "c.log", "d.log", "b.log", "d.log"} {
		if logs[name] == nil {
			logs[name] = must(f.Create(name))(t)
		}
		must(logs[name].Write([]byte(name[:1])))(t)
		check(t, logs[name].Sync())
	}
	check(t, errors.Join(f.Remove("a.log"), f.Remove("c.log")))
	eventually(t, "the stream is trimmed", func() bool { return w.messages() == 6 })
	f = w.take().folder
	for name, want := range map[string]string{"a.log": "", "b.log": "bb", "d.log": "dd"} {
		if got, err := vfs.ReadFile(f, name); string(got) != want {
			t.Errorf("%s has %q (%v), want %q", name, got, err, want)
		}
	}
}

func TestAnObjectIsDeletedOnceItsLastReaderIsDone(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	check(t, errors.Join(n.write(0, 10), n.seal(), n.write(10, 20), n.seal()))
	snapshot := must(n.Snapshot())(t)
	// This one is younger than the snapshot, so it goes at once.
	check(t, errors.Join(n.write(20, 30), n.Compact(t.Context(), false)))
	blocks := func() (count int) {
		for key := range w.objects() {
			if strings.HasSuffix(key, ".raw") {
				count++
			}
		}
		return count
	}
	eventually(t, "three blocks are left", func() bool { return blocks() == 3 })
	check(t, snapshot.Close())
	eventually(t, "one block is left", func() bool { return blocks() == 1 })
	w.take().expect(30)
}

func TestOnlyTheLeftoversOfEarlierOwnersAreSwept(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	check(t, errors.Join(n.write(0, 10), n.seal(), vfs.WriteFile(n.folder, "00000099.raw", []byte("of a seal that was cut short"))))
	n.kill()
	for _, key := range []string{"3-later-1-00000100.raw", "notes.txt"} {
		check(t, w.bucket.Put(t.Context(), prefix+"files/"+key, strings.NewReader("x"), 1))
	}
	n = w.take()
	eventually(t, "the leftover is deleted", func() bool { return len(w.objects()) <= 5 })
	n.expect(10)
	if left := w.objects(); left["3-later-1-00000100.raw"] == 0 || left["notes.txt"] == 0 {
		t.Fatal("the bucket has only", left)
	}
}

func TestWritesGoOnWhileTheBucketIsDown(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	check(t, errors.Join(n.write(0, 10), n.seal()))
	w.breakBucket()
	for i := 1; i < 4; i++ {
		check(t, n.write(10*i, 10*i+10))
		expectError(t, n.seal(), tsdb.ErrUnavailable)
		n.expect(10*i + 10)
	}
	w.bucket.Intercept(nil)
	check(t, errors.Join(n.folder.Err(), n.seal()))
	eventually(t, "the stream is trimmed", func() bool { return w.messages() == 1 })
	w.take().expect(40)
}

func TestNewMetadataDoesNotWaitForABucketThatIsDown(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	describe := func() error {
		b := n.NewBatch()
		b.SetMetadata("m", metadata.Metadata{Help: "New."})
		return b.Commit()
	}
	var writes atomic.Int32
	mended, mend := context.WithCancel(t.Context())
	defer mend()
	w.bucket.Intercept(func(method, _ string, run func() error) error {
		if method == "PutIf" && writes.Add(1) == 1 {
			return errOutage
		} else if method == "PutIf" {
			<-mended.Done()
		}
		return run()
	})
	for range 2 {
		expectError(t, describe(), tsdb.ErrUnavailable)
	}
	mend()
	eventually(t, "metadata is taken", func() bool { return describe() == nil })
	if got := w.take().Metadata(); len(got["m"]) != 1 {
		t.Fatal("the next owner has the metadata", got)
	}
}
