package tsdb_test

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

func deletion(name string, span downsample.Span) tsdb.Deletion {
	return tsdb.Deletion{Selectors: [][]*labels.Matcher{{named(name)}}, Span: span}
}

func (s *store) delete(d tsdb.Deletion) tsdb.Deleted {
	s.t.Helper()
	deleted, err := s.Delete(s.t.Context(), d)
	s.must(err)
	return deleted
}

func TestDeleteCoversRollupsAndLabelsAndLetsTheRangeBeWrittenAgain(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.write("a", 1, every(minute, epoch-3*hour, epoch)...)
	s.write("a secret", 1, epoch)
	middle := deletion("a", downsample.Span{Lo: epoch - 150*minute, Hi: epoch - 30*minute})
	middle.Selectors = append(middle.Selectors, middle.Selectors[0])
	for _, middle.DryRun = range []bool{true, false} {
		if got := s.delete(middle); got.Series != 1 || got.Samples != 120 || len(got.Notes) > 0 {
			t.Errorf("got %+v, want 120 samples of one series", got)
		}
	}
	s.delete(deletion("a secret", downsample.Always))
	s.write("a", 5, epoch-hour)
	s.inEveryForm(func() {
		s.expectRolled("a", 61, 65)
		if names := s.metricNames(0, epoch); !slices.Equal(names, []string{"a"}) {
			t.Errorf("the metrics are %q", names)
		}
	})
	for _, name := range s.files("") {
		if bytes.Contains(s.file(s.fs, name), []byte("a secret")) {
			t.Errorf("%s still names the deleted metric", name)
		}
	}
}

func TestDeleteTakesOnlyWholeHoursWhereRawSamplesHaveExpired(t *testing.T) {
	s := newStore(t, tsdb.Options{Retention: tsdb.Retention{Default: tsdb.Lifetime{Raw: 24 * time.Hour}}})
	s.write("a", 1, every(minute, epoch-5*hour, epoch)...)
	s.now.Add(2 * day)
	s.compact()
	if got := s.delete(deletion("a", downsample.Closed(epoch-4*hour, epoch-3*hour-1))); got.Samples != 60 || len(got.Notes) != 0 {
		t.Errorf("a whole hour gives %+v", got)
	}
	if got := s.delete(deletion("a", downsample.Closed(epoch-150*minute, epoch-30*minute))); got.Samples != 60 || len(got.Notes) != 1 {
		t.Errorf("two halves and a whole give %+v", got)
	}
	s.inEveryForm(func() { s.expectRolled("a", 180, 180) })
}

func TestDeleteRefusesToMatchMoreThanWasMeant(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.write("a", 1, epoch)
	s.IgnoreLabel("replica")
	for _, selector := range [][]*labels.Matcher{nil, {named("a"), labels.MustNewMatcher(labels.MatchEqual, "replica", "b")}} {
		if _, err := s.Delete(t.Context(), tsdb.Deletion{Selectors: [][]*labels.Matcher{selector}, Span: downsample.Always}); !errors.Is(err, tsdb.ErrBadMatcher) {
			t.Errorf("%v gives %v", selector, err)
		}
	}
	s.expect("a", floatSample(epoch, 1))
}

// The sample after the gap was stored as no reset, which it was not of the one before it.
func TestDeletingAResetLeavesItToBeFound(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	b := s.NewBatch()
	for i, n := range []uint64{100, 1, 2} {
		s.must(b.AddHistogram(refOf(b, metric("a")), 0, epoch-9+int64(i), tsdb.Histogram{Int: &histogram.Histogram{Count: n, ZeroCount: n}}))
	}
	s.must(b.Commit())
	s.delete(deletion("a", downsample.Closed(epoch-8, epoch-8)))
	s.inEveryForm(func() {
		q, err := s.Querier(0, epoch)
		s.must(err)
		defer q.Close()
		set := q.Select(t.Context(), true, nil, named("a"))
		set.Next()
		it := set.At().Iterator(nil)
		it.Seek(epoch - 8)
		if at, h := it.AtHistogram(nil); at != epoch-7 || h.CounterResetHint == histogram.NotCounterReset {
			t.Errorf("got %v at %d", h.CounterResetHint, at)
		}
	})
}

