package tsdb_test

import (
	"errors"
	"slices"
	"strconv"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

var simulatedMetrics = []string{"counter", "constant", "gauge", "odd", "histogram", "mixed", "event", "traced"}

// A change is a batch, a deletion or an import: it removes some earlier writes, and adds its own.
type change struct {
	// The mark is among the writes, or else is removed.
	mark    write
	removes func(write) bool
	writes  []write
}

func (s *simulation) record(c change, outcome fate, err error) error {
	if err != nil {
		if outcome = unknown; !errors.Is(err, tsdb.ErrUnavailable) {
			s.t.Fatalf("got %v, want ErrUnavailable", err)
		}
	}
	s.changes, s.fates = append(s.changes, c), append(s.fates, outcome)
	return err
}

// fill adds a mark and random writes, none of them at or before a time, to a batch.
func (s *simulation) fill(b *tsdb.Batch, after int64) change {
	mark := write{series: metric("batch"), t: epoch - 3*day + int64(len(s.changes))}
	s.must(mark.addTo(b))
	writes := []write{mark}
	for range 1 + s.IntN(3) {
		start, step, count := s.randomTime(), pick[int64](s.Rand, 0, 1, 15_000, 15_000, 20*minute, -20*minute), s.Int64N(pick[int64](s.Rand, 4, 30))
		for range 1 + s.IntN(4) {
			series := labels.FromStrings("__name__", pick(s.Rand, simulatedMetrics...), "id", strconv.Itoa(s.IntN(2)))
			for i := range count {
				w := randomWrite(s.Rand, series, start+i*step)
				if w.t <= after {
					continue
				}
				if err := w.addTo(b); err == nil {
					writes = append(writes, w)
				} else if w.t > s.horizon {
					s.t.Fatal(err)
				}
			}
		}
	}
	return change{mark: mark, writes: writes}
}

func (s *simulation) commit() error {
	c := s.fill(s.batch, downsample.Never)
	if s.IntN(5) == 0 {
		return s.record(c, visible, s.batch.CommitUnsynced())
	}
	return s.record(c, durable, s.batch.Commit())
}

func (s *simulation) delete() {
	a, b := s.randomEdge(), s.randomEdge()
	span := downsample.Span{Lo: min(a, b), Hi: max(a, b)}
	if span.Empty() {
		return
	}
	mark := write{series: labels.FromStrings("__name__", "batch", "deletion", strconv.Itoa(len(s.changes))), t: span.Hi}
	s.must(mark.addTo(s.batch))
	s.must(s.batch.Commit())
	span = pick(s.Rand, span, span, span, downsample.Always, downsample.Span{Lo: span.Lo, Hi: downsample.Forever})

	names := pick(s.Rand, simulatedMetrics...) + "|" + pick(s.Rand, "event", "histogram", "counter|gauge|odd|mixed|traced")
	selector := []*labels.Matcher{labels.MustNewMatcher(labels.MatchRegexp, "__name__", names), labels.MustNewMatcher(labels.MatchNotEqual, "id", strconv.Itoa(s.IntN(4)))}
	removes := func(w write) bool {
		if !selector[0].Matches(w.series.Get("__name__")) || !selector[1].Matches(w.series.Get("id")) {
			return false
		}
		if w.is("event") {
			return downsample.Ceil(span.Lo, minute) <= w.t && w.t < downsample.Ceil(span.Hi, minute)
		}
		return span.Contains(w.t)
	}
	ofMark := []*labels.Matcher{labels.MustNewMatcher(labels.MatchEqual, "deletion", mark.series.Get("deletion"))}
	s.disturb(func() error {
		_, err := s.Delete(s.t.Context(), tsdb.Deletion{Selectors: [][]*labels.Matcher{selector, ofMark}, Span: span})
		return s.record(change{mark: mark, removes: removes}, durable, err)
	})
}

// randomEdge is a whole hour where raw samples may be gone.
func (s *simulation) randomEdge() int64 {
	t := s.randomTime()
	if t < s.horizon {
		return downsample.Floor(t, hour)
	}
	return t
}

func (s *simulation) importSome() error {
	replace := s.IntN(2) == 0
	imp, err := s.BeginImport(tsdb.ImportOptions{Replace: replace})
	s.must(err)
	defer imp.Close()
	b := imp.Stage().NewBatch()
	c := s.fill(b, s.horizon)
	if replace {
		periods := map[string]downsample.Span{}
		for _, w := range c.writes {
			span := downsample.Closed(w.t, w.t)
			if row := downsample.Floor(w.t, minute); w.is("event") {
				span = downsample.Closed(row, row+minute-1)
			}
			if name := w.series.Get("__name__"); name != "traced" {
				periods[name] = periods[name].Hull(span)
			}
		}
		c.removes = func(w write) bool { return periods[w.series.Get("__name__")].Contains(w.t) }
	}
	if err = b.CommitUnsynced(); err == nil {
		_, err = imp.Commit(s.t.Context())
	}
	return s.record(c, durable, err)
}

// survivors returns the writes that the store has. A power loss settles the fates of their changes.
func (s *simulation) survivors(settle bool) (writes []write) {
	marks := s.dump(named("batch"))
	for i, c := range s.changes {
		there := slices.Contains(marks[c.mark.series.String()], c.mark.sample())
		if c.writes == nil {
			if there = !there; !there {
				writes = append(writes, c.mark)
			}
		}
		if s.fates[i] != unknown && there == (s.fates[i] == lost) {
			s.t.Fatalf("change %d has fate %d, yet its presence is %t", i, s.fates[i], there)
		}
		if there && c.removes != nil {
			writes = slices.DeleteFunc(writes, c.removes)
		}
		if there {
			writes = append(writes, c.writes...)
		}
		if settle {
			s.fates[i] = map[bool]fate{true: durable, false: lost}[there]
		}
	}
	return writes
}

// A pendingBackup is read only some steps after it was taken.
type pendingBackup struct {
	*tsdb.Backup
	fates []fate
}

func (s *simulation) backUpOrRestore() {
	if s.backup != nil {
		s.restore()
		return
	}
	s.disturb(func() error {
		backup, err := s.Backup(s.t.Context(), nil)
		if err == nil {
			s.backup = &pendingBackup{backup, slices.Clone(s.fates)}
		}
		return err
	})
}

// restore checks that the pending backup has what the store had when it was taken.
func (s *simulation) restore() {
	if s.backup == nil {
		return
	}
	restored := &store{t: s.t, fs: vfs.NewMem(), opts: s.opts}
	restored.now.Store(s.now.Load())
	for _, f := range s.backup.Files {
		if tsdb.Digest(f.Data) != f.Digest {
			s.t.Fatalf("%s has another digest than it is said to", f.Name)
		}
		s.must(vfs.WriteFile(restored.fs, f.Name, f.Data))
	}
	s.must(errors.Join(s.backup.Close(), restored.open()))
	defer restored.Close()
	if *restored.SketchKey() != *s.SketchKey() {
		s.t.Fatal("the backup has another sketch key")
	}
	then := *s
	then.store, then.changes, then.fates = restored, s.changes[:len(s.backup.fates)], s.backup.fates
	s.backup = nil
	then.check()
}
