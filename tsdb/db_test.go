package tsdb_test

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	common "github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/metadata"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// expectFiles checks that the folder has the manifest, the key, one log, so many blocks and nothing else.
func (s *store) expectFiles(blocks int) {
	s.t.Helper()
	if len(s.files("")) != 6+2*blocks || len(s.files(".raw")) != blocks || len(s.files(".roll")) != blocks {
		s.t.Fatalf("the folder has %v, want %d blocks and no leftovers", s.files(""), blocks)
	}
}

// inEveryForm checks the store as it is, replayed, sealed and compacted.
func (s *store) inEveryForm(check func()) {
	for _, next := range []func(){func() {}, s.restart, s.seal, s.compact} {
		next()
		check()
	}
}

func TestCompactionLeavesOneBlockAPartitionAndSparesOpenQueries(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	for v := range 4 {
		s.write("a", float64(v), epoch, epoch+1)
		s.seal()
	}
	q, err := s.Querier(0, epoch)
	s.must(err)
	defer q.Close()
	s.write("a", 9, epoch, epoch+1)
	s.seal()
	s.compact()
	s.expectFiles(2)
	s.expect("a", constant(9, epoch, epoch+1)...)
	set := q.Select(t.Context(), true, nil, named("a"))
	if !set.Next() {
		t.Fatal("the open querier finds no series:", set.Err())
	}
	if it := set.At().Iterator(nil); it.Seek(epoch) != chunkenc.ValFloat || it.Next() != chunkenc.ValNone || it.Err() != nil {
		t.Fatal("the open querier does not give one sample:", it.Err())
	}
}

func TestSeekFindsTheFirstSampleNotBeforeATime(t *testing.T) {
	s, times := newStore(t, tsdb.Options{}), append(every(5*hour, epoch-9*day, epoch-6*day), every(hour, epoch-day, epoch+day)...)
	s.write("a", 1, times...)
	s.inEveryForm(func() {
		q, err := s.Querier(0, math.MaxInt64)
		s.must(err)
		defer q.Close()
		set := q.Select(t.Context(), true, nil, named("a"))
		set.Next()
		for _, step := range []int64{hour / 2, 7*hour + 1, 2 * day} {
			it := set.At().Iterator(nil)
			for _, at := range every(step, epoch-10*day, epoch+4*day) {
				want, _ := slices.BinarySearch(times, at)
				if found := it.Seek(at) != chunkenc.ValNone; found != (want < len(times)) || found && (it.Seek(0) == chunkenc.ValNone || it.AtT() != times[want]) {
					t.Fatalf("in steps of %d, Seek(%d) misses sample %d", step, at, want)
				}
			}
		}
	})
}

func TestBackgroundWorkSyncsSealsAndCompacts(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		s, start := newStore(t, tsdb.Options{Now: time.Now}), time.Now().UnixMilli()
		times := every(30*minute, start, start+day)
		for _, at := range times {
			time.Sleep(time.Until(time.UnixMilli(at)))
			b := s.NewBatch()
			s.must(b.Add(refOf(b, metric("a")), at, 1))
			s.must(b.CommitUnsynced())
		}
		time.Sleep(time.Second)
		afterOneSecond := s.fs.Crash(0)
		time.Sleep(2 * time.Hour)
		s.expectFiles(1)
		s.expect("a", constant(1, times...)...)
		s.must(s.reopen(afterOneSecond))
		s.expect("a", constant(1, times...)...)
	})
}

func TestALogThatIsSyncedOftenIsSealedEarly(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		s := newStore(t, tsdb.Options{Now: time.Now, SealAfterSyncs: 20})
		for blocks := range 2 {
			for range 10 {
				s.write("a", 1, time.Now().UnixMilli())
			}
			time.Sleep(10 * time.Second)
			s.expectFiles(blocks)
		}
	})
}

func TestMetadataAndSketchKeySurvivePowerLoss(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	older, newer := metadata.Metadata{Type: common.MetricTypeCounter, Help: "Old."}, metadata.Metadata{Type: common.MetricTypeGauge, Unit: "bytes", Help: "New,\n\"quoted\"."}
	for _, m := range []metadata.Metadata{older, newer, {}, newer} {
		b := s.NewBatch()
		b.SetMetadata("a", m)
		b.SetMetadata("blank", metadata.Metadata{})
		s.must(b.Commit())
	}
	key := *s.SketchKey()
	s.must(s.reopen(s.fs.Crash(0)))
	if got := s.Metadata(); len(got) != 1 || !slices.Equal(got["a"], []metadata.Metadata{newer, older}) || *s.SketchKey() != key {
		t.Fatalf("metadata is %v; the key is the same: %t", got, *s.SketchKey() == key)
	}
}

func TestBatchOutlivesTheCatalogThatForgetsStoppedSeries(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	for i := range 10 {
		s.write("stopped"+strconv.Itoa(i), 1, epoch)
	}
	early := s.NewBatch()
	ref, _ := lookup(early, metric("stopped1"))
	s.must(early.Add(ref, epoch+1, 2))
	s.now.Add(hour)
	for i := range 3 {
		s.seal()
		s.write("new0", 3, epoch+int64(i))
		s.write("new1", 3, epoch+int64(i))
	}
	if ref, _ := lookup(s.NewBatch(), metric("stopped1")); ref != tsdb.NoRef {
		t.Error("the catalog still knows a series that stopped an hour ago")
	}
	s.must(early.Add(ref, epoch+2, 2))
	s.must(early.Commit())
	s.inEveryForm(func() {
		s.expect("stopped1", floatSample(epoch, 1), floatSample(epoch+1, 2), floatSample(epoch+2, 2))
		s.expect("new1", constant(3, epoch, epoch+1, epoch+2)...)
	})
}

