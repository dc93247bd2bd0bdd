// Package ingesttest gives the tests of the ingest packages a real database in
// memory, and reads it back as text.
package ingesttest

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// Now is the time at which every Store's clock starts, in milliseconds.
const Now = 1_700_000_000_000

// Store is an Ingester and all that it writes to.
type Store struct {
	*ingest.Ingester
	DB *tsdb.DB
	FS *vfs.Mem

	t        testing.TB
	registry *prometheus.Registry
	logMu    sync.Mutex
	log      bytes.Buffer
}

// Open returns an empty Store that is closed when the test ends.
func Open(t testing.TB, rules ...downsample.Rule) *Store {
	return OpenOn(t, vfs.NewMem(), tsdb.Retention{}, rules...)
}

// OpenOn is Open with a given folder and retention.
func OpenOn(t testing.TB, fs *vfs.Mem, retention tsdb.Retention, rules ...downsample.Rule) *Store {
	t.Helper()
	s := &Store{FS: fs, t: t, registry: prometheus.NewRegistry()}
	opened := time.Now()
	now := func() time.Time { return time.UnixMilli(Now).Add(time.Since(opened)) }
	db, err := tsdb.Open(fs, tsdb.Options{Logger: s.Logger(), Now: now, Retention: retention})
	s.check(err)
	t.Cleanup(func() { _ = db.Close() }) // Some tests leave the disk broken.
	s.DB, s.Ingester = db, ingest.New(db, ingest.Options{Settings: ingest.Settings{Rules: rules}, Logger: s.Logger(), Registerer: s.registry})
	return s
}

// EventRule returns a rule that makes events of one metric and sketches these labels.
func EventRule(metric string, unique ...string) downsample.Rule {
	match := labels.MustNewMatcher(labels.MatchEqual, "__name__", metric)
	return downsample.Rule{Match: []*labels.Matcher{match}, Kind: downsample.KindEvent, Unique: unique}
}

// Rand returns a generator with a fresh seed, which it logs.
func Rand(t testing.TB) *rand.Rand {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	return rand.New(rand.NewPCG(seed, 0))
}

func (s *Store) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Logger returns the logger whose output Log returns.
func (s *Store) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(logWriter{s}, nil)) }

type logWriter struct{ *Store }

func (w logWriter) Write(p []byte) (int, error) {
	w.logMu.Lock()
	defer w.logMu.Unlock()
	return w.log.Write(p)
}

// Log returns all that has been logged.
func (s *Store) Log() string {
	s.logMu.Lock()
	defer s.logMu.Unlock()
	return s.log.String()
}

// FillDisk fails every change to the folder until the function it returns is called.
func (s *Store) FillDisk() (free func()) {
	s.FS.SetFault(func(op, _ string) error {
		if op = strings.ToLower(op); op == "write" || op == "create" {
			return syscall.ENOSPC
		}
		return nil
	})
	return func() { s.FS.SetFault(nil) }
}

// Counter returns the sum of a counter over one protocol.
func (s *Store) Counter(name, protocol string) (sum int) {
	s.t.Helper()
	families, err := s.registry.Gather()
	s.check(err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			for _, l := range m.GetLabel() {
				if family.GetName() == name && l.GetValue() == protocol {
					sum += int(m.GetCounter().GetValue())
				}
			}
		}
	}
	return sum
}

// Float prints a sample as Dump does: value@time, and then +start if it has one.
func Float(start, t int64, v float64) string {
	if math.IsNaN(v) {
		return stamp(fmt.Sprintf("NaN(%x)", math.Float64bits(v)), start, t)
	}
	return stamp(strconv.FormatFloat(v, 'g', -1, 64), start, t)
}

// Histogram prints a histogram sample as Dump does.
func Histogram(start, t int64, h *histogram.FloatHistogram) string {
	return stamp(fmt.Sprint("schema ", h.Schema, h), start, t)
}

func stamp(value string, start, t int64) string {
	if start != 0 {
		return fmt.Sprintf("%s@%d+%d", value, t, start)
	}
	return fmt.Sprintf("%s@%d", value, t)
}

// Dump returns a sorted line for each series: its labels, then its samples.
func (s *Store) Dump() []string {
	s.t.Helper()
	q, err := s.DB.Querier(math.MinInt64, math.MaxInt64)
	s.check(err)
	defer q.Close()
	var lines []string
	set := q.Select(s.t.Context(), true, nil, labels.MustNewMatcher(labels.MatchNotEqual, "__name__", ""))
	for set.Next() {
		line := []string{set.At().Labels().String()}
		it := set.At().Iterator(nil)
		for kind := it.Next(); kind != chunkenc.ValNone; kind = it.Next() {
			if kind == chunkenc.ValFloat {
				t, v := it.At()
				line = append(line, Float(it.AtST(), t, v))
			} else {
				t, h := it.AtFloatHistogram(nil)
				line = append(line, Histogram(it.AtST(), t, h))
			}
		}
		s.check(it.Err())
		lines = append(lines, strings.Join(line, " "))
	}
	s.check(set.Err())
	slices.Sort(lines)
	return lines
}

// Want fails the test unless Dump returns these lines, in any order.
func (s *Store) Want(lines ...string) {
	s.t.Helper()
	slices.Sort(lines)
	if got := s.Dump(); !slices.Equal(got, lines) {
		s.t.Fatalf("stored:\n%.4000s\nwant:\n%.4000s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}

// WantForGood is Want now, after a power loss, and after sealing.
func (s *Store) WantForGood(lines ...string) {
	s.t.Helper()
	s.Want(lines...)
	OpenOn(s.t, s.FS.Crash(1), tsdb.Retention{}).Want(lines...)
	s.check(s.DB.Compact(s.t.Context(), false))
	s.Want(lines...)
}

// WantNowhere fails the test if a secret is in one of the replies, the log or a file.
func (s *Store) WantNowhere(secret string, replies ...string) {
	s.t.Helper()
	texts := append([]string{s.Log()}, replies...)
	names, err := s.FS.List()
	s.check(err)
	for _, name := range names {
		content, err := vfs.ReadFile(s.FS, name)
		s.check(err)
		texts = append(texts, string(content))
	}
	for _, text := range texts {
		if strings.Contains(text, secret) {
			s.t.Errorf("%q appears in %.1000q", secret, text)
		}
	}
}
