package e2e

import (
	"flag"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

var (
	floodSeries = flag.Int("flood", 400_000, "new series in the flood test")
	floodMiB    = flag.Int("flood-memory", 128, "memory budget of the flood test, in MiB")
)

const (
	floodRounds = 20
	// A request holds fewer than would have the writer send it by itself.
	floodRequest = 1000
)

// A flood writes steady series, and between their scrapes many that are never seen again.
type flood struct {
	t        *testing.T
	rollcall *server.Server
	writer   *load.Writer
	steady   int
	// The steady series are scraped each second from start on, and the others are so much older.
	start time.Time
	age   time.Duration
	// stored counts the flood's series that were acknowledged, by part. A query can count a part within its memory.
	stored   map[int]int
	partSize int
}

func TestAFloodOfSeriesStaysWithinTheBudget(t *testing.T) {
	// Series that have stopped on arrival are all stored. Those that might go on are refused when there is no room.
	for name, age := range map[string]time.Duration{"live": 0, "backfill": time.Hour} {
		t.Run(name, func(t *testing.T) {
			f := &flood{
				t: t, rollcall: prepare(t, server.Rollcall), steady: 100 * *floodMiB, partSize: 200 * *floodMiB,
				start: time.Now().Truncate(time.Second), age: age, stored: map[int]int{},
			}
			f.rollcall.Flags = []string{"--memory", fmt.Sprint(*floodMiB, "MiB")}
			must(t, f.rollcall.Start(t.Context()))
			f.writer = load.NewWriter(f.rollcall.URL())
			defer func() { f.writer.Close() }()
			f.run()
		})
	}
}

func (f *flood) run() {
	t, ctx := f.t, f.t.Context()
	for round := range floodRounds {
		f.scrape(round)
		if round == floodRounds/2 {
			// The steady series are then in no log, and the flood is the first to come back.
			must(t, f.rollcall.Compact(ctx))
			f.killAndRestart("half of the flood, and compaction")
		}
		f.pour(round)
	}
	f.killAndRestart("the flood")
	total := 0
	for _, n := range f.stored {
		total += n
	}
	t.Logf("%d of %d new series were stored", total, *floodSeries)
	if refused := total < *floodSeries; refused != (f.age == 0) {
		t.Errorf("the flood was refused: %t", refused)
	}

	f.askTooMuch()
	f.check()
	f.notePeak("the restart, and queries")
	must(t, f.rollcall.Compact(ctx))
	f.check()
	f.notePeak("compaction")
	must(t, f.rollcall.DeleteSeries(ctx, "flood"))
	for part := range f.stored {
		f.stored[part] = 0
	}
	f.check()
	must(t, f.rollcall.Compact(ctx))
	// Their room is free at once.
	f.age = 0
	if f.send(0, floodRequest); f.stored[0] != floodRequest {
		t.Errorf("after the deletion, %d of %d new series were stored", f.stored[0], floodRequest)
	}
	f.check()
	f.notePeak("deletion")
}

func (f *flood) scrape(round int) {
	at := []int64{f.start.Add(time.Duration(round) * time.Second).UnixMilli()}
	name := load.EncodeLabels(series.Labels{series.NameLabel: "steady", "cluster": "eu"})
	for i := range f.steady {
		f.writer.Add(f.t.Context(), name.Append("instance", strconv.Itoa(i/100)).Append("n", strconv.Itoa(i%100)), at, []float64{1})
	}
	must(f.t, f.writer.Flush(f.t.Context()))
}

func (f *flood) pour(round int) {
	for from, end := *floodSeries*round/floodRounds, *floodSeries*(round+1)/floodRounds; from < end; {
		to := min(end, from+floodRequest, (from/f.partSize+1)*f.partSize)
		f.send(from, to)
		from = to
	}
}

var refusal = regexp.MustCompile(`400 Bad Request: refused \d+ and stored (\d+): .* metric "flood" .* label "user_id" .* rule`)

func (f *flood) send(from, to int) {
	part, at := from/f.partSize, []int64{f.start.Add(-f.age).UnixMilli()}
	name := load.EncodeLabels(series.Labels{series.NameLabel: "flood", "instance": "web-1:8080", "job": "web", "part": strconv.Itoa(part)})
	for i := from; i < to; i++ {
		f.writer.Add(f.t.Context(), name.Append("user_id", fmt.Sprintf("%016x", uint64(i)*0x9e3779b97f4a7c15)), at, []float64{1})
	}
	stored := to - from
	if err := f.writer.Flush(f.t.Context()); err != nil {
		found := refusal.FindStringSubmatch(err.Error())
		if found == nil {
			f.t.Fatal(err)
		}
		stored, _ = strconv.Atoi(found[1])
		f.reconnect()
	}
	f.stored[part] += stored
}

// reconnect replaces the writer, which keeps its first failure.
func (f *flood) reconnect() {
	f.writer.Close()
	f.writer = load.NewWriter(f.rollcall.URL())
}

func (f *flood) notePeak(after string) {
	peak, err := f.rollcall.PeakMemory()
	must(f.t, err)
	f.t.Logf("after %s, at %.0f s: the peak is %d MiB", after, time.Since(f.start).Seconds(), peak>>20)
	if peak > int64(*floodMiB)<<20 {
		f.t.Errorf("that is over the budget of %d MiB", *floodMiB)
	}
}

func (f *flood) killAndRestart(after string) {
	f.notePeak(after)
	f.rollcall.Kill()
	began := time.Now()
	must(f.t, f.rollcall.Start(f.t.Context()))
	f.t.Logf("ready %.1f s after kill -9", time.Since(began).Seconds())
	f.reconnect()
}

// askTooMuch asks for all of the flood at once, which may be refused but must do no harm.
func (f *flood) askTooMuch() {
	from, to := f.start.Add(-2*time.Hour), f.start.Add(time.Minute)
	var asking sync.WaitGroup
	for _, request := range []promapi.Request{
		promapi.Instant("count(count_over_time(flood[2h]))", to),
		promapi.Instant("last_over_time(flood[2h])", to),
		promapi.Instant("count(predict_linear(flood[2h], 1))", to),
		promapi.Series(from, to, "flood"),
		promapi.LabelValues("user_id", from, to),
		promapi.LabelNames(from, to, "flood"),
	} {
		asking.Go(func() {
			if err := f.rollcall.Fetch(f.t.Context(), io.Discard, request); err != nil && !strings.Contains(err.Error(), "memory") {
				f.t.Errorf("%v: %v", request, err)
			}
		})
	}
	asking.Wait()
}

// check counts what was acknowledged.
func (f *flood) check() {
	expect := func(selector string, want int) {
		answer := ask(f.t, f.rollcall, promapi.Instant("sum(count_over_time("+selector+"[2h])) or vector(0)", f.start.Add(time.Minute)))
		if got := answer.Series[0].Values[0]; got != float64(want) {
			f.t.Fatalf("%s has %.0f samples, want %d", selector, got, want)
		}
	}
	expect("steady", f.steady*floodRounds)
	for part, n := range f.stored {
		expect(fmt.Sprintf(`flood{part="%d"}`, part), n)
	}
}
