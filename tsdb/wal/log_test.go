package wal

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const logName = "log"

var errDisk = errors.New("disk failed")

func check(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

func create(tb testing.TB, fs vfs.FS) *Log {
	tb.Helper()
	l, err := Create(fs, logName)
	check(tb, err)
	return l
}

func replay(t *testing.T, fs vfs.FS) (records []string, tail Flaws) {
	t.Helper()
	tail, err := Replay(fs, logName, func(record []byte) error {
		records = append(records, string(record))
		return nil
	})
	check(t, err)
	return records, tail
}

func failEvery(failing string) func(op, name string) error {
	return func(op, _ string) error {
		if op == failing {
			return errDisk
		}
		return nil
	}
}

func TestSyncedRecordsSurvivePowerLossAndFaults(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		fs := vfs.NewMem()
		l := create(t, fs)
		fs.SetFault(func(string, string) error {
			if random.IntN(40) == 0 {
				return errDisk
			}
			return nil
		})
		var appended []string
		synced := 0
		for i := range random.IntN(40) {
			record := strings.Repeat(string(rune('A'+i)), 1+random.IntN(50))
			if l.Append([]byte(record)) == nil {
				appended = append(appended, record)
			}
			if random.IntN(4) == 0 && l.Sync() == nil {
				synced = len(appended)
			}
		}
		got, tail := replay(t, fs.Crash(seed))
		if len(got) < synced || len(got) > len(appended) || !slices.Equal(got, appended[:len(got)]) || len(tail.Damaged) > 0 {
			t.Fatalf("seed %d: synced %d of %q, replayed %q with tail %+v", seed, synced, appended, got, tail)
		}
	}
}

func TestEachConcurrentSyncCoversItsOwnRecord(t *testing.T) {
	fs := vfs.NewMem()
	l := create(t, fs)
	fs.SetFault(func(string, string) error { runtime.Gosched(); return nil })
	const writers, each = 8, 40
	var crashes [writers * each]*vfs.Mem
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			for seed := writer * each; seed < (writer+1)*each; seed++ {
				if err := errors.Join(l.Append(fmt.Append(nil, seed)), l.Sync()); err != nil {
					t.Error(err)
				}
				crashes[seed] = fs.Crash(uint64(seed))
			}
		})
	}
	group.Wait()
	for seed, crashed := range crashes {
		if got, _ := replay(t, crashed); !slices.Contains(got, fmt.Sprint(seed)) {
			t.Fatalf("seed %d: its record is lost", seed)
		}
	}
}

func TestOneFsyncServesAllWhoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := vfs.NewMem()
		l := create(t, fs)
		var fsyncs, returned atomic.Int32
		finishFsync := make(chan struct{})
		fs.SetFault(func(op, _ string) error {
			if op == "sync" {
				fsyncs.Add(1)
				<-finishFsync
			}
			return nil
		})
		for range 10 {
			check(t, l.Append([]byte("record")))
			go func() {
				if l.Sync() == nil {
					returned.Add(1)
				}
			}()
			synctest.Wait()
		}
		// The first fsync began before the other nine records were written.
		for _, want := range []int32{1, 10} {
			finishFsync <- struct{}{}
			synctest.Wait()
			if got := returned.Load(); got != want {
				t.Errorf("%d calls have returned, want %d", got, want)
			}
		}
		check(t, l.Sync())
		check(t, l.Close())
		if got := fsyncs.Load(); got != 2 {
			t.Errorf("%d fsyncs, want 2", got)
		}
	})
}

func TestFailedWriteEndsTheLogButKeepsEarlierRecords(t *testing.T) {
	fs := vfs.NewMem()
	l := create(t, fs)
	check(t, l.Append([]byte("first")))
	fs.SetFault(failEvery("write"))
	failure := l.Append([]byte("second"))
	fs.SetFault(nil)
	for i, err := range []error{failure, l.Append([]byte("third")), l.Err()} {
		if !errors.Is(err, errDisk) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	check(t, l.Close())
	if got, tail := replay(t, fs.Crash(1)); !slices.Equal(got, []string{"first"}) || tail.TailOffset != l.Size() || tail.TailBytes == 0 {
		t.Errorf("replayed %q with tail %+v", got, tail)
	}
}

func TestFailedFsyncIsNeverRetried(t *testing.T) {
	fs := vfs.NewMem()
	l := create(t, fs)
	check(t, l.Append([]byte("lost")))
	fs.SetFault(failEvery("sync"))
	failure := l.Sync()
	fs.SetFault(func(op, _ string) error {
		if op != "close" {
			t.Errorf("%s after a failed fsync", op)
		}
		return nil
	})
	for i, err := range []error{failure, l.Sync(), l.Append(nil), l.Err(), l.Close(), l.Sync()} {
		if !errors.Is(err, errDisk) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestCloseSyncsAndKeepsItsOutcome(t *testing.T) {
	for failing, want := range map[string]error{"none": nil, "sync": errDisk, "close": errDisk} {
		fs := vfs.NewMem()
		l := create(t, fs)
		check(t, l.Append([]byte("record")))
		fs.SetFault(failEvery(failing))
		for i, err := range []error{l.Close(), l.Sync(), l.Close()} {
			if !errors.Is(err, want) {
				t.Errorf("%s failing, call %d: %v", failing, i, err)
			}
		}
		if l.Append(nil) == nil {
			t.Errorf("%s failing: appended after Close", failing)
		}
		if got, _ := replay(t, fs.Crash(1)); want == nil && len(got) != 1 {
			t.Errorf("replayed %q", got)
		}
	}
}

func TestCreateReportsEveryFailure(t *testing.T) {
	for _, failing := range []string{"create", "sync", "syncdir"} {
		fs := vfs.NewMem()
		fs.SetFault(failEvery(failing))
		if _, err := Create(fs, logName); !errors.Is(err, errDisk) {
			t.Errorf("%s failing: %v", failing, err)
		}
	}
}

func TestLogOnDiskAppendsWithoutAllocating(t *testing.T) {
	fs, err := vfs.Dir(t.TempDir())
	check(t, err)
	l := create(t, fs)
	record := make([]byte, 1000)
	if n := testing.AllocsPerRun(99, func() { check(t, l.Append(record)) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
	check(t, l.Close())
	if got, tail := replay(t, fs); len(got) != 100 || tail.TailBytes != 0 {
		t.Errorf("replayed %d records with tail %+v", len(got), tail)
	}
}
