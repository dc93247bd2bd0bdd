package tsdb_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// stage begins an import of one file, in which a metric has one value at some times.
func (s *store) stage(opts tsdb.ImportOptions, name string, v float64, times ...int64) *tsdb.Import {
	s.t.Helper()
	imp, err := s.BeginImport(opts)
	s.must(err)
	s.t.Cleanup(func() { _ = imp.Close() })
	s.stageMore(imp, name, v, times...)
	return imp
}

func (s *store) stageMore(imp *tsdb.Import, name string, v float64, times ...int64) {
	s.t.Helper()
	b := imp.Stage().NewBatch()
	for _, at := range times {
		s.must(write{series: metric(name), t: at, v: v}.addTo(b))
	}
	s.must(b.CommitUnsynced())
}

func (s *store) finish(imp *tsdb.Import) error {
	_, err := imp.Commit(s.t.Context())
	return errors.Join(err, imp.Close())
}

func TestAbandonedImportLeavesNothing(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	imp := s.stage(tsdb.ImportOptions{}, "a", 1, epoch-40*day, epoch)
	_, err := imp.EndFile(t.Context(), "digest")
	s.must(err)
	s.expect("a")
	crashed := s.fs.Crash(1)
	s.must(imp.Close())
	s.expectFiles(0)
	s.must(s.reopen(crashed))
	s.seal()
	s.expectFiles(0)
}

func TestFileOfEventsCountsOnceUntilItIsDeleted(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	// Each file has one event, whose value is its digest's length.
	load := func(want string, digests ...string) {
		t.Helper()
		imp, got := s.stage(tsdb.ImportOptions{}, "event", 0), ""
		for _, digest := range digests {
			s.stageMore(imp, "event", float64(len(digest)), epoch-hour)
			repeat, err := imp.EndFile(t.Context(), digest)
			s.must(err)
			got += map[bool]string{true: "-", false: "+"}[repeat]
		}
		if s.must(s.finish(imp)); got != want {
			t.Errorf("%q are taken as %s, want %s", digests, got, want)
		}
	}
	load("++-", "1", "22", "1")
	s.restart()
	load("-+", "22", "4444")
	s.expectRolled("event", 3, 7)
	s.delete(deletion("event", downsample.Always))
	load("+", "22")
	s.inEveryForm(func() { s.expectRolled("event", 1, 2) })
}

func TestImportSharesTheLedger(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	mark := func(db *tsdb.DB, id uint64) (isNew bool) {
		b := db.NewBatch()
		b.Decide(func(l *ledger.Ledger) (err error) {
			isNew, err = l.Mark(ledger.NewKey(id<<8, id), time.Hour, 10)
			return err
		})
		s.must(b.Commit())
		return isNew
	}
	mark(s.DB, 1)
	plain, replacing := s.stage(tsdb.ImportOptions{}, "a", 1, epoch), s.stage(tsdb.ImportOptions{Replace: true}, "b", 1, epoch)
	if mark(plain.Stage(), 1) || !mark(replacing.Stage(), 1) || !mark(plain.Stage(), 2) || !mark(replacing.Stage(), 3) {
		t.Error("only an import that does not replace should know what is remembered")
	}
	s.must(errors.Join(s.finish(plain), s.finish(replacing), s.reopen(s.fs.Crash(0))))
	if mark(s.DB, 2) || mark(s.DB, 3) {
		t.Error("what was imported is not remembered")
	}

	raced := s.stage(tsdb.ImportOptions{}, "raced", 1, epoch)
	mark(raced.Stage(), 4)
	mark(raced.Stage(), 5)
	mark(s.DB, 4)
	if err := s.finish(raced); !errors.Is(err, tsdb.ErrUnavailable) || !mark(s.DB, 5) {
		t.Errorf("an ID that came by both ways gives %v, want the import undone", err)
	}
	s.expect("raced")
}

