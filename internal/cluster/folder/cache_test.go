package folder_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const (
	small = 256 << 10
	// So many samples are several times small, and their index is too large to be kept in memory.
	history = 200_000
)

func withHistory(t *testing.T) *world {
	w := newWorld(t)
	n := w.take()
	check(t, errors.Join(n.write(0, history), n.seal()))
	n.kill()
	return w
}

func TestHistoryIsFetchedOnlyAsNeededAndMayExceedTheCache(t *testing.T) {
	w := withHistory(t)
	n := must(w.tryTake(small))(t)
	if fetched := n.metric("fetched_bytes_total"); fetched > 100 {
		t.Errorf("taking the shard fetched %v bytes", fetched)
	}
	got := must(n.read(labels.MustNewMatcher(labels.MatchRegexp, "n", "00000007-.*")))(t)
	if fetched := n.metric("fetched_bytes_total"); len(got) != samplesPerSeries || fetched > small {
		t.Errorf("reading %d samples fetched %v bytes", len(got), fetched)
	}
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			if got, err := n.read(); len(got) != history {
				t.Errorf("read %d samples: %v", len(got), err)
			}
		})
	}
	readers.Wait()
	if fetched, held := n.metric("fetched_bytes_total"), n.metric("held_bytes"); fetched < 4*small || held == 0 || n.bytesOnDisk() > small {
		t.Errorf("after fetching %v bytes the cache has %d, and holds %v fast", fetched, n.bytesOnDisk(), held)
	}
	// A merge reads and writes more than the cache takes.
	check(t, errors.Join(n.write(history, history+1), n.Compact(t.Context(), false)))
	n.expect(history + 1)
	eventually(t, "the cache is within its bound", func() bool {
		return n.bytesOnDisk() <= small && n.metric("bytes") == float64(n.bytesOnDisk())
	})
	n.kill()
	if held := n.metric("held_bytes"); held != 0 {
		t.Errorf("%v bytes are still held", held)
	}
}

func TestAFailureOfTheBucketIsNotDamage(t *testing.T) {
	w := withHistory(t)
	for _, failure := range []error{errOutage, fs.ErrNotExist} {
		n := must(w.tryTake(small))(t)
		// First the index cannot be read, and then the pages.
		for range 2 {
			w.bucket.Intercept(func(method, _ string, run func() error) error {
				if method == "Read" {
					return failure
				}
				return run()
			})
			_, err := n.read()
			expectError(t, err, tsdb.ErrUnavailable)
			expectError(t, n.Compact(t.Context(), false), tsdb.ErrUnavailable)
			w.bucket.Intercept(nil)
			n.expect(history)
		}
		w.bucket.Intercept(func(method, _ string, run func() error) error {
			if method == "Read" {
				return failure
			}
			return run()
		})
		_, err := w.tryTake(small)
		expectError(t, err, tsdb.ErrUnavailable)
		w.bucket.Intercept(nil)
	}
}

func TestWhatTheDiskDamagesIsFetchedAgain(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"changed": func(path string) error {
			data, err := os.ReadFile(path)
			for i := range data {
				data[i] ^= byte(i % 2)
			}
			return errors.Join(err, os.WriteFile(path, data, 0o600))
		},
		"cut short": func(path string) error { return os.Truncate(path, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newWorld(t).take()
			check(t, errors.Join(n.write(0, 20_000), n.seal()))
			for range 2 {
				for _, path := range must(filepath.Glob(n.cacheDir + "/*"))(t) {
					check(t, damage(path))
				}
				before := n.metric("damaged_chunks_total")
				if n.expect(20_000); n.metric("damaged_chunks_total") == before {
					t.Error("no damage was counted")
				}
			}
		})
	}
}

func TestReadsGoOnWithoutADisk(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	check(t, errors.Join(n.write(0, 1000), n.seal()))
	n = w.take()
	check(t, os.RemoveAll(n.cacheDir))
	if n.expect(1000); n.metric("unstored_chunks_total") == 0 {
		t.Error("no failure was counted")
	}
}

func TestWhatTheDiskDamagesIsNotUploaded(t *testing.T) {
	w := newWorld(t)
	n := w.take()
	file := must(n.folder.Create("00000099.raw"))(t)
	defer file.Close()
	must(file.Write(make([]byte, 1<<20)))(t)
	check(t, os.Truncate(must(filepath.Glob(n.cacheDir + "/*"))(t)[0], 1))
	expectError(t, file.Sync(), tsdb.ErrUnavailable)
	if left := w.objects(); len(left) > 0 {
		t.Error("the bucket has", left)
	}
}

func TestDamageInTheBucketIsDamage(t *testing.T) {
	w := withHistory(t)
	for key, size := range w.objects() {
		if filepath.Ext(key) == ".raw" {
			data, _, err := w.bucket.Get(t.Context(), prefix+"files/"+key)
			check(t, err)
			data[size/2] ^= 1
			check(t, w.bucket.Put(t.Context(), prefix+"files/"+key, bytes.NewReader(data), size))
		}
	}
	n := w.take()
	_, err := n.read()
	expectError(t, err, tsdb.ErrCorrupt)
	check(t, n.Maintain(t.Context()))
	n = w.take()
	if got := must(n.read())(t); len(got) == history || len(got) < history*9/10 || len(n.SetAside()) != 1 {
		t.Errorf("%d samples were saved, with the notes %v", len(got), n.SetAside())
	}
}

func TestAnyPartOfAFileReadsAsItWasWritten(t *testing.T) {
	f := must(newWorld(t).tryTake(small))(t).folder
	for seed := range uint64(20) {
		source := rand.NewChaCha8([32]byte{byte(seed)})
		random, name := rand.New(source), fmt.Sprintf("%08d.roll", 100+seed)
		data := make([]byte, random.IntN(3)<<(10+seed%10)+random.IntN(2)*random.IntN(5000))
		must(source.Read(data))(t)
		check(t, vfs.WriteFile(f, name, data))
		remote, _ := must(f.Map(name))(t).(vfs.Remote)
		check(t, f.Remove(name))
		for range 30 {
			from := random.IntN(len(data) + 1)
			want := data[from:][:random.IntN(len(data)-from+1)>>random.IntN(8)]
			got := make([]byte, len(want))
			must(remote.ReadAt(got, int64(from)))(t)
			if kept := must(remote.Keep(int64(from), int64(len(want))))(t); !bytes.Equal(got, want) || !bytes.Equal(kept, want) {
				t.Fatalf("seed %d: %d bytes at offset %d of %d differ", seed, len(want), from, len(data))
			}
		}
		check(t, remote.Close())
	}
}
