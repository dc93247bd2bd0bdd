package tsdb_test

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/metadata"
	"github.com/prometheus/prometheus/storage"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

func (s *store) file(fs *vfs.Mem, name string) []byte {
	data, err := vfs.ReadFile(fs, name)
	s.must(err)
	return data
}

// openAltered opens a copy of a folder in which the named files have been changed.
func (s *store) openAltered(fs *vfs.Mem, alter func([]byte) []byte, names ...string) error {
	fs = fs.Crash(0)
	for _, name := range names {
		s.must(vfs.WriteFile(fs, name, alter(s.file(fs, name))))
	}
	return s.reopen(fs)
}

func flip(at int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[at] ^= 1 << (at % 8)
		return data
	}
}

func garbage(data []byte) []byte { return bytes.Repeat([]byte{0xa5}, len(data)) }

func TestAWriteWhoseFsyncFailsIsSealedInstead(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	failed := false
	s.fs.SetFault(func(op, _ string) error {
		if op == "sync" && !failed {
			failed = true
			return errDisk
		}
		return nil
	})
	s.write("a", 1, epoch)
	s.must(s.reopen(s.fs.Crash(0)))
	s.expect("a", constant(1, epoch)...)
	if len(s.files(".raw")) != 1 {
		t.Error("the write was not sealed")
	}
}

func TestWritesFailWithTheDiskAndResumeUnaided(t *testing.T) {
	for _, failing := range []string{"write", "sync", "create write sync syncdir rename remove map close"} {
		t.Run(failing, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T) {
				s, now := newStore(t, tsdb.Options{Now: time.Now}), time.Now().UnixMilli()
				s.write("a", 1, now)
				s.seal()
				s.write("a", 1, now+1)
				s.fs.SetFault(func(op, _ string) error {
					if slices.Contains(strings.Fields(failing), op) {
						return errDisk
					}
					return nil
				})
				for range 20 {
					if err := s.tryWrite("refused", 1, now); !errors.Is(err, tsdb.ErrUnavailable) || !errors.Is(err, errDisk) {
						t.Fatalf("Commit gives %v, want ErrUnavailable and its cause", err)
					}
					s.expect("a", constant(1, now, now+1)...)
					time.Sleep(5 * time.Minute)
				}
				s.fs.SetFault(nil)
				time.Sleep(2 * time.Second)
				s.write("a", 1, now+2)
				s.compact()
				s.expectFiles(1)
				s.must(s.reopen(s.fs.Crash(0)))
				s.expect("a", constant(1, now, now+1, now+2)...)
			})
		})
	}
}

func TestUnfinishedLogTailIsLeftOut(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	fs, log := s.fs, s.files(".log")[0]
	s.write("a", 1, epoch)
	whole := len(s.file(fs, log))
	s.write("a", 1, epoch+1)
	for cut := whole; cut < len(s.file(fs, log)); cut++ {
		for _, zeros := range []int{0, 4096} {
			s.must(s.openAltered(fs, func(data []byte) []byte { return append(data[:cut], make([]byte, zeros)...) }, log))
			s.write("a", 1, epoch+2)
			s.restart()
			s.expect("a", constant(1, epoch, epoch+2)...)
		}
	}
}

func TestDamagedLogServesWhatPrecedesAndKeepsACopy(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	fs, log := s.fs, s.files(".log")[0]
	s.write("a", 1, epoch)
	lo := len(s.file(fs, log))
	s.write("a", 1, epoch+1)
	hi := len(s.file(fs, log))
	s.write("a", 1, epoch+2)
	for at := lo; at < hi; at++ {
		s.must(s.openAltered(fs, flip(at), log))
		s.compact()
		s.restart()
		s.expect("a", floatSample(epoch, 1))
		if !bytes.Equal(s.file(s.fs, log+".damaged"), flip(at)(s.file(fs, log))) {
			t.Fatalf("byte %d: the copy differs from the damaged log", at)
		}
	}
}

