package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want %q", err, cause)
	}
}

// contents are the files of a store, by name.
type contents map[string]string

// source serves the contents, whose bytes pass through wire.
func (c contents) source(keyID string, wire func(io.Reader) io.Reader) Source {
	return func(_ context.Context, held map[string]int64) (*Backup, Files, io.Reader, error) {
		b := &Backup{KeyID: keyID}
		var lacking Files
		var data bytes.Buffer
		for _, name := range slices.Sorted(maps.Keys(c)) {
			f := File{name, int64(len(c[name])), tsdb.Digest([]byte(c[name]))}
			b.Files = append(b.Files, f)
			if size, ok := held[f.Digest]; !ok || size != f.Size {
				lacking = append(lacking, f)
				data.WriteString(c[name])
			}
		}
		return b, lacking, wire(&data), nil
	}
}

type repository struct {
	*Repository
	t *testing.T
}

func newRepository(t *testing.T) repository {
	r, err := Open(t.TempDir(), "")
	check(t, err)
	return repository{r, t}
}

func (r repository) take(keyID string, c contents, wantCopied int) *Backup {
	r.t.Helper()
	b, copied, err := r.Take(r.t.Context(), c.source(keyID, iotest.HalfReader))
	check(r.t, err)
	if len(copied) != wantCopied {
		r.t.Errorf("copied %v, want %d files", copied, wantCopied)
	}
	return b
}

func (r repository) restore(id string) (contents, error) {
	fs, got := vfs.NewMem(), contents{}
	b, err := r.Find(r.t.Context(), id)
	if err == nil {
		err = r.Restore(r.t.Context(), b, fs)
	}
	names, _ := fs.List()
	for _, name := range names {
		data, _ := vfs.ReadFile(fs, name)
		got[name] = string(data)
	}
	return got, err
}

func (r repository) expect(id string, want contents) {
	r.t.Helper()
	if got, err := r.restore(id); err != nil || !maps.Equal(got, want) {
		r.t.Errorf("restored %v, %v; want %v", got, err, want)
	}
}

func (r repository) prune(keep, wantRemoved int, wantFreed int64) {
	r.t.Helper()
	if removed, freed, err := r.Prune(r.t.Context(), keep); err != nil || removed != wantRemoved || freed != wantFreed {
		r.t.Errorf("removed %d and freed %d, %v; want %d and %d", removed, freed, err, wantRemoved, wantFreed)
	}
}

func (r repository) flipByte(folder, name string) {
	path := filepath.Join(r.location, folder, name)
	data, err := os.ReadFile(path)
	check(r.t, err)
	data[len(data)/2] ^= 1
	check(r.t, os.WriteFile(path, data, 0o600))
}

var (
	monday  = contents{"1.raw": "shared", "2.raw": "old", "empty": "", "manifest": "mon"}
	tuesday = contents{"1.raw": "shared", "3.raw": "newer", "empty": "", "manifest": "tue"}
)

func TestBackupsShareFilesAndOutliveEachOther(t *testing.T) {
	r := newRepository(t)
	_, err := r.restore("")
	expectError(t, err, "there is no backup")
	first := r.take("key", monday, 4)
	second := r.take("key", tuesday, 2)
	r.expect(first.ID, monday)
	r.expect("", tuesday)
	r.prune(2, 0, 0)
	// A server that has lost its folder has a new key too.
	r.take("new key", contents{"manifest": "none"}, 1)
	r.prune(1, 1, int64(len("old"+"mon")))
	r.expect(second.ID, tuesday)
	_, err = r.restore(first.ID)
	expectError(t, err, "no backup in")
}

