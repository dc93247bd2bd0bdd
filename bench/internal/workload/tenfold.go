package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// level is the ratio of the usual size's figure to the grown one's that counts as no change.
const level = 0.8

// tenfold grows Live, History and Uniques, each in its own dimension. To save
// time, Live has half its scrapes and History a third of its series, at both sizes.
func tenfold(o Options) (plan, error) {
	active := func(hosts int) plan {
		f := recentScrapes(o, hosts, 30*time.Minute)
		return plan{
			title:   report.Number(f.series()) + " series",
			load:    f.remoteWrite(1),
			cpu:     costPer("CPU a sample", "ns", f.samples(), 0),
			memory:  costPer("memory a series", "B", f.series(), 0),
			queries: []query{{name: "one host's panel", request: f.hostPanel(0, time.Hour)}},
			verify:  f.checkComplete,
		}
	}
	past := func(days int) plan {
		f := newScrapes(o, 4, lastMidnight(), time.Duration(days)*day, time.Minute)
		return plan{
			title:   fmt.Sprintf("%d days of %s series", days, report.Number(f.series())),
			load:    f.remoteWrite(40),
			compact: true,
			cpu:     costPer("CPU a sample", "ns", f.samples(), 0),
			memory:  costPer("memory a series", "B", f.series(), 0),
			queries: []query{{name: "one host's last day", request: f.hostPanel(0, day)}},
			verify:  f.checkComplete,
		}
	}
	events := func(times int) plan {
		end := lastMidnight()
		v := pageViews{seed: o.Seed, events: times * o.scaled(3_000_000), visitors: times * o.scaled(o.Visitors), start: end.Add(-week)}
		return plan{
			title:          report.Number(v.events) + " events",
			rollcallConfig: foldVisitors,
			load:           v.send,
			compact:        true,
			cpu:            costPer("CPU an event", "ns", v.events, 0),
			memory:         costPer("memory", "MB", 1e6, 0),
			queries:        []query{{name: "one URL's visitors of a day", request: promapi.Instant(`unique_count(pageviews{url="/page/0"}[1d], "userId")`, end)}},
			verify:         v.checkCount,
		}
	}
	p := plan{title: "**Tenfold**: Rollcall against itself at the usual size. Active series have 120 scrapes at 15 s, and history is at 1 m"}
	for _, pair := range [][2]plan{{active(1000), active(10_000)}, {past(30), past(365)}, {events(1), events(10)}} {
		usual, grown := pair[0], pair[1]
		relate := func(small, large *report.Measure) {
			small.Name, large.Name = usual.title+": "+small.Name, grown.title+": "+large.Name
			large.AgainstRow, large.Target = small.Name, level
		}
		relate(&usual.cpu.Measure, &grown.cpu.Measure)
		relate(&usual.memory.Measure, &grown.memory.Measure)
		small, large := &usual.queries[0], &grown.queries[0]
		small.name, large.name = usual.title+": "+small.name, grown.title+": "+large.name
		large.againstRow, large.target = small.name, level
		usual.only, grown.only = []server.System{server.Rollcall}, []server.System{server.Rollcall}
		p.parts = append(p.parts, usual, grown)
	}
	return p, nil
}

// checkCount checks that every event has counted.
func (v pageViews) checkCount(ctx context.Context, t *trial) error {
	end := v.start.Add(week)
	got, err := t.server.Ask(ctx, promapi.Instant(`sum(count_over_time(pageviews[7d]))`, end))
	want := series.Set{{Times: []int64{end.UnixMilli()}, Values: []float64{float64(v.events)}}}
	t.result.check("the count of events", promapi.DiffSeries(got.Series, want, series.SameBits))
	return err
}
