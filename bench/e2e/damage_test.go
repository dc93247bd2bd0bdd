package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// damageQueries read each part of a block: raw samples, rollups, rows of events, sketches and the index.
var damageQueries = []string{
	`survivor[60d]`, `sum_over_time(survivor[60d])`, `max_over_time(survivor{n=~"1.*"}[60d])`, `changes(survivor[60d])`,
	`count_over_time(orders[60d])`, `unique_count(orders[60d], "serial")`, `sum(count_over_time(orders[10m]))[60d:10m]`,
}

// A specimen is a stopped server's data folder that has every kind of file, with its answers.
type specimen struct {
	folder string
	want   []expectation
}

func newSpecimen(t *testing.T) specimen {
	rollcall, s := startWithRules(t, ordersRule), newSenders(1)[0]
	w := load.NewWriter(rollcall.URL())
	defer w.Close()
	requireStatus(t, http.StatusNoContent, rollcall.URL()+"/api/metadata/put", []byte(`[{"Metric": "survivor", "Name": "unit", "Value": "days"}]`))
	for i := range 80 {
		if i == 60 {
			must(t, rollcall.Compact(t.Context()))
		}
		must(t, errors.Join(s.writeSamples(t.Context(), w), s.writeEvents(t.Context(), rollcall)))
	}
	var want []expectation
	for _, query := range damageQueries {
		request := promapi.Instant(query, time.Now())
		answer := ask(t, rollcall, request)
		if answer.Empty() || len(answer.Warnings) > 0 {
			t.Fatalf("%s, with no damage: %d series and the warnings %q", query, len(answer.Series), answer.Warnings)
		}
		want = append(want, expectation{request, answer, promapi.Rounding(1)})
	}
	must(t, rollcall.Stop())
	return specimen{dataFolder(rollcall), want}
}

// startDamaged starts a server on a copy of the folder in which some files have other contents.
func (s specimen) startDamaged(t *testing.T, contents map[string][]byte) *server.Server {
	t.Helper()
	rollcall := prepare(t, server.Rollcall)
	must(t, rollcall.Configure("rollups: "+ordersRule))
	must(t, os.CopyFS(dataFolder(rollcall), os.DirFS(s.folder)))
	for name, content := range contents {
		must(t, os.WriteFile(filepath.Join(dataFolder(rollcall), name), content, 0o600))
	}
	must(t, rollcall.Start(t.Context()))
	return rollcall
}

func (s specimen) requireNoSilentChange(t *testing.T, rollcall *server.Server) {
	t.Helper()
	for _, e := range s.want {
		if got := ask(t, rollcall, e.request); len(got.Warnings) == 0 {
			if err := promapi.Diff(got, e.answer, e.near); err != nil {
				t.Fatalf("%v has changed, with no warning: %v", e.request, err)
			}
		}
	}
}

func readFolder(t *testing.T, folder string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	must(t, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = os.ReadFile(filepath.Join(folder, name))
		}
		return err
	}))
	return files
}

func requireKept(t *testing.T, rollcall *server.Server, content []byte) {
	t.Helper()
	for _, kept := range readFolder(t, dataFolder(rollcall)) {
		if bytes.Equal(kept, content) {
			return
		}
	}
	t.Error("the damaged file has been deleted")
}

func TestAFlippedByteNeverChangesAnAnswerSilently(t *testing.T) {
	t.Logf("-seed %d", *seed)
	rng, s := rand.New(rand.NewPCG(*seed, 0)), newSpecimen(t)
	files := readFolder(t, s.folder)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		size := len(files[name])
		if size == 0 {
			continue
		}
		for _, offset := range []int{0, rng.IntN(size), size - 1} {
			t.Run(fmt.Sprintf("%s at %d of %d", name, offset, size), func(t *testing.T) {
				damaged := bytes.Clone(files[name])
				damaged[offset] ^= 1 << rng.IntN(8)
				rollcall := s.startDamaged(t, map[string][]byte{name: damaged})
				s.requireNoSilentChange(t, rollcall)
				requireService(t, rollcall)
				_ = rollcall.Compact(t.Context()) // It may be what finds the damage.
				must(t, rollcall.Restart(t.Context()))
				s.requireNoSilentChange(t, rollcall)
				// Rollups that nothing has read are made anew from raw samples, and their damage is never met.
				log, err := os.ReadFile(filepath.Join(rollcall.Dir, "log"))
				must(t, err)
				if kind := filepath.Ext(name); kind == ".raw" || kind == ".roll" && bytes.Contains(log, []byte("damaged")) {
					requireKept(t, rollcall, damaged)
				}
			})
		}
	}
}

// https://github.com/prometheus/prometheus/issues/4058
func TestAnEmptiedBlockIsSetAsideAndTheRestIsServed(t *testing.T) {
	s := newSpecimen(t)
	files, damage, block := readFolder(t, s.folder), map[string][]byte{}, ""
	for _, name := range slices.Sorted(maps.Keys(files)) {
		switch kind := filepath.Ext(name); {
		case kind == ".roll" && block == "":
			damage[name], block = nil, strings.TrimSuffix(name, kind)
		case kind == ".log":
			damage[name] = slices.Concat(files[name], make([]byte, 5000))
		}
	}
	rollcall := s.startDamaged(t, damage)
	if !strings.Contains(rollcall.LogTail(), block+".roll") {
		t.Errorf("the log does not name %s.roll", block)
	}
	inEveryState(t, rollcall, func(t *testing.T) {
		s.requireNoSilentChange(t, rollcall)
		got := ask(t, rollcall, s.want[0].request)
		if len(got.Warnings) == 0 {
			t.Error("the answer has no warning")
		}
		const logged = 20 * 50 // what newSpecimen wrote after it compacted
		if served := got.Series.Samples(); served < logged {
			t.Errorf("%d samples are served, and the log alone had %d", served, logged)
		}
		requireKept(t, rollcall, files[block+".raw"])
	})
}
