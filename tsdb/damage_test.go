package tsdb_test

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/metadata"
	"github.com/prometheus/prometheus/storage"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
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
	fs = fs.Crash(0)
	for cut := whole; cut < len(s.file(fs, log)); cut++ {
		for _, zeros := range []int{0, 4096} {
			s.must(s.openAltered(fs, func(data []byte) []byte { return append(data[:cut], make([]byte, zeros)...) }, log))
			s.write("a", 1, epoch+2)
			s.restart()
			s.expect("a", constant(1, epoch, epoch+2)...)
		}
	}
}

func TestDamagedLogLosesOnlyItsRecordAndIsKept(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	fs, log := s.fs, s.files(".log")[0]
	s.write("a", 1, epoch-3)
	lo := len(s.file(fs, log))
	s.write("named in the damage", 2, epoch-2)
	hi := len(s.file(fs, log))
	b := s.NewBatch()
	s.must(write{series: metric("named in the damage"), t: epoch - 1, v: 2}.addTo(b))
	s.must(write{series: metric("a"), t: epoch, v: 1}.addTo(b))
	s.must(b.Commit())
	s.write("named in the damage", 2, epoch)
	want := contents{metric("a").String(): constant(1, epoch-3, epoch), metric("named in the damage").String(): constant(2, epoch-1, epoch)}
	fs = fs.Crash(0)
	for at := lo; at < hi; at++ {
		s.must(s.openAltered(fs, flip(at), log))
		s.compact()
		s.restart()
		got, err := s.read(math.MinInt64, math.MaxInt64)
		if err := got.differences(want); err != nil {
			t.Fatalf("byte %d: %v", at, err)
		}
		if !errors.Is(err, errNoted) || !bytes.Equal(s.file(s.fs, log), flip(at)(s.file(fs, log))) {
			t.Fatalf("byte %d: got %v, want a warning and the damaged log kept", at, err)
		}
	}
	s.must(s.fs.Remove(s.SetAside()[0].Note()))
	s.maintain()
	s.expect("a", constant(1, epoch-3, epoch)...)
	s.restart()
	s.compact()
	s.expectFiles(1)
}

func TestSamplesWhoseNamesAreBothDamagedGoToNoOtherSeries(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	fs, log := s.fs, s.files(".log")[0]
	s.write("a", 1, epoch-3)
	var ends []int
	for i := range int64(2) {
		s.write("nameless", 2, epoch-3+i)
		ends = append(ends, len(s.file(fs, log))-1)
	}
	b := s.NewBatch()
	s.must(write{series: metric("nameless"), t: epoch - 1, v: 2, start: 5}.addTo(b))
	s.must(write{series: metric("a"), t: epoch, v: 1}.addTo(b))
	s.must(b.Commit())
	s.must(s.openAltered(fs.Crash(0), func(data []byte) []byte { return flip(ends[0])(flip(ends[1])(data)) }, log))
	got, err := s.read(math.MinInt64, math.MaxInt64)
	if wrong := got.differences(contents{metric("a").String(): constant(1, epoch-3, epoch)}); wrong != nil || !errors.Is(err, errNoted) {
		t.Errorf("%v, with the warning %v", wrong, err)
	}
}

func TestDamageToTheLastRecordOfAnIdleLogIsNoticed(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		s := newStore(t, tsdb.Options{})
		fs, log := s.fs, s.files(".log")[0]
		s.write("a", 1, epoch)
		end := len(s.file(fs, log))
		time.Sleep(2 * time.Second)
		s.must(s.openAltered(fs, flip(end-1), log))
		if _, err := s.read(0, epoch); !errors.Is(err, errNoted) {
			t.Errorf("got %v, want a warning", err)
		}
	})
}

// fillEveryKindOfFile leaves a compacted block, a young one, metadata and a checkpoint.
func (s *store) fillEveryKindOfFile() {
	for i, finish := range []func(){s.compact, s.seal} {
		b := s.NewBatch()
		b.SetMetadata("a", metadata.Metadata{Help: "Some help."})
		b.Decide(func(l *ledger.Ledger) error { return l.Set(ledger.NewKey(1, 1), ledger.Value{7}, time.Hour, 10) })
		for j, at := range every(25*minute, epoch+int64(i)*5*hour, epoch+int64(i+1)*5*hour) {
			s.must(write{series: metric("a"), t: at, v: float64(j * j % 7)}.addTo(b))
			s.must(write{series: metric("event"), t: at, v: 1, user: uint64(j) << 50}.addTo(b))
		}
		s.must(b.Commit())
		finish()
	}
}

func (s *store) answer() (string, error) {
	samples, rawErr := s.read(math.MinInt64, math.MaxInt64)
	totals, err := s.totals()
	// Rollups of several blocks are more rows, but hold the same.
	var sums []float64
	for _, total := range totals {
		sums = append(sums, total[downsample.Count], total[downsample.Sum])
	}
	slices.Sort(sums)
	return fmt.Sprint(samples, sums, s.SketchKey()), errors.Join(rawErr, err)
}