func TestLongConstantRunsAndManySeriesReadBack(t *testing.T) {
	s, want := newStore(t, tsdb.Options{}), contents{}
	for i := range 5000 { // more than a page of the head, or of any block
		name, times := "m"+strconv.Itoa(i), []int64{epoch - int64(i%7)}
		if i < 2 {
			times = every(10, epoch, epoch+700_000)
		}
		v := []float64{float64(i), math.Pi}[i%2]
		s.write(name, v, times...)
		if want[metric(name).String()] = constant(v, times...); i%100 == 0 {
			s.expect(name, constant(v, times...)...) // which indexes the head in many segments
		}
	}
	s.inEveryForm(func() { s.must(s.dump().differences(want)) })
}

func TestConcurrentReadersSeeEveryAcknowledgedWrite(t *testing.T) {
	s := newStore(t, tsdb.Options{HeadBytes: 1})
	var writers, others sync.WaitGroup
	var done atomic.Bool
	repeat := func(do func() error) {
		others.Go(func() {
			for !done.Load() {
				if err := do(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	times := every(7*minute, epoch-day, epoch+day/2)
	for w := range 3 {
		name, acknowledged := "w"+strconv.Itoa(w), new(atomic.Int64)
		writers.Go(func() {
			for i, at := range times {
				if err := errors.Join(s.tryWrite(name, 1, at), s.tryWrite(fmt.Sprint("churn", w, i), 1, at)); err != nil {
					t.Error(err)
				}
				acknowledged.Add(1)
			}
		})
		repeat(func() error {
			least, key := int(acknowledged.Load()), metric(name).String()
			got, err := s.read(0, math.MaxInt64, named(name))
			_, rowsErr := s.totals(named(name))
			return errors.Join(err, rowsErr, got.differences(contents{key: constant(1, times[:max(least, len(got[key]))]...)}))
		})
	}
	repeat(func() error { return errors.Join(s.Seal(t.Context()), s.Maintain(t.Context())) })
	repeat(func() error { return s.Compact(t.Context(), false) })
	writers.Wait()
	done.Store(true)
	others.Wait()
	s.must(s.reopen(s.fs.Crash(0)))
	s.expectRolled("w0", float64(len(times)), float64(len(times)))
	if got, want := len(s.dump()), 3+3*len(times); got != want {
		t.Errorf("found %d series, want %d", got, want)
	}
}

func TestRecordedHostReadsBackBitForBit(t *testing.T) {
	file, err := os.Open("../../shared/data/docker-host.jsonl.gz")
	if errors.Is(err, fs.ErrNotExist) || testing.Short() {
		t.Skip("needs ../shared/data/docker-host.jsonl.gz beside the repository, and no -short")
	}
	s, want, samples := newStore(t, tsdb.Options{}), contents{}, 0
	s.must(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	s.must(err)
	for lines, b := json.NewDecoder(unzipped), s.NewBatch(); lines.More(); {
		var line struct {
			Metric     map[string]string
			Timestamps []int64
			Values     []string
		}
		s.must(lines.Decode(&line))
		ls := labels.FromMap(line.Metric).WithoutEmpty()
		ref, key := refOf(b, ls), ls.String()
		for i, at := range line.Timestamps {
			v, err := strconv.ParseFloat(line.Values[i], 64)
			s.must(errors.Join(err, b.Add(ref, at, v)))
			want[key] = append(want[key], floatSample(at, v))
		}
		s.must(b.Commit())
		samples += len(line.Values)
	}
	s.inEveryForm(func() { s.must(s.dump().differences(want)) })
	size := 0
	for _, name := range s.files("") {
		size += len(s.file(s.fs, name))
	}
	t.Logf("%d series, %d samples, %d bytes: %.3f bytes a sample", len(want), samples, size, float64(size)/float64(samples))
}

func TestOnlySeriesOfManyHoursAreReadAsDays(t *testing.T) {
	s := newStore(t, tsdb.Options{})
	s.write("brief", 1, every(minute, epoch-day, epoch-day+6*hour)...)
	s.write("long", 1, every(minute, epoch-day, epoch-day+7*hour)...)
	s.compact()
	for name, want := range map[string]struct{ samples, rows int64 }{"brief": {6 * 60, 6}, "long": {7 * 60, 1}} {
		result, err := promql.NewEngine(s.DB, promql.Options{}).Query(t.Context(), promql.Request{Query: "count_over_time(" + name + "[1d])", Start: epoch})
		s.must(err)
		if got := result.Value.(upstream.Vector); len(got) != 1 || got[0].F != float64(want.samples) || result.Stats.RollupRows != want.rows {
			t.Errorf("%s: got %v from %d rows, want %+v", name, got, result.Stats.RollupRows, want)
		}
	}
}