func TestReplaceTakesItsPeriod(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.write("a", 1, every(minute, epoch-3*hour, epoch)...)
	s.write("b", 1, epoch-90*minute)
	s.must(s.finish(s.stage(tsdb.ImportOptions{Replace: true}, "a", 100, epoch-100*minute, epoch-91*minute)))
	s.expectRolled("a", 172, 370)

	period := tsdb.ImportOptions{Replace: true, Period: downsample.Span{Lo: epoch - 2*hour, Hi: epoch - hour}}
	if err := s.finish(s.stage(period, "a", 7, epoch-90*minute, epoch)); !errors.Is(err, tsdb.ErrClash) {
		t.Errorf("a sample outside the period gives %v", err)
	}
	s.must(s.finish(s.stage(period, "a", 7, epoch-90*minute)))
	s.inEveryForm(func() {
		s.expectRolled("a", 121, 127)
		s.expectRolled("b", 1, 1)
	})
}

func TestImportWorksOnWholeHoursWhereRawSamplesHaveExpired(t *testing.T) {
	s := newStore(t, tsdb.Options{Retention: tsdb.Retention{Default: tsdb.Lifetime{Raw: 24 * time.Hour}}})
	s.write("a", 1, every(minute, epoch-3*hour, epoch-30*minute)...)
	s.must(s.finish(s.stage(tsdb.ImportOptions{}, "event", 1, epoch-hour)))
	s.now.Add(2 * day)
	s.compact()
	load := func(name string, v float64, lo, hi int64) error {
		return s.finish(s.stage(tsdb.ImportOptions{}, name, v, every(minute, epoch+lo*minute, epoch+hi*minute)...))
	}
	// A whole hour, with the last sample of the one before; the rest of an hour; hours that are new, twice.
	s.must(errors.Join(load("a", 2, -121, -60), load("a", 3, -30, 0), load("a", 9, -300, -240), load("a", 4, -300, -240), load("event", 5, -60, -59)))
	if err := load("a", 9, -170, -160); !errors.Is(err, tsdb.ErrClash) || !strings.Contains(err.Error(), "only a part") {
		t.Errorf("a part of an hour gives %v", err)
	}
	s.inEveryForm(func() {
		s.expectRolled("a", 240, 60*4+60+60*2+30+30*3)
		s.expectRolled("event", 2, 6)
	})
	s.must(s.finish(s.stage(tsdb.ImportOptions{Replace: true}, "a", 1000, epoch-170*minute)))
	s.inEveryForm(func() { s.expectRolled("a", 181, 60*4+1000+60*2+30+30*3) })
}

func TestRolledHoursMoveToAnotherStore(t *testing.T) {
	from := newStore(t, tsdb.Options{Retention: tsdb.Retention{Default: tsdb.Lifetime{Raw: 24 * time.Hour}}})
	for _, name := range []string{"a", "event"} {
		from.must(from.finish(from.stage(tsdb.ImportOptions{}, name, 2, every(20*minute, epoch-2*day, epoch+day)...)))
	}
	from.now.Add(3 * day)
	from.compact()
	move := func(to *store) error {
		snapshot, err := from.Snapshot()
		from.must(err)
		defer snapshot.Close()
		sel, err := snapshot.Select(downsample.Always)
		from.must(err)
		imp := to.stage(tsdb.ImportOptions{}, "", 0)
		for i, series := range sel.Series {
			from.must(sel.NewReader().EachRolled(i, func(hourly *downsample.Rollup, thinned *raw.Samples, through int64) {
				rolled := &tsdb.Rolled{Fold: series.Fold, Hourly: *hourly, Thinned: *thinned, Through: through}
				to.must(imp.AddRolled(t.Context(), spell(metric(sel.Value(i, "__name__"))), rolled))
			}))
		}
		return to.finish(imp)
	}
	empty, holdsRaw := newStore(t, tsdb.Options{}), newStore(t, tsdb.Options{})
	empty.now.Add(3 * day)
	empty.must(move(empty))
	empty.inEveryForm(func() {
		empty.expectRolled("a", 216, 432)
		empty.expectRolled("event", 216, 432)
	})
	imp := holdsRaw.stage(tsdb.ImportOptions{}, "", 0)
	if imp.AddRolled(t.Context(), spell(metric("a")), &tsdb.Rolled{Through: epoch + hour}) == nil {
		t.Error("hours that are yet to come have expired, which would turn their samples away")
	}
	holdsRaw.now.Add(3 * day)
	holdsRaw.write("a", 1, epoch-5*day)
	if err := move(holdsRaw); !errors.Is(err, tsdb.ErrClash) {
		t.Errorf("rollups over raw samples give %v", err)
	}
	holdsRaw.expect("a", floatSample(epoch-5*day, 1))
	holdsRaw.expectFiles(1)
}

