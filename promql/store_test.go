package promql

import (
	"context"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// A store is a database that a test fills and moves through its stages.
type store struct {
	testing.TB
	*tsdb.DB
	fs    vfs.FS
	batch *tsdb.Batch
}

func newStore(t testing.TB) *store {
	s := &store{TB: t, fs: vfs.NewMem()}
	s.open(tsdb.Options{})
	t.Cleanup(func() { s.must(s.Close()) })
	return s
}

func (s *store) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *store) open(opts tsdb.Options) {
	opts.Manual = true
	db, err := tsdb.Open(s.fs, opts)
	s.must(err)
	s.DB, s.batch = db, db.NewBatch()
}

func (s *store) restart(opts tsdb.Options) {
	s.must(s.Close())
	s.open(opts)
}

func (s *store) commit()  { s.must(s.batch.Commit()) }
func (s *store) seal()    { s.must(s.Seal(context.Background())) }
func (s *store) compact() { s.must(s.Compact(context.Background(), true)) }

func wireLabels(ls labels.Labels) (wire []tsdb.Label) {
	ls.Range(func(l labels.Label) { wire = append(wire, tsdb.Label{Name: []byte(l.Name), Value: []byte(l.Value)}) })
	return wire
}

func (s *store) add(ls labels.Labels, start, t int64, v float64, h *histogram.Histogram, fh *histogram.FloatHistogram) error {
	ref := s.batch.Series(tsdb.Alias{}, wireLabels(ls))
	if h != nil || fh != nil {
		return s.batch.AddHistogram(ref, start, t, tsdb.Histogram{Int: h, Float: fh})
	}
	return s.batch.AddWithStart(ref, start, t, v)
}
