package vfs

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var errDisk = errors.New("disk failed")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onDirAndMem(t *testing.T, test func(*testing.T, FS)) {
	t.Helper()
	folder, err := Dir(t.TempDir())
	check(t, err)
	t.Run("Dir", func(t *testing.T) { test(t, folder) })
	t.Run("Mem", func(t *testing.T) { test(t, NewMem()) })
}

func write(t *testing.T, f File, text string) {
	t.Helper()
	_, err := f.Write([]byte(text))
	check(t, err)
}

// contents spells a whole folder as "name=bytes name=bytes".
func contents(t *testing.T, folder FS) string {
	t.Helper()
	names, err := folder.List()
	check(t, err)
	for i, name := range names {
		data, err := ReadFile(folder, name)
		check(t, err)
		names[i] += "=" + string(data)
	}
	return strings.Join(names, " ")
}

func wantCrashOutcomes(t *testing.T, m *Mem, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(300) {
		outcome := contents(t, m.Crash(seed))
		if again := contents(t, m.Crash(seed)); again != outcome {
			t.Fatalf("seed %d left %q, then %q", seed, outcome, again)
		}
		seen[outcome] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Fatalf("crashes left %q, want %q", got, want)
	}
}

func TestFilesAreWrittenRenamedAndRemoved(t *testing.T) {
	onDirAndMem(t, func(t *testing.T, folder FS) {
		for _, name := range []string{"d", "c", "b", "a"} {
			check(t, WriteFile(folder, name, []byte(name+name)))
		}
		f, err := folder.Create("a")
		check(t, err)
		check(t, f.Close())
		if _, err := f.Write([]byte("x")); !errors.Is(err, fs.ErrClosed) {
			t.Errorf("write after Close: %v", err)
		}
		mapping, err := folder.Map("d")
		check(t, err)
		check(t, folder.Remove("d"))
		check(t, folder.Rename("b", "c"))
		if got := contents(t, folder); got != "a= c=bb" {
			t.Errorf("folder has %q", got)
		}
		if got := string(mapping.Bytes()); got != "dd" {
			t.Errorf("mapping of a removed file has %q", got)
		}
		check(t, mapping.Close())

		_, err = folder.Map("d")
		for _, err := range []error{err, folder.Remove("d"), folder.Rename("d", "e")} {
			if !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("missing file: %v", err)
			}
		}
	})
}

func TestLockIsExclusiveAndUnlisted(t *testing.T) {
	onDirAndMem(t, func(t *testing.T, folder FS) {
		for range 2 {
			lock, err := folder.Lock()
			check(t, err)
			if _, err := folder.Lock(); !errors.Is(err, ErrLocked) {
				t.Errorf("second lock: %v", err)
			}
			if got := contents(t, folder); got != "" {
				t.Errorf("folder has %q", got)
			}
			check(t, lock.Close())
		}
	})
}

func TestDirIsPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "data")
	folder, err := Dir(path)
	check(t, err)
	check(t, WriteFile(folder, "key", nil))
	for name, want := range map[string]fs.FileMode{".": 0o700, "key": 0o600} {
		info, err := os.Stat(filepath.Join(path, name))
		check(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %v, want %v", name, got, want)
		}
	}
	if _, err := Dir(filepath.Join(path, "key")); err == nil {
		t.Error("a file was taken for a folder")
	}
}

func TestCrashTearsOnlyUnsyncedBytes(t *testing.T) {
	m := NewMem()
	f, err := m.Create("f")
	check(t, err)
	write(t, f, "a")
	check(t, f.Sync())
	wantCrashOutcomes(t, m, "", "f=a")
	check(t, m.SyncDir())
	write(t, f, "bc")
	wantCrashOutcomes(t, m, "f=a", "f=ab", "f=abc", "f=a\x00", "f=a\x00\x00", "f=ab\x00")
}

func TestCrashKeepsAnyOfTheUnsyncedFolderChanges(t *testing.T) {
	m := NewMem()
	check(t, WriteFile(m, "a", []byte("1")))
	check(t, WriteFile(m, "b", []byte("2")))
	check(t, m.Rename("a", "c"))
	check(t, m.Remove("b"))
	wantCrashOutcomes(t, m, "a=1 b=2", "a=1", "b=2 c=1", "c=1")
}

func TestFailedSyncLosesBytesForGood(t *testing.T) {
	m := NewMem()
	f, err := m.Create("f")
	check(t, err)
	check(t, m.SyncDir())
	write(t, f, "a")
	m.SetFault(func(string, string) error { return errDisk })
	if err := f.Sync(); !errors.Is(err, errDisk) {
		t.Fatalf("sync: %v", err)
	}
	if n, err := f.Write([]byte("bc")); n != 1 || !errors.Is(err, errDisk) {
		t.Fatalf("write: %d, %v", n, err)
	}
	m.SetFault(nil)
	check(t, f.Sync())
	wantCrashOutcomes(t, m, "f=\x00b")
}

func TestWriteFileIsAtomicWhicheverCallFails(t *testing.T) {
	for _, failing := range []string{"create", "write", "sync", "close", "rename", "syncdir", "none"} {
		m := NewMem()
		check(t, WriteFile(m, "f", []byte("old")))
		crashNow := func() {
			for seed := range uint64(50) {
				if data, err := ReadFile(m.Crash(seed), "f"); string(data) != "old" && string(data) != "new" {
					t.Fatalf("%s failing, seed %d: file has %q, %v", failing, seed, data, err)
				}
			}
		}
		m.SetFault(func(op, _ string) error {
			crashNow()
			if op == failing {
				return errDisk
			}
			return nil
		})
		err := WriteFile(m, "f", []byte("new"))
		crashNow()
		if failing == "none" {
			check(t, err)
			wantCrashOutcomes(t, m, "f=new")
		} else if !errors.Is(err, errDisk) {
			t.Errorf("%s failing: %v", failing, err)
		}
	}
}

func TestFileThatIsSyncedOftenHasOnlyZerosAheadUntilClosed(t *testing.T) {
	folder, err := Dir(t.TempDir())
	check(t, err)
	f, err := folder.Create("log")
	check(t, err)
	want, wasAhead := "", false
	for i := range 2 * manySyncs {
		text := strings.Repeat(string(rune('A'+i)), 1+i*i*5)
		write(t, f, text)
		check(t, f.Sync())
		want += text
		got := strings.TrimPrefix(contents(t, folder), "log=")
		if strings.TrimRight(got, "\x00") != want || len(got) > 2*len(want) {
			t.Fatalf("after write %d, the file's %d bytes are not the %d that were written and a few zeros", i, len(got), len(want))
		}
		wasAhead = wasAhead || len(got) > len(want)
	}
	check(t, f.Close())
	if contents(t, folder) != "log="+want || !wasAhead {
		t.Errorf("the closed file is not what was written, or it was never filled ahead (%v)", wasAhead)
	}
	if f.Sync() == nil {
		t.Error("a closed file was synced")
	}
}