func TestFlippedBitNeverGivesAWrongAnswer(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	for i, finish := range []func(){s.compact, s.seal} {
		b := s.NewBatch()
		b.SetMetadata("a", metadata.Metadata{Help: "Some help."})
		for j, at := range every(25*minute, epoch+int64(i)*5*hour, epoch+int64(i+1)*5*hour) {
			s.must(write{series: metric("a"), t: at, v: float64(j * j % 7)}.addTo(b))
			s.must(write{series: metric("event"), t: at, v: 1, user: uint64(j) << 50}.addTo(b))
		}
		s.must(b.Commit())
		finish()
	}
	answer := func() (string, error) {
		samples, rawErr := s.read(math.MinInt64, math.MaxInt64)
		totals, err := s.totals()
		return fmt.Sprint(samples, totals, s.Metadata(), s.SketchKey()), errors.Join(rawErr, err)
	}
	want, err := answer()
	s.must(err)
	fs := s.fs
	for _, name := range s.files("") {
		size, noticed := len(s.file(fs, name)), 0
		for at := range size {
			for _, alter := range []func([]byte) []byte{flip(at), func(data []byte) []byte { return data[:at] }} {
				if s.openAltered(fs, alter, name) != nil {
					noticed++
				} else if got, err := answer(); errors.Is(err, tsdb.ErrCorrupt) {
					noticed++
				} else if err != nil || got != want {
					t.Fatalf("%s, byte %d: got %v, %s\nwant %s", name, at, err, got, want)
				}
			}
		}
		if noticed < size {
			t.Errorf("%s: only %d alterations were noticed, so the test reads too little", name, noticed)
		}
	}
}

func TestOpenRefuses(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	b, rule := s.NewBatch(), downsample.Rule{Kind: downsample.KindEvent, Unique: []string{"user"}}
	s.must(b.AddEvent(b.EventSeries(spell(metric("a")), rule.Fold()), epoch, 1, []uint64{1}))
	s.must(b.Commit())
	s.seal()
	if err := s.open(); !errors.Is(err, vfs.ErrLocked) {
		t.Errorf("a second Open gives %v, want ErrLocked", err)
	}
	fs := s.fs
	for _, name := range append(s.files(".raw"), s.files(".roll")[0], "manifest", "sketch.key") {
		without := fs.Crash(0)
		s.must(without.Remove(name))
		if err := s.reopen(without); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("Open without %s gives %v", name, err)
		}
	}
	future := `{"format":999,"blocks":{}}`
	err := s.openAltered(fs, func([]byte) []byte {
		return fmt.Appendf(nil, "%s\ncrc32c %08x\n", future, crc32.Checksum([]byte(future), crc32.MakeTable(crc32.Castagnoli)))
	}, "manifest")
	if err == nil || !strings.Contains(err.Error(), "format 999") || len(s.files(".raw")) != 1 {
		t.Errorf("Open of a later format gives %v, and leaves %v", err, s.files(""))
	}
}

func TestQueriesReadOnlyTheFilesTheyNeed(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.write("old", 1, every(hour, epoch-90*day, epoch-80*day)...)
	s.write("steady", 1, every(hour, epoch-90*day, epoch)...)
	s.compact()
	fs, raws, rolls := s.fs, s.files(".raw"), s.files(".roll")
	expectCorrupt := func() {
		if _, err := s.read(0, epoch); !errors.Is(err, tsdb.ErrCorrupt) {
			t.Fatalf("reading garbage gives %v, want ErrCorrupt", err)
		}
	}

	s.must(s.openAltered(fs, garbage, raws...))
	expectCorrupt()
	s.expectRolled("steady", 90*24, 90*24)
	all, recent, matched := s.metricNames(epoch-90*day, epoch), s.metricNames(epoch-79*day, epoch), s.metricNames(0, epoch, named("old"))
	q, err := s.Querier(epoch-90*day, epoch)
	s.must(err)
	names, _, err := q.LabelNames(t.Context(), nil)
	s.must(err)
	for set := q.Select(t.Context(), true, &storage.SelectHints{End: epoch, Func: "series"}, named("old")); set.Next(); {
		names = append(names, set.At().Labels().Get("__name__"))
	}
	s.must(q.Close())
	if got, want := fmt.Sprint(all, recent, matched, names), "[old steady] [steady] [old] [__name__ old]"; got != want {
		t.Errorf("look-ups give %s, want %s", got, want)
	}

	s.must(s.openAltered(fs, garbage, raws[0], rolls[0], raws[1], rolls[1]))
	expectCorrupt()
	got, err := s.read(epoch-day+1, epoch)
	s.must(err)
	s.must(got.differences(contents{metric("steady").String(): constant(1, every(hour, epoch-day, epoch)...)}))
}
