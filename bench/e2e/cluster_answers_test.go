package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// twins are a cluster and a single node that get the same writes.
type twins struct {
	single  *server.Server
	cluster *server.Cluster
	rng     *rand.Rand
}

// both does something to the single node, and to any node of the cluster.
func (tw twins) both(t *testing.T, do func(*server.Server) error) {
	t.Helper()
	must(t, do(tw.single))
	must(t, do(tw.cluster.Nodes[tw.rng.IntN(len(tw.cluster.Nodes))].Server))
}

func TestAClusterAnswersAsOneNodeDoes(t *testing.T) {
	t.Logf("-seed %d", *seed)
	// Under one key, even estimates are equal.
	key := filepath.Join(t.TempDir(), "sketch.key")
	must(t, os.WriteFile(key, fmt.Appendf(nil, "%032x", *seed), 0o600))
	config := worldRules + fmt.Sprintf("sketch_key_file: %q\n", key)
	tw := twins{cluster: startCluster(t, config), single: prepare(t, server.Rollcall), rng: rand.New(rand.NewPCG(*seed, 0))}
	must(t, tw.single.Configure(config))
	must(t, tw.single.Start(t.Context()))

	w := newWorld(*seed)
	deliver := func(requests []write) {
		for _, send := range requests {
			tw.both(t, func(s *server.Server) error { return send(t.Context(), s.URL()) })
		}
	}
	compact := func() { tw.both(t, func(s *server.Server) error { return s.Compact(soon(t)) }) }
	check := func(t *testing.T) { tw.requireSame(t, w) }

	deliver(w.onTime)
	deliver(w.late(0))
	requireFoldedValuesNowhere(t, tw.cluster, &tw.cluster.NATS[0].Process)
	t.Run("as written", check)
	compact()
	t.Run("compacted", check)
	deliver(w.late(1))
	tw.both(t, func(s *server.Server) error { return s.DeleteSeries(t.Context(), `{mode="iowait"}`) })
	t.Run("with late samples and a delete", check)
	compact()
	requireFoldedValuesNowhere(t, tw.cluster, &tw.cluster.S3.Process)

	t.Run("Node Exporter Full", func(t *testing.T) {
		recording := slices.DeleteFunc(hostRecording(t), func(s series.Series) bool {
			name := s.Labels[series.NameLabel]
			return !strings.HasPrefix(name, "node_") && !strings.HasPrefix(name, "process_")
		})
		deliver([]write{inOneGo(recording)})
		check := func(span time.Duration) {
			queries, withData := dashboardQueries(t, recording, span), 0
			for i, q := range queries {
				// Where the dashboard subtracts computed values, they are percentages at most.
				near := promapi.Rounding(100 * min(1, float64(strings.Count(q.Expr, " - "))))
				if tw.compare(t, q.Request, near, tw.cluster.Nodes[i%3:][:1]) {
					withData++
				}
			}
			requireMostHaveData(t, span, withData, len(queries))
		}
		check(shortRange)
		compact()
		check(longRanges[0])
	})
}

func (tw twins) requireSame(t *testing.T, w *world) {
	nodes := tw.cluster.Nodes
	for _, request := range w.fixedRequests() {
		if !tw.compare(t, request, promapi.Rounding(0), nodes) {
			t.Errorf("%v: empty on one node, so it proves nothing", request)
		}
	}
	for _, name := range []string{"hosts", "visitors"} {
		queries, withData := view{span: longRanges[0], end: w.end}.queries(t, tw.single, ourDashboard(t, name)), 0
		for _, q := range queries {
			if tw.compare(t, q.Request, promapi.Rounding(1), nodes) {
				withData++
			}
		}
		requireMostHaveData(t, longRanges[0], withData, len(queries))
	}
	const queries = 150
	withData := 0
	for range queries {
		expr, addends := w.expr()
		when, largest := w.when(), 0.0
		if addends != "" {
			inputs, _ := tw.single.Ask(t.Context(), when(addends)) // If this fails, so does expr.
			largest = largestOf(inputs.Series)
		}
		if tw.compare(t, when(expr), promapi.Rounding(largest), nodes) {
			withData++
		}
	}
	requireMostHaveData(t, worldSpan, withData, queries)
}

func largestOf(set series.Set) (largest float64) {
	for _, s := range set {
		for _, v := range s.Values {
			if math.Abs(v) > largest {
				largest = math.Abs(v)
			}
		}
	}
	return largest
}

// compare requires of some nodes the single node's answer and notices, or its refusal.
func (tw twins) compare(t *testing.T, request promapi.Request, near promapi.Tolerance, nodes []*server.Node) (hasData bool) {
	t.Helper()
	notices := func(a promapi.Answer) []string {
		return slices.Sorted(slices.Values(slices.Concat(a.Warnings, a.Infos)))
	}
	want, refusal := tw.single.Ask(t.Context(), request)
	for _, n := range nodes {
		got, err := n.Ask(t.Context(), request)
		switch {
		case err != nil || refusal != nil:
			if fmt.Sprint(err) != fmt.Sprint(refusal) {
				t.Errorf("%s: got the error %v, want %v", n.Name(), err, refusal)
			}
		case !slices.Equal(notices(got), notices(want)):
			t.Errorf("%s: %v: got the notices %q, want %q", n.Name(), request, notices(got), notices(want))
		default:
			if err := promapi.Diff(got, want, near); err != nil {
				t.Errorf("%s: %v: %v", n.Name(), request, err)
			}
		}
	}
	return !want.Empty()
}
