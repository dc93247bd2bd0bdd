package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// disorder is half an hour whose scrapes arrive out of order: the first half
// after the second, as from a queue that drains after an outage, and at random.
func disorder(o Options) (plan, error) {
	f := recentScrapes(o, 200, 30*time.Minute)
	shuffled := rand.New(rand.NewPCG(o.Seed, 0)).Perm(f.count())
	inOrder := slices.Sorted(slices.Values(shuffled))
	part := func(name string, order []int) plan {
		return plan{
			prometheusConfig: "storage: {tsdb: {out_of_order_time_window: 1d}}\n",
			load:             f.inOrder(order),
			cpu:              costPer(name+": CPU a sample", "ns", f.samples(), 2),
			queries:          []query{{name: name + ": CPU by mode", target: 2, request: f.graph(cpuByMode, liveInterval)}},
			verify:           f.checkEverywhere,
		}
	}
	return plan{
		title: fmt.Sprintf("**Disorder**: %v", f),
		parts: []plan{part("Late", slices.Concat(inOrder[f.count()/2:], inOrder[:f.count()/2])), part("Shuffled", shuffled)},
	}, nil
}

// inOrder returns a load that sends the scrapes with these numbers, one after another.
func (f scrapes) inOrder(order []int) loader {
	return func(ctx context.Context, s *server.Server) error {
		recording := f.recording()
		labels := make([]load.Labels, len(recording))
		for i := range recording {
			labels[i] = load.EncodeLabels(recording[i].Labels)
		}
		return load.RemoteWrite(ctx, s.URL(), len(order), func(w *load.Writer, round, shard int) {
			for i := range recording {
				if i/f.perHost()%load.Connections == shard {
					w.AddSample(ctx, labels[i], recording[i].Times[order[round]], recording[i].Values[order[round]])
				}
			}
		})
	}
}
