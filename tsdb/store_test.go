package tsdb_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const (
	minute = 60_000
	hour   = downsample.Hour
	day    = downsample.Day
	// epoch is where the clock starts, and a partition too.
	epoch = 620 * 32 * day
)

var errDisk = errors.New("the disk is failing")

// A store is a DB in memory, whose clock the test sets.
type store struct {
	*tsdb.DB
	t    *testing.T
	fs   *vfs.Mem
	opts tsdb.Options
	now  atomic.Int64
}

func newStore(t *testing.T, opts tsdb.Options) *store {
	t.Helper()
	s := &store{t: t, fs: vfs.NewMem(), opts: opts}
	s.now.Store(epoch)
	if opts.Now == nil {
		s.opts.Manual, s.opts.Now = true, func() time.Time { return time.UnixMilli(s.now.Load()) }
	}
	s.must(s.open())
	t.Cleanup(func() { _ = s.Close() })
	return s
}

var warmUp sync.Once

// inFakeTime runs a test whose timers and background jobs follow time.Sleep, at no cost.
func inFakeTime(t *testing.T, test func(*testing.T)) {
	// The shared compressors hold channels, which must not belong to any one bubble.
	warmUp.Do(func() {
		s := newStore(t, tsdb.Options{})
		s.write(strings.Repeat("long", 1000), 1, epoch)
		s.compact()
		s.dump()
	})
	synctest.Test(t, test)
}

// errNoted stands for a warning that data may be missing.
var errNoted = errors.New("the answer warns of a gap")

func (s *store) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *store) open() error {
	db, err := tsdb.Open(s.fs, s.opts)
	if err == nil {
		s.DB = db
	}
	return err
}

// reopen closes the store, and opens the given folder in its place.
func (s *store) reopen(fs *vfs.Mem) error {
	_ = s.Close()
	s.fs = fs
	return s.open()
}

func (s *store) restart()  { s.t.Helper(); s.must(s.Close()); s.must(s.open()) }
func (s *store) seal()     { s.t.Helper(); s.must(s.Seal(s.t.Context())) }
func (s *store) compact()  { s.t.Helper(); s.must(s.Compact(s.t.Context(), false)) }
func (s *store) maintain() { s.t.Helper(); s.must(s.Maintain(s.t.Context())) }

func (s *store) files(suffix string) []string {
	names, err := s.fs.List()
	s.must(err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, suffix) })
}

func metric(name string) labels.Labels { return labels.FromStrings("__name__", name) }

func named(name string) *labels.Matcher {
	return labels.MustNewMatcher(labels.MatchEqual, "__name__", name)
}

func spell(ls labels.Labels) (spelled []tsdb.Label) {
	ls.Range(func(l labels.Label) {
		spelled = append(spelled, tsdb.Label{Name: []byte(l.Name), Value: []byte(l.Value)})
	})
	return spelled
}

func lookup(b *tsdb.Batch, ls labels.Labels) (tsdb.Ref, tsdb.Alias) {
	alias, refs := xxh3.HashString128(ls.String()), []tsdb.Ref{0}
	b.Lookup([]tsdb.Alias{alias}, refs)
	return refs[0], alias
}

// refOf finds a series as ingest does: by its alias if that is known.
func refOf(b *tsdb.Batch, ls labels.Labels) tsdb.Ref {
	ref, alias := lookup(b, ls)
	if ref == tsdb.NoRef {
		return b.Series(alias, spell(ls))
	}
	return ref
}

func (s *store) tryWrite(name string, v float64, times ...int64) error {
	b := s.NewBatch()
	ref := refOf(b, metric(name))
	for _, t := range times {
		if err := b.Add(ref, t, v); err != nil {
			return err
		}
	}
	return b.Commit()
}

func (s *store) write(name string, v float64, times ...int64) {
	s.t.Helper()
	s.must(s.tryWrite(name, v, times...))
}

// every returns the times in (lo, hi] that are whole steps after lo.
func every(step, lo, hi int64) (times []int64) {
	for t := lo + step; t <= hi; t += step {
		times = append(times, t)
	}
	return times
}

// A sample is comparable bit for bit. For a histogram, bits is its sum.
type sample struct {
	t, start int64
	bits     uint64
	detail   string
}

func floatSample(t int64, v float64) sample { return sample{t: t, bits: math.Float64bits(v)} }

func constant(v float64, times ...int64) (samples []sample) {
	for _, t := range times {
		samples = append(samples, floatSample(t, v))
	}
	return samples
}

// histogramSample leaves out what the store may change: empty buckets, and hints of resets.
func histogramSample(t int64, h tsdb.Histogram) sample {
	f := h.ToFloat(nil).Compact(0)
	if f.CounterResetHint != histogram.GaugeType {
		f.CounterResetHint = histogram.UnknownCounterReset
	}
	return sample{t: t, bits: math.Float64bits(f.Sum), detail: fmt.Sprint(h.Int != nil, *f)}
}

