package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

const (
	week = 7 * day
	urls = 200

	foldVisitors = "rollups: [{match: pageviews, kind: event, unique: [userId]}]\n"
)

// uniques is a week of page views. Rollcall folds the visitor into sketches;
// the peers keep a series for each visitor and URL, and count those.
func uniques(o Options) (plan, error) {
	end := lastMidnight()
	v := pageViews{seed: o.Seed, events: o.scaled(3_000_000), visitors: o.scaled(o.Visitors), start: end.Add(-week)}
	daily := func(expr string) promapi.Request { return promapi.Range(expr, v.start.Add(day), end, day) }
	return plan{
		title: fmt.Sprintf("**Uniques**: %s page views, %s possible visitors, %d URLs, 7 days",
			report.Number(v.events), report.Number(v.visitors), urls),
		rollcallConfig: foldVisitors,
		load:           v.send,
		compact:        true,
		cpu:            costPer("CPU an event", "ns", v.events, 10),
		memory:         costPer("Memory", "MB", 1e6, 10),
		disk:           costPer("Disk an event", "B", v.events, 5),
		queries: []query{{
			name: "Visitors a day", target: 200, near: promapi.Sketch,
			request:   daily(`count(count by (userId) (count_over_time(pageviews[1d])))`),
			spellings: map[server.System]promapi.Request{server.Rollcall: daily(`unique_count(pageviews[1d], "userId")`)},
		}, {
			name: "Visitors by URL for the week", target: 200, near: promapi.Sketch,
			// A series is one visitor on one URL, so the peers need no inner count.
			request:   promapi.Instant(`count by (url) (count_over_time(pageviews[7d]))`, end),
			spellings: map[server.System]promapi.Request{server.Rollcall: promapi.Instant(`unique_count(pageviews[7d], "userId", "url")`, end)},
		}},
	}, nil
}

// pageViews is a week of events. A few URLs get most of them, and some visitors
// come far more often than others.
type pageViews struct {
	seed             uint64
	events, visitors int
	start            time.Time
}

type pageView struct {
	at           int64
	visitor, url int
}

// generate returns the events of each connection in time order. No two share a
// millisecond, which the peers would store as one, and none is on a whole
// minute, which they would count in the window before and Rollcall in the next.
func (v pageViews) generate() [load.Connections][]pageView {
	rng := rand.New(rand.NewPCG(v.seed, 0))
	popularity := rand.NewZipf(rng, 1.1, 2, urls-1)
	slot := func(i int) int64 { return week.Milliseconds() * int64(i) / int64(v.events) }
	var shards [load.Connections][]pageView
	for i := range v.events {
		at := v.start.UnixMilli() + slot(i) + rng.Int64N(max(1, slot(i+1)-slot(i)-1))
		if at%time.Minute.Milliseconds() == 0 {
			at++
		}
		luck := rng.Float64()
		visitor := int(luck * luck * float64(v.visitors))
		shard := &shards[visitor%load.Connections]
		*shard = append(*shard, pageView{at, visitor, int(popularity.Uint64())})
	}
	return shards
}

func (v pageViews) send(ctx context.Context, s *server.Server) error {
	var pages [urls]load.Labels
	for i := range pages {
		pages[i] = load.EncodeLabels(series.Labels{series.NameLabel: "pageviews", "url": "/page/" + strconv.Itoa(i)})
	}
	pending := v.generate()
	return load.RemoteWrite(ctx, s.URL(), int(week/load.RoundSpan), func(w *load.Writer, round, shard int) {
		until := v.start.Add(time.Duration(round+1) * load.RoundSpan).UnixMilli()
		var labels load.Labels
		for len(pending[shard]) > 0 && pending[shard][0].at < until {
			view := pending[shard][0]
			pending[shard] = pending[shard][1:]
			labels = append(labels[:0], pages[view.url]...)
			labels = labels.Append("userId", "u"+strconv.Itoa(view.visitor))
			w.Add(ctx, labels, []int64{view.at}, []float64{1})
		}
	})
}