func TestAnInterruptedBackupHarmsNoneAndIsResumed(t *testing.T) {
	for size := range int64(len("newer" + "tue")) {
		r := newRepository(t)
		r.take("key", monday, 4)
		broken := errors.New("the server went away")
		_, _, err := r.Take(t.Context(), tuesday.source("key", func(data io.Reader) io.Reader {
			return io.MultiReader(io.LimitReader(data, size), iotest.ErrReader(broken))
		}))
		expectError(t, err, broken.Error())
		r.prune(1, 0, 0)
		r.expect("", monday)
		r.take("key", tuesday, 2-int(size)/len("newer"))
		r.expect("", tuesday)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestPruningSparesARunningBackupAndSweepsAnAbandonedOne(t *testing.T) {
	r := newRepository(t)
	r.take("key", monday, 4)
	_, _, err := r.Take(t.Context(), tuesday.source("key", func(data io.Reader) io.Reader {
		return readerFunc(func(p []byte) (int, error) {
			r.prune(1, 0, 0)
			return data.Read(p)
		})
	}))
	check(t, err)
	r.expect("", tuesday)

	longAgo := time.Now().Add(-2 * abandonedAfter)
	left := File{"4.raw", 4, tsdb.Digest([]byte("left"))}
	check(t, r.writeList(t.Context(), pendingFolder, &Backup{ID: longAgo.UTC().Format(idLayout), Files: Files{left}}))
	for _, name := range []string{left.Digest, partialPrefix + "x", "notes.txt"} {
		check(t, r.store.put(t.Context(), filesFolder, name, strings.NewReader("left"), 4))
		check(t, os.Chtimes(filepath.Join(r.location, filesFolder, name), longAgo, longAgo))
	}
	r.prune(2, 0, 4)
	if names, _ := r.store.list(t.Context(), filesFolder); len(names) != 7 || names["notes.txt"] == 0 {
		t.Errorf("left %v", names)
	}
}

func TestTheNewestBackupStaysTheNewestWhenTheClockGoesBack(t *testing.T) {
	r := newRepository(t)
	b := r.take("key", monday, 4)
	b.ID = time.Now().Add(time.Hour).UTC().Format(idLayout)
	check(t, r.writeList(t.Context(), backupsFolder, b))
	r.take("key", tuesday, 2)
	r.prune(1, 2, int64(len("old"+"mon")))
	r.expect("", tuesday)
}

func TestDamageIsFoundOnTheWayInAndOut(t *testing.T) {
	r := newRepository(t)
	_, _, err := r.Take(t.Context(), monday.source("key", func(io.Reader) io.Reader { return strings.NewReader("sharedOLDmon") }))
	expectError(t, err, "the server's 2.raw is damaged")
	b := r.take("key", monday, 3)

	r.flipByte(filesFolder, tsdb.Digest([]byte("old")))
	left, err := r.restore("")
	if expectError(t, err, "2.raw: its bytes do not match"); len(left) > 0 {
		t.Errorf("the failed restore left %v", left)
	}
	if removed, err := r.Scrub(t.Context()); removed != 1 || err != nil {
		t.Errorf("found %d damaged files, %v", removed, err)
	}
	if lacks, err := r.Lacks(t.Context(), b); lacks[0] != 1 || err != nil {
		t.Errorf("the backup lacks %v, %v", lacks, err)
	}
	newest := r.take("key", monday, 1)
	r.expect(b.ID, monday)

	r.flipByte(backupsFolder, newest.ID+listSuffix)
	_, err = r.restore("")
	expectError(t, err, newest.ID+".json is damaged")
	_, _, err = r.Prune(t.Context(), 1)
	expectError(t, err, "nothing was pruned")
	r.expect(b.ID, monday)
}

func TestNamesAndDigestsInAListAreNeverPaths(t *testing.T) {
	r := newRepository(t)
	b := r.take("key", contents{"manifest": "m", "../escaped": "x"}, 2)
	_, err := r.restore("")
	expectError(t, err, "not a plain name")
	b.Files = Files{{"manifest", 1, "../../elsewhere"}}
	check(t, r.writeList(t.Context(), backupsFolder, b))
	_, err = r.restore("")
	expectError(t, err, "no valid digest")
}

// Opening sends no request.
func TestABadLocationIsRefusedWithItsCause(t *testing.T) {
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_PROFILE"} {
		t.Setenv(name, "")
	}
	keys := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_CONFIG_FILE", keys)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", keys)
	const endpoint = "http://127.0.0.1:1"
	for _, c := range [][3]string{
		{"", "", "name a folder"},
		{"gs://bucket", "", "not at gs://"},
		{"s3://", endpoint, "name a bucket"},
		{"s3://bucket", "127.0.0.1:1", "a scheme and a host"},
		{"s3://bucket", endpoint, "AWS_ACCESS_KEY_ID"},
	} {
		_, err := Open(c[0], c[1])
		expectError(t, err, c[2])
	}
	check(t, os.WriteFile(keys, []byte("[default]\naws_access_key_id = a\naws_secret_access_key = b\n"), 0o600))
	_, err := Open("s3://bucket/prefix", endpoint)
	check(t, err)
}