func TestFileOfEventsIsRememberedIfADeletionSparesItsRolledHour(t *testing.T) {
	s := newStore(t, retaining(days(1, 0)))
	load := func() {
		imp := s.stage(tsdb.ImportOptions{}, "event", 1, epoch-50*minute)
		_, err := imp.EndFile(t.Context(), "digest")
		s.must(errors.Join(err, s.finish(imp)))
		s.expectRolled("event", 1, 1)
	}
	load()
	s.now.Add(2 * day)
	s.compact()
	for _, end := range []int64{epoch - 30*minute, epoch} {
		s.delete(deletion("event", downsample.Closed(epoch-hour, end-1)))
		load()
	}
}

func TestReplacingEventsWithPlainSamplesTakesTheRowOfTheLast(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	b, times := s.NewBatch(), []int64{epoch - hour, epoch}
	for _, at := range times {
		s.must(b.AddEvent(b.EventSeries(spell(metric("a")), visits), at, 1, []uint64{1}))
	}
	s.must(b.Commit())
	s.must(s.finish(s.stage(tsdb.ImportOptions{Replace: true}, "a", 1, times...)))
	s.inEveryForm(func() { s.expect("a", constant(1, times...)...) })
}

func TestImportOnADiskThatFillsAtAnyStepIsWholeOrLeavesNothing(t *testing.T) {
	for room, failed := 0, true; failed; room++ {
		s := newStore(t, retaining(days(1, 0)))
		s.write("a", 1, every(minute, epoch-2*hour, epoch)...)
		s.now.Add(2 * day)
		s.compact()
		blocks, calls := s.files(".raw"), new(atomic.Int64)
		s.fs.SetFault(func(op, _ string) error {
			if (op == "write" || op == "create") && calls.Add(1) > int64(room) {
				return syscall.ENOSPC
			}
			return nil
		})
		// It is merged with rolled hours, adds a block beside them, and adds to the ledger.
		err := importInto(t.Context(), s, tsdb.ImportOptions{Replace: true}, func(b *tsdb.Batch) error {
			return errors.Join(add(b, "a", 2, every(minute, epoch-hour, epoch)), addOnce(b, 1))
		})
		s.fs.SetFault(nil)
		if failed = err != nil; failed {
			if marks, _ := s.Remembered(); !errors.Is(err, tsdb.ErrUnavailable) || marks > 0 {
				t.Fatalf("with room for %d calls: got %v and %d marks", room, err, marks)
			}
			s.expectRolled("a", 120, 120)
			// Files stay while a manifest that could not be undone may name them.
			isUndone := bytes.Equal(s.file(s.fs, "manifest"), s.file(s.fs, "manifest.copy"))
			if isUndone && (!slices.Equal(s.files(".raw"), blocks) || len(s.files(".ledger")) > 0) {
				t.Fatalf("with room for %d calls, %v are left", room, s.files(""))
			}
		}
		s.must(s.reopen(s.fs.Crash(uint64(room))))
		whole := float64(len(s.Imports()))
		if marks, _ := s.Remembered(); float64(marks) != whole || !failed && whole == 0 {
			t.Fatalf("with room for %d calls: %v, %d marks and %v receipts", room, err, marks, whole)
		}
		s.expectRolled("a", 120, 120+60*whole)
		s.must(checkTotal(s, "event", downsample.Count, whole, whole))
		if blocks := s.files(".raw"); len(blocks) != 1+int(whole) {
			t.Fatalf("with room for %d calls, %v are left after a restart", room, blocks)
		}
	}
}
