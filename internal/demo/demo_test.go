package demo

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/prometheus/model/labels"
	upstream "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// aMonday is one on which the story begins.
const aMonday = firstMonday + 700*cycle

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type store struct {
	*Demo
	t *testing.T
}

func open(t *testing.T, folder vfs.FS) store {
	db, err := tsdb.Open(folder, tsdb.Options{Manual: true})
	check(t, err)
	t.Cleanup(func() { db.Close() })
	in := ingest.New(db, ingest.Options{Settings: ingest.Settings{Rules: Rules(nil)}})
	return store{New(Options{DB: db, Ingester: in, Metrics: prometheus.NewRegistry(), Instance: "here", Logger: slog.New(slog.DiscardHandler)}), t}
}

// begin spares a test the month before a time.
func (s store) begin(at int64) store {
	s.shop = newShop(at)
	s.writeTo(at + tick)
	return s
}

func (s store) writeTo(end int64) { check(s.t, s.catchUp(s.t.Context(), time.UnixMilli(end))) }

func (s store) query(expr string, at int64) parser.Value {
	s.t.Helper()
	result, err := promql.NewEngine(s.opts.DB, promql.Options{}).Query(s.t.Context(), promql.Request{Query: expr, Start: at})
	check(s.t, err)
	return result.Value
}

// contents spells all that the store has of the day up to a time.
func (s store) contents(at int64) string {
	return s.query(`{job="node"}[1d]`, at).String() + s.query(`pageviews[1d]`, at).String() + s.query(`purchases[1d]`, at).String() +
		s.query(`unique_count(pageviews[1d], "userId")`, at).String()
}

func TestStopsCrashesAndFailedWritesLeaveNoSeam(t *testing.T) {
	moments := []int64{patchAt + 20*minute, 0, crashAt, outageAt}
	if testing.Short() {
		moments = moments[:1]
	}
	for seed, around := range moments {
		start, end := aMonday+around-hour, aMonday+around+hour
		unbroken := open(t, vfs.NewMem()).begin(start)
		unbroken.writeTo(end)

		random := rand.New(rand.NewPCG(uint64(seed), 0))
		folder := vfs.NewMem()
		s := open(t, folder).begin(start)
		check(t, s.opts.DB.Seal(t.Context()))
		for now := start + minute; now < end; now += random.Int64N(20 * minute) {
			s.writeTo(now)
			switch random.IntN(4) {
			case 0:
				check(t, s.opts.DB.Compact(t.Context(), false))
				fallthrough
			case 1:
				folder = folder.Crash(random.Uint64())
				s = open(t, folder)
			case 2:
				folder.SetFault(func(string, string) error { return errors.New("no room") })
				if s.catchUp(t.Context(), time.UnixMilli(min(now+minute, end))) == nil && now+minute < end {
					t.Fatalf("seed %d: a write to a failing disk succeeded", seed)
				}
				folder.SetFault(nil)
				check(t, s.opts.DB.Seal(t.Context()))
			}
		}
		s.writeTo(end)
		if got, want := s.contents(end), unbroken.contents(end); got != want || len(want) < 100_000 {
			t.Errorf("seed %d: the broken run has %d bytes of contents, which differ from the unbroken one's %d", seed, len(got), len(want))
		}
	}
}

func TestAnyMonthTellsTheWholeStory(t *testing.T) {
	if testing.Short() {
		t.Skip("it generates a month")
	}
	s, now := open(t, vfs.NewMem()), int64(aMonday+19*day+12*hour)
	check(t, s.Fill(t.Context(), time.UnixMilli(now)))
	// It is noon on a Saturday, and the outage was 24 days ago.
	visitors := func(window string) string { return `unique_count(pageviews` + window + `, "userId")` }
	cameBack := func(offset string) string {
		return `unique_intersection(pageviews[1d], pageviews[1d] offset ` + offset + `, "userId") / ` + visitors("[1d] offset "+offset)
	}
	for _, claim := range []string{
		`count(up offset 30d) == 6`,
		`count({demo!="generated", __name__=~".+"}) == count({job="rollcall"})`,
		`min(count_over_time(up{job="node"}[30d])) == 30 * 24 * 120`,
		`sum(resets(node_cpu_seconds_total{cpu="0", mode="idle"}[28d])) == 7`,
		`sum(sum_over_time((up == bool 0)[28d:30s])) == 7 * 6`,
		`min(node_load1{instance="web-2:9100"} offset 3d20h57m) and on () absent(node_load1{instance="web-2:9100"} offset 3d20h59m)`,
		`abs(sum(rate(node_cpu_seconds_total[1h])) - 6 * 2) < 1e-9`,
		`count(min_over_time(node_memory_MemAvailable_bytes[30d]) / node_memory_MemTotal_bytes < 0.02) == 1`,
		`count(min_over_time(node_filesystem_avail_bytes[30d]) == 0) == 1`,
		visitors("[2h] offset 23d20h") + ` < 0.3 * ` + visitors("[2h] offset 24d20h"),
		visitors("[1h] offset 20h") + ` > 3 * ` + visitors("[1h] offset 9h"),
		visitors("[1d] offset 36h") + ` > 1.3 * ` + visitors("[1d] offset 5d12h"),
		cameBack("7d") + ` > 0.1 < 0.4`,
		cameBack("1d") + ` > ` + cameBack("14d") + ` > ` + cameBack("28d") + ` > 0.02`,
		`unique_difference(purchases[1d], pageviews[1d], "userId") == 0`,
	} {
		if len(s.query(claim, now).(upstream.Vector)) == 0 {
			t.Errorf("this does not hold: %s", claim)
		}
	}
}

func TestItGoesOnByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, vfs.NewMem()).begin(time.Now().UnixMilli() - tick)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute+time.Second)
		defer cancel()
		s.Run(ctx)
		got := s.query(`sort(min by (job) (count_over_time(up[10m])))`, time.Now().UnixMilli()).(upstream.Vector)
		if len(got) != 2 || got[0].F != 20 || got[1].F != 120 {
			t.Errorf("ten minutes gave these samples: %v", got)
		}
	})
}

func TestDeletingTheHostsRepeatsNoEvents(t *testing.T) {
	s := open(t, vfs.NewMem()).begin(aMonday)
	s.writeTo(aMonday + hour)
	const count = `sum(count_over_time(pageviews[1d]))`
	before := s.query(count, aMonday+hour).String()
	hosts := [][]*labels.Matcher{{labels.MustNewMatcher(labels.MatchEqual, "job", "node")}}
	_, err := s.opts.DB.Delete(t.Context(), tsdb.Deletion{Selectors: hosts, Span: downsample.Always})
	check(t, err)
	s.Demo = New(s.opts)
	s.writeTo(aMonday + 2*hour)
	if after := s.query(count, aMonday+hour).String(); after != before {
		t.Errorf("there were %s, and now there are %s", before, after)
	}
}

func TestOwnMetricsAreStoredAsAScrapeWould(t *testing.T) {
	s, registry := open(t, vfs.NewMem()), prometheus.NewRegistry()
	promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: "runs_total"}, []string{"job"}).WithLabelValues("seal").Add(3)
	s.opts.Metrics = registry
	check(t, s.scrapeSelf(time.UnixMilli(1000)))
	got := s.query(`sort({job="rollcall"})`, 1000).String()
	want := `{__name__="up", instance="here", job="rollcall"} => 1 @[1000]
{__name__="runs_total", exported_job="seal", instance="here", job="rollcall"} => 3 @[1000]`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
