package tsdb_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

func days(raw, rollups int) tsdb.Lifetime {
	return tsdb.Lifetime{Raw: time.Duration(raw) * 24 * time.Hour, Rollups: time.Duration(rollups) * 24 * time.Hour}
}

func retaining(l tsdb.Lifetime) tsdb.Options {
	return tsdb.Options{Retention: tsdb.Retention{Default: l}}
}

func (s *store) restartWith(l tsdb.Lifetime) {
	s.opts.Retention.Default = l
	s.restart()
}

func (s *store) expectRefusal(name string, t int64, why string) {
	s.t.Helper()
	if err := s.tryWrite(name, 1, t); err == nil || !strings.Contains(err.Error(), why) {
		s.t.Fatalf("a sample of %s at %d gives %v, want %q", name, t, err, why)
	}
}

func TestTimesOutOfRangeAreRefusedAlone(t *testing.T) {
	opts := retaining(days(2, 0))
	opts.Retention.Overrides = []tsdb.Override{{Match: []*labels.Matcher{named("kept")}}}
	s := newStore(t, opts)
	s.expectRefusal("kept", -1, "before 1970")
	s.expectRefusal("kept", epoch+day+1, "a day ahead")
	s.expectRefusal("a", epoch-2*day, "older than raw retention")
	b := s.NewBatch()
	for _, at := range []int64{0, epoch - 2*day + 1, epoch - 2*day, epoch + day} {
		_ = b.Add(refOf(b, metric("a")), at, 1)
		s.must(b.Add(refOf(b, metric("kept")), at, 1))
	}
	s.must(b.Commit())
	s.compact()
	s.expect("a", constant(1, epoch-2*day+1, epoch+day)...)
	s.expect("kept", constant(1, 0, epoch-2*day, epoch-2*day+1, epoch+day)...)
}

func TestRawSamplesThenRollupsThenSeriesExpire(t *testing.T) {
	for name, expire := range map[string]func(*store){"Compact": (*store).compact, "Maintain": (*store).maintain} {
		t.Run(name, func(t *testing.T) {
			opts := retaining(days(3, 10))
			opts.Retention.Overrides = []tsdb.Override{
				{Match: []*labels.Matcher{named("short")}, Lifetime: days(2, 4)},
				{Match: []*labels.Matcher{labels.MustNewMatcher(labels.MatchRegexp, "__name__", "short|long")}, Lifetime: days(20, 20)},
			}
			s, times := newStore(t, opts), every(30*minute, epoch-day, epoch+day)
			for _, name := range []string{"short", "usual", "long"} {
				s.write(name, 2, times...)
			}
			after := func(days int64, want ...string) {
				t.Helper()
				s.now.Store(epoch + days*day + 5*minute)
				expire(s)
				s.restart()
				if got := s.metricNames(0, 2*epoch); !slices.Equal(got, want) {
					t.Fatalf("after %d days the index has %v, want %v", days, got, want)
				}
			}
			after(2, "long", "short", "usual")
			s.expect("short", constant(2, times[48:]...)...)
			s.expect("usual", constant(2, times...)...)
			s.expectRolled("short", 96, 192)
			after(4, "long", "short", "usual")
			s.expect("usual")
			s.expectRolled("usual", 96, 192)
			s.expectRolled("short", 48, 96)
			after(5, "long", "usual")
			after(11, "long")
			s.expect("long", constant(2, times...)...)
			after(21)
			if left := s.files(".roll"); len(left) > 0 {
				t.Errorf("%v outlive all their series", left)
			}
		})
	}
}

func TestOnlyAChangedRetentionWaitsAnHour(t *testing.T) {
	s, times := newStore(t, tsdb.Options{}), every(hour, epoch-5*day, epoch)
	s.write("a", 1, times...)
	s.restartWith(days(3, 0))
	s.now.Add(hour - 1)
	s.maintain()
	s.compact()
	s.expect("a", constant(1, times...)...)
	s.now.Add(5 * minute)
	s.maintain()
	s.expect("a", constant(1, times[49:]...)...)

	s.now.Add(day)
	s.restart()
	s.maintain()
	s.expect("a", constant(1, times[73:]...)...)

	s.restartWith(days(2, 0))
	s.must(s.Compact(t.Context(), true))
	s.expect("a", constant(1, times[97:]...)...)
	s.expectRolled("a", 120, 120)
}

// rolledStore has only the rollups of "a" in the day after epoch, and keeps everything from now on.
func rolledStore(t *testing.T) *store {
	s := newStore(t, retaining(days(2, 0)))
	s.write("a", 1, every(hour, epoch, epoch+day)...)
	s.now.Add(3 * day)
	s.compact()
	s.restartWith(tsdb.Lifetime{})
	return s
}

func TestRolledHoursStayClosedAfterRetentionIsLengthened(t *testing.T) {
	s := rolledStore(t)
	s.expectRefusal("a", epoch+day, "older than raw retention")
	s.write("a", 1, epoch+day+1)
	s.write("other", 1, epoch+hour)
	s.compact()
	s.expectRefusal("a", epoch+hour, "older than raw retention")
	s.expectRolled("a", 25, 25)
	s.expect("other", floatSample(epoch+hour, 1))
}
