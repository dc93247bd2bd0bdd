package promql

import (
	"context"
	"testing"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// A store is a database that a test fills and moves through its stages.
// Its shards have the same series between them, and go through the same stages.
type store struct {
	testing.TB
	shard
	shards []shard

	front  *tsdb.DB
	owners []*owners
}

type shard struct {
	*tsdb.DB
	fs    vfs.FS
	batch *tsdb.Batch
}

func newStore(t testing.TB) *store { return newStoreWith(t, 3) }

func newStoreWith(t testing.TB, shards int) *store {
	s := &store{TB: t, shards: make([]shard, shards)}
	for _, d := range s.all() {
		d.fs = vfs.NewMem()
	}
	s.open(tsdb.Options{})
	t.Cleanup(func() { s.must(s.Close()) })
	return s
}

func (s *store) all() []*shard {
	all := []*shard{&s.shard}
	for i := range s.shards {
		all = append(all, &s.shards[i])
	}
	return all
}

// holding returns the databases that have a series.
func (s *store) holding(ls labels.Labels) []*shard {
	if len(s.shards) == 0 {
		return s.all()
	}
	return []*shard{&s.shard, &s.shards[labels.StableHash(ls)%uint64(len(s.shards))]}
}

func (s *store) each(do func(*shard) error) {
	s.Helper()
	for _, d := range s.all() {
		s.must(do(d))
	}
}

func (s *store) Close() (err error) {
	for _, o := range s.owners {
		o.running.Wait()
	}
	if s.front != nil {
		err = s.front.Close()
	}
	s.front, s.owners = nil, nil
	s.each(func(d *shard) error { return d.Close() })
	return err
}

func (s *store) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *store) open(opts tsdb.Options) {
	// Under this key, no two of the tests' few users and values meet in a sketch.
	opts.Manual, opts.SketchKey = true, &downsample.Key{}
	s.each(func(d *shard) (err error) {
		if d.DB, err = tsdb.Open(d.fs, opts); err == nil {
			d.batch = d.NewBatch()
		}
		return err
	})
}

func (s *store) restart(opts tsdb.Options) {
	s.must(s.Close())
	s.open(opts)
}

func (s *store) commit() { s.each(func(d *shard) error { return d.batch.Commit() }) }
func (s *store) seal()   { s.each(func(d *shard) error { return d.Seal(context.Background()) }) }
func (s *store) compact() {
	s.each(func(d *shard) error { return d.Compact(context.Background(), true) })
}

func wireLabels(ls labels.Labels) (wire []tsdb.Label) {
	ls.Range(func(l labels.Label) { wire = append(wire, tsdb.Label{Name: []byte(l.Name), Value: []byte(l.Value)}) })
	return wire
}

func (s *store) add(ls labels.Labels, start, t int64, v float64, h *histogram.Histogram, fh *histogram.FloatHistogram) (err error) {
	for _, d := range s.holding(ls) {
		ref := d.batch.Series(tsdb.Alias{}, wireLabels(ls))
		if h != nil || fh != nil {
			err = d.batch.AddHistogram(ref, start, t, tsdb.Histogram{Int: h, Float: fh})
		} else {
			err = d.batch.AddWithStart(ref, start, t, v)
		}
	}
	return err
}

func (s *store) addEvent(ls labels.Labels, fold *downsample.Fold, t int64, v float64, hashes ...uint64) {
	for _, d := range s.holding(ls) {
		s.must(d.batch.AddEvent(d.batch.EventSeries(wireLabels(ls), fold), t, v, hashes))
	}
}
