package tsdb_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

var seeds = flag.Uint64("seeds", 48, "how many simulations to run")

// A fate says whether a batch must be in the store.
type fate int

const (
	unknown fate = iota
	visible      // until the power fails
	durable
	lost
)

// A simulation does random things to a store. Each change also leaves a mark in the
// metric "batch", which tells whether one of unknown fate is there: whole or not at all.
type simulation struct {
	*store
	*rand.Rand
	batch   *tsdb.Batch
	changes []change
	fates   []fate
	backup  *pendingBackup
	// Raw samples up to horizon may have expired.
	horizon int64

	faulty, expiring bool
}

func TestSimulationAgreesWithModel(t *testing.T) {
	if testing.Short() {
		*seeds = min(*seeds, 8)
	}
	// These once found faults that few seeds reach: raw samples in two layers before the
	// hour through which another partition is rolled, and a row of events cut by a span's start.
	run := []uint64{795, 3835, 4267, 5327, 8620}
	run = slices.DeleteFunc(run, func(seed uint64) bool { return seed < *seeds })
	for seed := range *seeds {
		run = append(run, seed)
	}
	for _, seed := range run {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			inFakeTime(t, func(t *testing.T) {
				r := rand.New(rand.NewPCG(seed, 0))
				s := &simulation{store: newStore(t, tsdb.Options{HeadBytes: pick(r, 1, 0)}), Rand: r, horizon: -hour, faulty: seed&1 != 0, expiring: seed&2 != 0}
				s.now.Add(-2 * day)
				s.batch = s.NewBatch()
				for range 150 {
					s.step()
				}
				s.check()
				s.must(s.Compact(t.Context(), false))
				s.check()
				s.restore()
			})
		})
	}
}

func (s *simulation) moveHorizon() {
	if raw := s.opts.Retention.Default.Raw; raw != 0 {
		s.horizon = max(s.horizon, downsample.Ceil(s.now.Load()-raw.Milliseconds(), hour))
	}
}

func (s *simulation) step() {
	s.now.Add(pick[int64](s.Rand, 0, 1, minute, minute, 7*minute, hour, hour, 11*hour))
	s.moveHorizon()
	ctx := s.t.Context()
	switch n := s.IntN(100); {
	case n < 44:
		s.disturb(s.commit)
	case n < 49:
		s.delete()
	case n < 53:
		s.disturb(s.importSome)
	case n < 55:
		s.backUpOrRestore()
	case n < 72:
		s.disturb(func() error { return s.Seal(ctx) })
	case n < 83:
		s.disturb(func() error { return s.Maintain(ctx) })
	case n < 86:
		s.disturb(func() error { return s.Compact(ctx, s.IntN(2) == 0) })
	case n < 91:
		s.startAgain(s.fs)
	case n < 94:
		s.startAgain(s.fs.Crash(s.Uint64()))
	default:
		s.check()
	}
}

// disturb runs an operation, in which the disk or the power may fail at some call.
func (s *simulation) disturb(operation func() error) {
	if !s.faulty || s.IntN(3) > 0 {
		s.must(operation())
		return
	}
	var image *vfs.Mem
	fs, acknowledged := s.fs, slices.Clone(s.fates)
	calm, failing, crash, seed := s.IntN(pick(s.Rand, 3, 40)), pick(s.Rand, 0, 1, 1, 3, 1000), s.IntN(3) == 0, s.Uint64()
	fs.SetFault(func(string, string) error {
		if calm--; crash && calm == -failing-1 {
			image = fs.Crash(seed)
		}
		if -failing <= calm && calm < 0 {
			return errDisk
		}
		return nil
	})
	err := operation()
	fs.SetFault(nil)
	if !errors.Is(err, errDisk) {
		s.must(err)
	}
	switch {
	case image != nil:
		clear(s.fates[copy(s.fates, acknowledged):])
		s.startAgain(image)
	default:
		// Sealing is not tried again at once, also where its failure was not the operation's.
		time.Sleep(2 * time.Second)
	}
}

// startAgain restarts on the same folder, or on what a power loss left of it.
func (s *simulation) startAgain(fs *vfs.Mem) {
	if fs != s.fs {
		for i, f := range s.fates {
			if f == visible {
				s.fates[i] = unknown
			}
		}
	}
	if s.expiring {
		raw := pick(s.Rand, 0, 30*time.Hour, 30*time.Hour, 8*24*time.Hour)
		s.opts.Retention = tsdb.Retention{Default: tsdb.Lifetime{Raw: raw}, Overrides: []tsdb.Override{{Match: []*labels.Matcher{named("batch")}}}}
		s.moveHorizon()
	}
	crashed := fs != s.fs
	if s.faulty {
		calm := s.IntN(30)
		fs.SetFault(func(string, string) error {
			if calm--; calm == -1 {
				return errDisk
			}
			return nil
		})
	}
	err := s.reopen(fs)
	if fs.SetFault(nil); errors.Is(err, errDisk) {
		err = s.open()
	}
	s.must(err)
	s.batch = s.NewBatch()
	if crashed {
		s.survivors(true)
	}
}

func (s *simulation) randomTime() int64 {
	age := s.Int64N(pick[int64](s.Rand, minute, hour, hour, 5*hour, 3*day, 3*day, 70*day))
	return downsample.Floor(s.now.Load()-age, pick[int64](s.Rand, 1, 15_000, 20*minute, hour, day))
}