// slack is the half of a frame that each failed log keeps.
const slack = 100

// fillDisk leaves no room beyond what the files take now.
func (s *store) fillDisk() {
	used := func() (total int) {
		for _, name := range s.files("") {
			total += len(s.file(s.fs, name))
		}
		return total
	}
	capacity := used()
	s.fs.SetFault(func(op, _ string) error {
		// A write that passes the capacity is found out when it is synced.
		if op == "write" && used() >= capacity || op == "sync" && used() > capacity+slack {
			return syscall.ENOSPC
		}
		return nil
	})
}

func TestDeleteAndRetentionFreeAFullDisk(t *testing.T) {
	for name, free := range map[string]func(*store){
		"delete":    func(s *store) { s.delete(deletion("old", downsample.Always)) },
		"retention": func(s *store) { s.now.Add(20 * day) },
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T) {
				s := newStore(t, tsdb.Options{Retention: tsdb.Retention{Default: tsdb.Lifetime{Rollups: 50 * 24 * time.Hour}}})
				b := s.NewBatch()
				for i, at := range every(minute, epoch-45*day, epoch-35*day) {
					s.must(b.Add(refOf(b, labels.FromStrings("__name__", "old", "i", strconv.Itoa(i%3))), at, float64(i*i*i%1_000_003)/7))
				}
				s.must(b.Commit())
				s.compact()
				s.write("a", 1, epoch)
				s.fillDisk()
				for range 3 {
					if err := s.tryWrite("refused", 1, epoch); !errors.Is(err, tsdb.ErrUnavailable) {
						t.Fatalf("got %v, want ErrUnavailable", err)
					}
				}
				_ = s.Close()
				s.must(s.open())
				free(s)
				_ = s.Maintain(t.Context()) // it could not seal until it had made room
				s.expect("old")
				time.Sleep(2 * time.Second)
				s.write("a", 1, epoch+1)
				s.compact()
				s.expect("a", constant(1, epoch, epoch+1)...)
				s.expectFiles(2)
			})
		})
	}
}

func TestDeletesGoOnWhileTheDiskStaysFull(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.write("a", 1, every(minute, epoch-3*hour, epoch)...)
	s.compact()
	for _, at := range every(minute, epoch-3*minute, epoch) {
		// The deletion frees nothing yet, and others take whatever room is left.
		s.fillDisk()
		s.delete(deletion("a", downsample.Closed(at, at)))
	}
	s.expectRolled("a", 177, 177)
}

func TestAPurgeThatDoesNotFitHoldsUpNoWrite(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.write("a", 1, epoch-1, epoch)
	s.delete(deletion("a", downsample.Closed(epoch, epoch)))
	s.fs.SetFault(func(op, name string) error {
		if op != "write" || !strings.HasSuffix(name, ".raw") {
			return nil
		}
		written := make(chan error, 1)
		go func() { written <- s.tryWrite("b", 1, epoch) }()
		select {
		case err := <-written:
			if err != nil {
				t.Error(err)
			}
		case <-time.After(5 * time.Second):
			t.Error("a write waits for the purge")
		}
		return syscall.ENOSPC
	})
	if err := s.Purge(t.Context()); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v, want a full disk", err)
	}
}

func TestWhatIsDeletedWhileItExpiresStaysDeleted(t *testing.T) {
	s := newStore(t, retaining(days(1, 0)))
	s.write("a", 1, every(minute, epoch-hour, epoch)...)
	s.seal()
	s.now.Add(2 * day)
	var deleted tsdb.Deleted
	var err error
	done := make(chan struct{})
	s.fs.SetFault(func(op, name string) error {
		if op == "create" && strings.HasSuffix(name, ".raw") {
			s.fs.SetFault(nil)
			go func() {
				defer close(done)
				deleted, err = s.Delete(t.Context(), deletion("a", downsample.Span{Lo: epoch - 40*minute, Hi: epoch - 30*minute}))
			}()
			select {
			case <-done:
			case <-time.After(200 * time.Millisecond):
			}
		}
		return nil
	})
	s.compact()
	<-done
	s.must(err)
	s.inEveryForm(func() { s.expectRolled("a", float64(60-deleted.Samples), float64(60-deleted.Samples)) })
}
