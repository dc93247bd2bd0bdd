package tsdb_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

func TestARestoreThatStopsAnywhereIsNeverServedInPart(t *testing.T) {
	s := newStore(t, tsdb.Options{Manual: true})
	s.write("m", 1, epoch-1)
	backup, err := s.Backup(t.Context(), nil)
	s.must(err)
	defer backup.Close()
	var names []string
	for _, f := range backup.Files {
		names = append(names, f.Name)
	}
	restore := func(fs vfs.FS) error {
		return tsdb.Restore(fs, names, func(i int, to io.Writer) error {
			_, err := to.Write(backup.Files[i].Data)
			return err
		})
	}
	want := s.dump()
	s.must(s.Close())
	// Whatever was left is whole, or has none of the backup's files, or is refused; and then a second try works.
	check := func(fs *vfs.Mem) {
		left, err := fs.List()
		s.must(err)
		if slices.ContainsFunc(left, func(name string) bool { return slices.Contains(names, name) }) && s.reopen(fs) == nil {
			s.must(errors.Join(s.dump().differences(want), s.Close()))
			return
		}
		s.must(restore(fs))
		s.must(s.reopen(fs))
		s.must(errors.Join(s.dump().differences(want), s.Close()))
	}
	for failAt, done := 1, false; !done; failAt++ {
		fs, calls := vfs.NewMem(), 0
		var crashes []*vfs.Mem
		fs.SetFault(func(string, string) error {
			if calls++; calls < failAt {
				return nil
			}
			// Power may also go while the failure is being cleaned up.
			for seed := range uint64(3) {
				crashes = append(crashes, fs.Crash(seed))
			}
			if calls == failAt {
				return syscall.EIO
			}
			return nil
		})
		_ = restore(fs)
		fs.SetFault(nil)
		done = calls < failAt
		for _, crashed := range append(crashes, fs.Crash(0)) {
			check(crashed)
		}
	}
}

func TestRestoreTakesOnlyPlainNamesAndAnEmptyFolder(t *testing.T) {
	restore := func(fs vfs.FS, names ...string) error {
		return tsdb.Restore(fs, names, func(int, io.Writer) error { return nil })
	}
	for _, name := range []string{"../x", "a/b", `a\b`, "/etc", "..", "", "a\nb", "lock", "Manifest"} {
		fs := vfs.NewMem()
		if err := restore(fs, "manifest", name); err == nil || !strings.Contains(err.Error(), "not a plain name") {
			t.Errorf("%q: got %v", name, err)
		}
	}
	for _, name := range []string{"manifest", "notes.txt"} {
		fs := vfs.NewMem()
		if err := vfs.WriteFile(fs, name, []byte("mine")); err != nil {
			t.Fatal(err)
		}
		err := restore(fs, "manifest")
		if text, _ := vfs.ReadFile(fs, name); err == nil || !strings.Contains(err.Error(), "not empty") || string(text) != "mine" {
			t.Errorf("%s: got %v, and it now holds %q", name, err, text)
		}
	}
}
