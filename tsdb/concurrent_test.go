package tsdb_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

var stress = flag.Duration("stress", 2*time.Second, "how long to run every job of the store at once")

// An owner is the only one to change a metric, and so knows what it must hold whatever else runs.
type owner struct {
	*store
	*rand.Rand
	name string
	want map[int64]float64
}

// The times straddle two partitions, and never expire.
func (o *owner) someTimes() []int64 {
	first := epoch - 3*hour + o.Int64N(5*6)*10*minute
	return every(10*minute, first, first+(1+o.Int64N(12))*10*minute)
}

func (o *owner) change(ctx context.Context) (err error) {
	times, v := o.someTimes(), float64(o.IntN(1000))
	span := downsample.Closed(times[0], times[len(times)-1])
	switch o.IntN(4) {
	case 0:
		_, err = o.Delete(ctx, deletion(o.name, span))
		for _, t := range times {
			delete(o.want, t)
		}
		return err
	case 1:
		for _, t := range times {
			delete(o.want, t)
		}
		times = []int64{times[0], times[len(times)-1]}
		err = importInto(ctx, o.store, tsdb.ImportOptions{Replace: true}, func(b *tsdb.Batch) error { return add(b, o.name, v, times) })
	case 2:
		err = importInto(ctx, o.store, tsdb.ImportOptions{}, func(b *tsdb.Batch) error { return add(b, o.name, v, times) })
	default:
		err = o.resend(o.name, v, times...)
	}
	for _, t := range times {
		o.want[t] = v
	}
	return err
}

func (o *owner) check(s *store) error {
	var want []sample
	var sum float64
	for t, v := range o.want {
		want, sum = append(want, floatSample(t, v)), sum+v
	}
	slices.SortFunc(want, byTime)
	got, err := s.read(math.MinInt64, math.MaxInt64, named(o.name))
	if err == nil {
		err = got.differences(contents{metric(o.name).String(): want})
	}
	return errors.Join(err, checkTotal(s, o.name, downsample.Sum, sum, sum))
}

func checkTotal(s *store, name string, column downsample.Column, least, most float64) error {
	totals, err := s.totals(named(name))
	if len(totals) == 0 {
		totals = append(totals, [downsample.NumColumns]float64{})
	}
	for _, total := range totals {
		if got := total[column]; err == nil && (got < least || got > most) {
			err = fmt.Errorf("the rollups of %s add up to %v, want from %v to %v", name, got, least, most)
		}
	}
	return err
}

// resend writes as a sender does, who is turned away if an expiry begins meanwhile.
func (s *store) resend(name string, v float64, times ...int64) (err error) {
	for range 100 {
		if err = s.tryWrite(name, v, times...); !errors.Is(err, tsdb.ErrUnavailable) {
			break
		}
	}
	return err
}

func add(b *tsdb.Batch, name string, v float64, times []int64) (err error) {
	for _, t := range times {
		err = errors.Join(err, write{series: metric(name), t: t, v: v}.addTo(b))
	}
	return err
}

func importInto(ctx context.Context, s *store, opts tsdb.ImportOptions, fill func(*tsdb.Batch) error) error {
	imp, err := s.BeginImport(opts)
	if err != nil {
		return err
	}
	b := imp.Stage().NewBatch()
	if err = errors.Join(fill(b), b.CommitUnsynced()); err == nil {
		_, err = imp.Commit(ctx)
	}
	return errors.Join(err, imp.Close())
}

// addOnce adds the event with an ID, unless it is remembered.
func addOnce(b *tsdb.Batch, id uint64) error {
	ref := b.EventSeries(spell(metric("event")), visits)
	b.Decide(func(l *ledger.Ledger) error {
		if isNew, err := l.Mark(ledger.NewKey(id*0x9e3779b97f4a7c15, id), 1000*24*time.Hour, math.MaxInt); !isNew {
			return err
		}
		return b.AddEvent(ref, epoch+int64(id)*1000, 1, []uint64{id << 40})
	})
	return b.CheckTime(ref, epoch)
}

