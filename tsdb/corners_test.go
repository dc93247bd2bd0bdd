package tsdb_test

import (
	"math"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

func TestLastWriteWinsInABackfillBeforeRolledHours(t *testing.T) {
	s := rolledStore(t)
	if s.tryWrite("a", 80, epoch-day) != nil {
		s.expectRefusal("a", epoch-day, "older than raw retention")
		return
	}
	s.seal()
	s.write("a", 30, epoch-day)
	s.expectRolled("a", 25, 54)
}

func TestBatchInFlightCannotCountTwiceInAnExpiringHour(t *testing.T) {
	s := newStore(t, retaining(days(1, 0)))
	s.write("a", 1, epoch)
	s.now.Add(day - 1)
	b := s.NewBatch()
	s.must(b.Add(refOf(b, metric("a")), epoch, 1))
	s.now.Add(1)
	s.compact()
	_ = b.Commit() // It may be refused.
	s.expectRolled("a", 1, 1)
}

func TestMaintainAfterCloseLosesNothing(t *testing.T) {
	s := newStore(t, retaining(days(2, 0)))
	s.write("a", 1, epoch)
	s.seal()
	s.restartWith(tsdb.Lifetime{})
	s.now.Add(hour)
	s.must(s.Close())
	_ = s.Maintain(t.Context()) // It may be refused.
	s.must(s.open())
	s.expect("a", floatSample(epoch, 1))
}

func TestDamagedPartitionDoesNotStopCompactionOfOthers(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.write("a", 1, epoch-40*day)
	s.seal()
	s.must(s.openAltered(s.fs, garbage, s.files(".raw")...))
	for _, at := range every(hour, epoch-12*hour, epoch) {
		s.write("a", 1, at)
		s.seal()
	}
	s.now.Add(2 * day)
	if s.maintain(); len(s.files(".raw")) != 2 || len(s.SetAside()) != 1 {
		t.Errorf("the folder has %v, want one block and the one that is set aside", s.files(""))
	}
}

func TestHistogramSumKeepsItsSign(t *testing.T) {
	s, h := newStore(t, tsdb.Options{}), tsdb.Histogram{Int: &histogram.Histogram{Sum: math.Copysign(0, -1)}}
	b := s.NewBatch()
	s.must(b.AddHistogram(refOf(b, metric("a")), 0, epoch, h))
	s.must(b.Commit())
	s.inEveryForm(func() { s.expect("a", histogramSample(epoch, h)) })
}