func TestFlippedBitNeverGivesAWrongAnswerNorStopsTheStore(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.fillEveryKindOfFile()
	want, err := s.answer()
	s.must(err)
	fs := s.fs
	for _, name := range slices.DeleteFunc(s.files(""), func(name string) bool { return name == "reserve" }) {
		size, whole := len(s.file(fs, name)), 0
		for at := 0; at < size; at += 1 + size/400 {
			for _, alter := range []func([]byte) []byte{flip(at), func(data []byte) []byte { return data[:at] }} {
				s.must(s.openAltered(fs, alter, name))
				if got, err := s.answer(); got != want && !errors.Is(err, tsdb.ErrCorrupt) && !errors.Is(err, errNoted) {
					t.Fatalf("%s, byte %d: got %v, %s\nwant %s", name, at, err, got, want)
				}
				s.maintain()
				s.restart()
				switch got, err := s.answer(); {
				case err == nil && got == want:
					whole++
				case !strings.Contains(name, ".r") || !errors.Is(err, errNoted) || errors.Is(err, tsdb.ErrCorrupt) || !bytes.Equal(s.file(s.fs, name), alter(s.file(fs, name))):
					t.Fatalf("%s, byte %d, once mended: got %v, %s\nwant %s, or a warning and the file kept", name, at, err, got, want)
				}
			}
		}
		if whole == 0 && size > 0 && !strings.HasSuffix(name, ".raw") {
			t.Errorf("%s: no damage to it was ever mended", name)
		}
	}
}

func TestVerifyRebuildsRollupsAndReportsWhatIsLost(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.fillEveryKindOfFile()
	want, err := s.answer()
	s.must(err)
	verify := func(name string) tsdb.Verdict {
		t.Helper()
		s.must(s.Close())
		if name != "" {
			s.must(vfs.WriteFile(s.fs, name, flip(3)(s.file(s.fs, name))))
		}
		verdict, err := tsdb.Verify(t.Context(), s.fs, s.opts)
		s.must(errors.Join(err, s.open()))
		return verdict
	}
	if v := verify(""); v.Blocks != 2 || len(v.Damage)+len(v.Mended) > 0 {
		t.Errorf("a sound folder gives %+v", v)
	}
	if v := verify("manifest"); len(v.Damage) > 0 || len(v.Mended) != 1 {
		t.Errorf("a damaged manifest gives %+v", v)
	}
	if v := verify(s.files(".roll")[0]); len(v.Damage) != 1 || !v.Damage[0].Lost.Empty() {
		t.Errorf("damaged rollups give %+v", v)
	}
	if got, err := s.answer(); got != want || err != nil {
		t.Errorf("got %v, %s\nwant %s", err, got, want)
	}
	if v := verify(s.files(".raw")[1]); len(v.Damage) != 2 || !v.Damage[1].Lost.Contains(epoch+7*hour) || v.Damage[1].Lost.Contains(epoch+hour) {
		t.Errorf("damaged samples give %+v", v)
	}
	if _, err := s.read(epoch, epoch+4*hour); err != nil {
		t.Errorf("a query beside the loss gives %v", err)
	}
}

func TestDamageThatNoQueryMeetsIsFoundInTime(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.fillEveryKindOfFile()
	s.compact()
	s.must(s.openAltered(s.fs, flip(3), s.files(".roll")[0]))
	s.now.Add(hour)
	if s.maintain(); len(s.SetAside()) != 1 || !s.SetAside()[0].Lost.Empty() {
		t.Errorf("found %+v", s.SetAside())
	}
}

// Reading a mapped page that the disk cannot give is a fault, as it is for one past a file's end.
func TestUnreadablePageIsDamage(t *testing.T) {
	dir := t.TempDir()
	folder, err := vfs.Dir(dir)
	s := &store{t: t}
	s.must(err)
	s.DB, err = tsdb.Open(folder, tsdb.Options{Manual: true})
	s.must(err)
	defer s.Close()
	s.write("a", 1, epoch)
	s.seal()
	files, err := filepath.Glob(filepath.Join(dir, "*.raw"))
	s.must(errors.Join(err, os.Truncate(files[0], 0)))
	if _, err := s.read(0, epoch); !errors.Is(err, tsdb.ErrCorrupt) {
		t.Errorf("got %v, want ErrCorrupt", err)
	}
	s.maintain()
	if _, err := s.read(0, epoch); !errors.Is(err, errNoted) {
		t.Errorf("got %v, want a warning", err)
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
	for _, name := range []string{"manifest", "sketch.key"} {
		without := fs.Crash(0)
		s.must(errors.Join(without.Remove(name), without.Remove(name+".copy")))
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
	expectCorrupt()

	s.must(s.openAltered(fs, garbage, raws[0], rolls[0], raws[1], rolls[1]))
	expectCorrupt()
	got, err := s.read(epoch-day+1, epoch)
	s.must(err)
	s.must(got.differences(contents{metric("steady").String(): constant(1, every(hour, epoch-day, epoch)...)}))
}

func TestALostLedgerFileIsForgottenWithItsNote(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.fillEveryKindOfFile()
	s.must(errors.Join(s.Close(), s.fs.Remove(s.files(".ledger")[0]), s.open()))
	s.must(withBackup(t.Context(), s, func(restored *store) error {
		if damage := restored.SetAside(); len(damage) > 0 {
			t.Errorf("the backup has the damage %+v", damage)
		}
		return nil
	}))
	s.must(s.fs.Remove(s.SetAside()[0].Note()))
	s.maintain()
	s.must(withBackup(t.Context(), s, func(*store) error { return nil }))
	if s.restart(); len(s.SetAside()) > 0 {
		t.Errorf("the note is back: %+v", s.SetAside())
	}
}

func TestSalvageKeepsToTheMemoryBudget(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.scrape(10_000)
	s.compact()
	s.opts.Memory = tight.Memory
	s.must(s.openAltered(s.fs, flip(3), s.files(".roll")[0]))
	s.must(withBackup(t.Context(), s, func(restored *store) error {
		if series, _ := restored.count("steady"); series != 10_000 || len(restored.files(".raw")) < 2 {
			t.Errorf("%d series were saved, in %v", series, restored.files(".raw"))
		}
		return nil
	}))
}