func TestEveryJobAtOnceLosesNothingAndBringsNothingBack(t *testing.T) {
	s := newStore(t, tsdb.Options{HeadBytes: 1, Retention: tsdb.Retention{Overrides: []tsdb.Override{expiring("rolled")}}})
	ctx, deadline, seed := t.Context(), time.Now().Add(*stress), rand.Uint64()
	t.Logf("seed %d", seed)
	s.now.Add(day)
	var running sync.WaitGroup
	repeat := func(job func() error) {
		running.Go(func() {
			for time.Now().Before(deadline) && !t.Failed() {
				if err := job(); err != nil {
					t.Error(err)
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	var owners []*owner
	for i := range uint64(4) {
		o := &owner{s, rand.New(rand.NewPCG(seed, i)), fmt.Sprint("owned", i), map[int64]float64{}}
		owners = append(owners, o)
		repeat(func() error { return errors.Join(o.change(ctx), o.check(s)) })
	}

	// Each event is both sent and imported.
	var events uint64
	repeat(func() error {
		events++
		imported := make(chan error)
		go func() {
			imported <- importInto(ctx, s, tsdb.ImportOptions{}, func(b *tsdb.Batch) error { return addOnce(b, events) })
		}()
		time.Sleep(time.Duration(events%4) * time.Millisecond)
		b, err := s.NewBatch(), tsdb.ErrUnavailable
		for try := 0; try < 100 && errors.Is(err, tsdb.ErrUnavailable); try++ {
			err = errors.Join(addOnce(b, events), b.Commit())
		}
		if clash := <-imported; !errors.Is(clash, tsdb.ErrUnavailable) {
			err = errors.Join(err, clash)
		}
		return errors.Join(err, checkTotal(s, "event", downsample.Count, float64(events), float64(events)))
	})

	// These samples expire as the clock runs. Every other one is imported, into hours that may have.
	var rolled float64
	repeat(func() error {
		now := s.now.Add(20 * minute)
		rolled += 2
		err := importInto(ctx, s, tsdb.ImportOptions{}, func(b *tsdb.Batch) error { return add(b, "rolled", 1, []int64{epoch - int64(rolled)*hour}) })
		return errors.Join(err, s.resend("rolled", 1, now), checkTotal(s, "rolled", downsample.Count, rolled, rolled))
	})

	// A replacement is always of six samples, and a query or a backup sees one version of them.
	version := func(s *store) error {
		got, err := s.read(math.MinInt64, math.MaxInt64, named("replaced"))
		if all := got[metric("replaced").String()]; len(all) != 6 || slices.ContainsFunc(all, func(s sample) bool { return s.bits != all[0].bits }) {
			return errors.Join(err, fmt.Errorf("a replacement is half done: %v", all))
		}
		return err
	}
	var versions int64
	replace := func() error {
		versions++
		period := downsample.Span{Lo: epoch - 4*hour, Hi: epoch + 4*hour}
		return importInto(ctx, s, tsdb.ImportOptions{Replace: true, Period: period}, func(b *tsdb.Batch) error {
			return add(b, "replaced", float64(versions), every(hour, epoch-3*hour+versions%1000, epoch+3*hour+versions%1000))
		})
	}
	s.must(replace())
	repeat(replace)
	repeat(func() error { return version(s) })
	repeat(func() error { return withBackup(ctx, s, version) })
	repeat(func() error { return s.Seal(ctx) })
	repeat(func() error { return s.Maintain(ctx) })
	repeat(func() error { return errors.Join(s.Purge(ctx), s.Compact(ctx, true)) })
	running.Wait()

	t.Logf("%d events and %d replacements", events, versions)
	s.must(s.reopen(s.fs.Crash(seed)))
	s.inEveryForm(func() {
		for _, o := range owners {
			s.must(o.check(s))
		}
		s.must(errors.Join(version(s), checkTotal(s, "event", downsample.Count, float64(events), float64(events)), checkTotal(s, "rolled", downsample.Count, rolled, rolled)))
	})
}

func expiring(name string) tsdb.Override {
	return tsdb.Override{Match: deletion(name, downsample.Always).Selectors[0], Lifetime: tsdb.Lifetime{Raw: 2 * time.Hour}}
}

// withBackup checks a store that is restored from a backup.
func withBackup(ctx context.Context, s *store, check func(*store) error) error {
	backup, err := s.Backup(ctx, nil)
	if err != nil {
		return err
	}
	restored := &store{t: s.t, fs: vfs.NewMem(), opts: s.opts}
	for _, f := range backup.Files {
		err = errors.Join(err, vfs.WriteFile(restored.fs, f.Name, f.Data))
	}
	if err = errors.Join(err, backup.Close(), restored.open()); err != nil {
		return err
	}
	return errors.Join(check(restored), restored.Close())
}
