package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// succeed runs a command, and returns what it printed.
func (s *store) succeed(args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.run(strings.Join(args, " "))
	if err != nil {
		s.t.Fatalf("%s: %v: %s", args, err, stderr)
	}
	return stdout
}

func (s *store) asAdmin() string {
	token, err := os.ReadFile(filepath.Join(s.data, "admin.token"))
	check(s.t, err)
	return "--token=" + strings.TrimSpace(string(token))
}

// number returns the result of a query that has one.
func (s *store) number(query string, seconds int) int {
	s.t.Helper()
	_, text, _ := strings.Cut(s.succeed("query", query, "--time", strconv.Itoa(seconds)), "\n")
	n, err := strconv.Atoi(strings.TrimSpace(text))
	check(s.t, err)
	return n
}

// backUp returns the ID of a new backup, and the files that it has and that it copied.
func (s *store) backUp(args ...string) (id string, files, copied int) {
	s.t.Helper()
	said := s.succeed(append([]string{"backup", s.asAdmin()}, args...)...)
	found := regexp.MustCompile(`backup (\S+) .* Copied (\d+) of its (\d+) files`).FindStringSubmatch(said)
	if found == nil {
		s.t.Fatalf("backup said %q", said)
	}
	copied, _ = strconv.Atoi(found[2])
	files, _ = strconv.Atoi(found[3])
	return found[1], files, copied
}

func (s *store) restored(settings string, args ...string) *store {
	s.t.Helper()
	data := filepath.Join(s.t.TempDir(), "new")
	s.succeed(append([]string{"restore", "--data", data}, args...)...)
	expectPrivate(s.t, data)
	return openStore(s.t, data, settings)
}

func expectPrivate(t *testing.T, dir string) {
	t.Helper()
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestABackupIsOneMomentOfAServerThatIsBeingWritten(t *testing.T) {
	s, to := newStore(t), filepath.Join(t.TempDir(), "backups")
	var acknowledged atomic.Int64
	var stop atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stop.Store(true)
	keepPosting := func(path string, body func() string, done func()) {
		for !stop.Load() {
			reply, err := http.Post(s.url+path, "application/json", strings.NewReader(body()))
			if err != nil || reply.Body.Close() != nil || reply.StatusCode >= 300 {
				t.Errorf("%s: %v, %v", path, reply, err)
				return
			}
			done()
		}
	}
	writers.Go(func() {
		keepPosting("/api/put", func() string {
			return fmt.Sprintf(`[{"metric":"a","timestamp":%[1]d,"value":%[1]d},{"metric":"b","timestamp":%[1]d,"value":%[1]d}]`, acknowledged.Load()+1)
		}, func() { acknowledged.Add(1) })
	})
	writers.Go(func() { keepPosting("/v1/admin/compact", func() string { return "" }, func() {}) })

	s.expectFailure("backup "+to, "admin")
	least := map[string]int{}
	for range 3 {
		before := acknowledged.Load()
		id, _, _ := s.backUp(to)
		least[id] = int(before)
	}
	stop.Store(true)
	expectPrivate(t, to)
	for id, before := range least {
		r := s.restored("", to, "--backup", id)
		n, sum := r.number("sum(count_over_time(a[1d]))", 86400), r.number("sum(sum_over_time(b[1d]))", 86400)
		if n < before || sum != n*(n+1)/2 {
			t.Errorf("%s: a has %d samples of at least %d, and b's sum to %d", id, n, before, sum)
		}
	}
}

func TestBackupsAreIncrementalAndKeepTheSketchKey(t *testing.T) {
	const rule = "rollups: [{match: visits, kind: event, unique: [host]}]\n"
	key := writeFile(t, filepath.Join(t.TempDir(), "key"), "a secret that is kept elsewhere")
	s, to := openStore(t, t.TempDir(), rule+"sketch_key_file: "+key), t.TempDir()
	s.expectFailure("restore "+to+" --data "+t.TempDir(), "there is no backup")
	s.write("visits", "alice", 1000, 1)
	first, files, copied := s.backUp(to)
	if copied != files {
		t.Errorf("the first backup copied %d of %d files", copied, files)
	}
	if _, _, copied := s.backUp(to); copied > 1 {
		t.Errorf("with nothing new but a manifest, %d files were copied", copied)
	}
	s.write("m", "a", 400*day, 7)
	if _, files, copied := s.backUp(to, "--check"); copied < 2 || copied > files-4 {
		t.Errorf("with one new block, %d of %d files were copied", copied, files)
	}

	older := s.restored(rule, to, "--backup", first)
	older.expect("query m --time 34560000", "", "empty")
	older.write("visits", "alice", 2000, 1)
	older.write("visits", "bob", 2000, 1)
	if n := older.number(`unique_count(visits[1h],"host")`, 3600); n != 2 {
		t.Errorf("after the restore, two visitors count as %d", n)
	}
	s.expectFailure("restore "+to+" --data "+older.data, "not empty")

	expectText(t, s.succeed("backup --list", to), first)
	expectText(t, s.succeed("backup --prune-only --keep 1", to), "Removed 2 older backups")
	if list := s.succeed("backup --list", to); strings.Count(list, "\n") != 2 || strings.Contains(list, first) {
		t.Errorf("after pruning:\n%s", list)
	}
	if n := s.restored("sketch_key_file: "+key, to).number("sum(m)", 400*86400); n != 7 {
		t.Errorf("the newest backup has %d", n)
	}
	s.expectFailure("backup --keep 0 "+to, "at least 1")
}

func TestABackupThatBreaksOffLeavesTheOneBefore(t *testing.T) {
	s, to := newStore(t), t.TempDir()
	s.write("m", "a", 1000, 1)
	s.backUp(to)
	noise := make([]float64, 100_000)
	for i := range noise {
		noise[i] = 1 / float64(i+3)
	}
	s.write("m", "a", day, noise...)
	s.cutOffAfter(300<<10).expectFailure("backup "+to+" "+s.asAdmin(), "the server is unavailable")
	if n := s.restored("", to).number("sum(count_over_time(m[2d]))", 2*86400); n != 1 {
		t.Errorf("the restored folder has %d samples", n)
	}
}

func TestDamageOnTheServerNeverPushesOutAGoodBackup(t *testing.T) {
	s, to := newStore(t), t.TempDir()
	s.write("m", "a", 1000, 1, 2, 3)
	good, _, _ := s.backUp(to)
	blocks, err := filepath.Glob(filepath.Join(s.data, "*.raw"))
	check(t, err)
	block, err := os.OpenFile(blocks[0], os.O_WRONLY, 0)
	check(t, err)
	_, err = block.WriteAt([]byte("damage"), 2)
	check(t, errors.Join(err, block.Close()))
	// The first backup has to copy the block, and so finds the damage.
	for _, destination := range []string{t.TempDir(), to} {
		_, stderr, err := s.run("backup --keep 1 " + destination + " " + s.asAdmin())
		check(t, err)
		expectText(t, stderr, "the server has lost data")
	}
	if n := s.restored("", to, "--backup", good).number("sum(sum_over_time(m[1m]))", 2); n != 6 {
		t.Errorf("the good backup has %d", n)
	}
}
