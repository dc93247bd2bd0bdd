package tsdb_test

import (
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/metadata"
	upstream "github.com/prometheus/prometheus/promql"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

var writeFolder = flag.Bool("write-folder", false, "write the data folder in testdata again, which only an unreleased format allows")

const pinnedFolder = "testdata/format-1"

// TestCommittedFolderOpensWhole fails if a change has made stored data unreadable, or read differently.
func TestCommittedFolderOpensWhole(t *testing.T) {
	if *writeFolder {
		writePinnedFolder(t)
	}
	s, folder := newStore(t, tsdb.Options{}), vfs.NewMem()
	entries, err := os.ReadDir(pinnedFolder)
	s.must(err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(pinnedFolder, entry.Name()))
		s.must(err)
		s.must(vfs.WriteFile(folder, entry.Name(), data))
	}
	s.must(s.reopen(folder))
	s.inEveryForm(func() {
		for query, want := range map[string]float64{
			`count_over_time(requests[3d])`:                           3 * 24 * 6,
			`increase(requests[1h] offset 2d)`:                        6 * 12.5,
			`increase(requests[1h])`:                                  6 * 12.5,
			`quantile_over_time(0.9, bursts[1d])`:                     15700.9,
			`quantile_over_time(0.5, free_or_cached[1d])`:             4164.5,
			`resets(requests[3d])`:                                    1,
			`histogram_count(increase(latency[1h] offset 2d))`:        6,
			`histogram_sum(latency)`:                                  432.0 / 4,
			`count(count_over_time({__name__="wide", i=~"1.*"}[3d]))`: 111,
			`count_over_time(deleted[3d]) or vector(0)`:               0,
			`corrected`:                                  2,
			`sum(count_over_time(visits[3d]))`:           10_000 + 100 + 3,
			`unique_count(visits[1h], "user")`:           3,
			`unique_count(visits[1h] offset 3h, "user")`: 100,
			`abs(unique_count(visits[1h] offset 2d, "user") / 10000 - 1) < bool 0.025`: 1,
			`unique_count(buyers[3d], "user")`:                                         20,
		} {
			result, err := promql.NewEngine(s.DB, promql.Options{}).Query(t.Context(), promql.Request{Query: query, Start: epoch})
			s.must(err)
			if got := result.Value.(upstream.Vector); len(got) != 1 || math.Abs(got[0].F-want) > 1e-9 {
				t.Errorf("%s gives %v, want %v", query, got, want)
			}
		}
		var odd []sample
		for i, v := range oddities {
			odd = append(odd, floatSample(epoch-hour+int64(i), v))
			odd[i].start = epoch - day
		}
		s.expect("odd", odd...)
		exemplars, _, err := s.Exemplars(t.Context(), 0, epoch, []*labels.Matcher{named("traced")})
		s.must(err)
		remembered, _ := s.Recall(ledger.NewKey(1, 1))
		if len(exemplars) != 1 || remembered != (ledger.Value{7, 8}) || len(s.Metadata()["requests"]) != 1 || len(s.Imports()) != 1 || len(s.SetAside()) > 0 {
			t.Errorf("got %v, %v, %v, %v, %v", exemplars, remembered, s.Metadata(), s.Imports(), s.SetAside())
		}
	})
}

// writePinnedFolder makes a folder with every kind of file, and every form of data in them.
func writePinnedFolder(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	b, random := s.NewBatch(), rand.New(rand.NewPCG(1, 1))
	scrape := func(lo, hi int64) {
		for _, at := range every(10*minute, lo, hi) {
			n := (at - epoch + 3*day) / (10 * minute)
			h := &histogram.Histogram{Count: uint64(n), Sum: float64(n) / 4, PositiveSpans: []histogram.Span{{Length: 1}}, PositiveBuckets: []int64{n}}
			s.must(write{series: metric("requests"), t: at, v: float64(n%300) * 12.5}.addTo(b))
			s.must(write{series: metric("latency"), t: at, h: tsdb.Histogram{Int: h}}.addTo(b))
		}
	}
	visit := func(name string, fold *downsample.Fold, at int64, users int) {
		for range users {
			s.must(b.AddEvent(b.EventSeries(spell(metric(name)), fold), at, 1, []uint64{random.Uint64()}))
		}
	}
	scrape(epoch-3*day, epoch-5*hour)
	visit("visits", visits, epoch-2*day-minute, 10_000)
	visit("buyers", (&downsample.Rule{Kind: downsample.KindEvent, Unique: []string{"user"}, Exact: true}).Fold(), epoch-6*hour, 20)
	s.must(write{series: metric("deleted"), t: epoch - 6*hour, v: 1}.addTo(b))
	for i := range 200 {
		s.must(write{series: labels.FromStrings("__name__", "wide", "i", strconv.Itoa(i)), t: epoch - 6*hour}.addTo(b))
	}
	s.must(b.AddVersioned(refOf(b, metric("corrected")), epoch, 2, []byte{2}))
	for i, at := range every(minute, epoch-9*hour, epoch-6*hour) {
		s.must(write{series: metric("bursts"), t: at, v: float64(i % 3 / 2 * i * i)}.addTo(b))
		s.must(write{series: metric("free"), t: at, v: float64(i * i * i % 9973)}.addTo(b))
		s.must(write{series: metric("free_or_cached"), t: at, v: float64(i*i*i%9973 + i%2)}.addTo(b))
	}
	b.SetMetadata("requests", metadata.Metadata{Type: "counter", Help: "Requests served."})
	s.must(b.Commit())
	s.SetRetention(tsdb.Retention{Default: tsdb.Lifetime{Raw: 24 * time.Hour}})
	s.must(s.Compact(t.Context(), true))

	scrape(epoch-5*hour, epoch-2*hour)
	visit("visits", visits, epoch-3*hour-minute, 100)
	for i, v := range oddities {
		s.must(write{series: metric("odd"), t: epoch - hour + int64(i), v: v, start: epoch - day}.addTo(b))
	}
	s.must(write{series: metric("traced"), t: epoch, v: 1, trace: labels.FromStrings("trace", "a")}.addTo(b))
	b.Decide(func(l *ledger.Ledger) error { return l.Set(ledger.NewKey(1, 1), ledger.Value{7, 8}, time.Hour, 10) })
	s.must(b.Commit())
	s.must(s.finish(s.stage(tsdb.ImportOptions{Name: "a file"}, "imported", 1, epoch)))
	s.delete(deletion("deleted", downsample.Always))

	scrape(epoch-2*hour, epoch)
	visit("visits", visits, epoch-minute, 3)
	s.must(b.AddVersioned(refOf(b, metric("corrected")), epoch, 1, []byte{1}))
	s.must(b.Commit())
	s.must(s.Close())

	s.must(os.RemoveAll(pinnedFolder))
	s.must(os.MkdirAll(pinnedFolder, 0o755))
	for _, name := range slices.DeleteFunc(s.files(""), func(name string) bool { return name == "reserve" || strings.HasSuffix(name, ".copy") }) {
		s.must(os.WriteFile(filepath.Join(pinnedFolder, name), s.file(s.fs, name), 0o644))
	}
}