// contents are samples in time order, by the text of their series' labels.
type contents map[string][]sample

func (s *store) read(mint, maxt int64, matchers ...*labels.Matcher) (contents, error) {
	q, err := s.Querier(mint, maxt)
	if err != nil {
		return nil, err
	}
	defer q.Close()
	found, set := contents{}, q.Select(context.Background(), true, nil, matchers...)
	var it chunkenc.Iterator
	for set.Next() {
		key := set.At().Labels().String()
		it = set.At().Iterator(it)
		for kind := it.Next(); kind != chunkenc.ValNone; kind = it.Next() {
			found[key] = append(found[key], sampleAt(it, kind))
		}
		if it.Err() != nil {
			return nil, it.Err()
		}
	}
	for _, warning := range set.Warnings() {
		if errors.As(warning, new(view.Gap)) {
			return found, errNoted
		}
	}
	return found, set.Err()
}

func sampleAt(it chunkenc.Iterator, kind chunkenc.ValueType) sample {
	var h tsdb.Histogram
	at := floatSample(it.At())
	switch kind {
	case chunkenc.ValHistogram:
		_, h.Int = it.AtHistogram(nil)
	case chunkenc.ValFloatHistogram:
		_, h.Float = it.AtFloatHistogram(nil)
	}
	if !h.IsZero() {
		at = histogramSample(at.t, h)
	}
	at.start = it.AtST()
	return at
}

func (s *store) dump(matchers ...*labels.Matcher) contents {
	s.t.Helper()
	found, err := s.read(math.MinInt64, math.MaxInt64, matchers...)
	s.must(err)
	return found
}

// expect checks all the raw samples of a metric.
func (s *store) expect(name string, want ...sample) {
	s.t.Helper()
	s.must(s.dump(named(name)).differences(contents{metric(name).String(): want}))
}

func (got contents) differences(want contents) error {
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
		g, w := got[key], want[key]
		for len(g) > 0 && len(w) > 0 && g[0] == w[0] {
			g, w = g[1:], w[1:]
		}
		if len(g)+len(w) > 0 {
			return fmt.Errorf("%s has %d samples, want %d; they part at\n%+v, want\n%+v", key, len(got[key]), len(want[key]), g[:min(1, len(g))], w[:min(1, len(w))])
		}
	}
	return nil
}

func (s *store) metricNames(mint, maxt int64, matchers ...*labels.Matcher) []string {
	s.t.Helper()
	q, err := s.Querier(mint, maxt)
	s.must(err)
	defer q.Close()
	names, _, err := q.LabelValues(s.t.Context(), "__name__", nil, matchers...)
	s.must(err)
	return names
}

// totals sums each column of each series' rollups, hourly and then daily, in the order of the selection.
func (s *store) totals(matchers ...*labels.Matcher) (totals [][downsample.NumColumns]float64, err error) {
	snapshot, err := s.Snapshot()
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	sel, err := snapshot.Select(downsample.Always, matchers...)
	if err != nil {
		return nil, err
	}
	for _, width := range []int64{hour, day} {
		var windows []downsample.Span
		all := snapshot.Span().Widen(width)
		for _, end := range every(width, all.Lo, all.Hi) {
			windows = append(windows, downsample.Span{Lo: end - width, Hi: end})
		}
		for i, series := range sel.Series {
			rows, err := sel.NewReader().Rows(i, downsample.NewPlan(windows, downsample.Demand{Need: downsample.AllColumns}, series.RolledThrough))
			if err != nil {
				return nil, err
			}
			rows.Expand(downsample.AllColumns)
			var total [downsample.NumColumns]float64
			for c, column := range rows.Values {
				for _, v := range column {
					total[c] += v
				}
			}
			totals = append(totals, total)
		}
	}
	return totals, nil
}

// expectRolled checks the number and the sum of the samples that a metric's rollups stand for.
func (s *store) expectRolled(name string, count, sum float64) {
	s.t.Helper()
	totals, err := s.totals(named(name))
	s.must(err)
	if len(totals) != 2 {
		s.t.Fatalf("found %d series of %s", len(totals)/2, name)
	}
	for _, total := range totals {
		if total[downsample.Count] != count || total[downsample.Sum] != sum {
			s.t.Fatalf("%s: rollups count %v and sum to %v, want %v and %v", name, total[downsample.Count], total[downsample.Sum], count, sum)
		}
	}
}

func byTime(a, b sample) int {
	return cmp.Or(cmp.Compare(a.t, b.t), cmp.Compare(a.bits, b.bits), cmp.Compare(a.detail, b.detail))
}
