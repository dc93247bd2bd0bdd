package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/fleet"
	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/report"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// cluster gives one node a fleet's last hour, and then three nodes, which share the machine with NATS and S3.
func cluster(o Options) (plan, error) {
	if o.CPU {
		return plan{}, fmt.Errorf("%w: one node's CPU time does not tell that of a query", ErrSkipped)
	}
	f := recentScrapes(o, 400, time.Hour)
	graph := func(expr string) promapi.Request { return f.graph(expr, liveInterval) }
	return plan{
		title:  fmt.Sprintf("**Cluster**: %s series, %d scrapes at 15 s", report.Number(f.series()), f.count()),
		only:   []server.System{server.Rollcall},
		load:   f.remoteWrite(1),
		cpu:    costPer("CPU a sample", "ns", f.samples(), 0),
		memory: costPer("Memory a series", "B", f.series(), 0),
		queries: []query{
			{name: "`sum by (mode) (rate(cpu[1m]))`", request: graph(`sum by (mode) (rate(node_cpu_seconds_total[1m]))`)},
			{name: "`histogram_quantile`", request: graph(`histogram_quantile(0.99, sum by (le) (rate(http_request_duration_seconds_bucket[1m])))`)},
			{name: "`1 - a / b`", near: promapi.Rounding(1), request: graph(`1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes`)},
			{name: "One host's panel", request: graph(fmt.Sprintf(`sum by (mode) (rate(node_cpu_seconds_total{instance=%q}[1m]))`, fleet.Instance(f.hosts/2)))},
			{name: "Label values", request: promapi.LabelValues("instance", f.start, f.end)},
		},
		verify: func(ctx context.Context, t *trial) error { return tryCluster(ctx, t, f) },
	}, nil
}

const inCluster = "Three nodes: "

// A clusterTrial repeats the single node's trial. Its own server is the node that gets the requests.
type clusterTrial struct {
	trial
	*server.Cluster
	single *server.Server
	fleet  scrapes
}

func tryCluster(ctx context.Context, single *trial, f scrapes) error {
	programs := server.ClusterBinaries{Rollcall: single.options.Binaries[server.Rollcall]}
	checkout, err := server.FindCheckout(ctx)
	if err != nil {
		return err
	}
	if programs.SeaweedFS, err = checkout.SeaweedFS(ctx); err != nil {
		return fmt.Errorf("%w: it needs SeaweedFS: %w", ErrSkipped, err)
	}
	if programs.NATS, err = checkout.NATS(ctx); err != nil {
		return err
	}
	c, err := server.NewCluster(programs, filepath.Join(single.server.Dir, "cluster"), "")
	if err != nil {
		return err
	}
	defer c.Close()
	t := &clusterTrial{*single, c, single.server, f}
	t.server = c.Nodes[0].Server
	for _, step := range []func(context.Context) error{c.Start, t.ingest, t.compareQueries, t.measureBucket, t.measureExchange} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("in the cluster: %w\n%s", err, c.LogTails())
		}
	}
	return f.checkComplete(ctx, &t.trial)
}

func (t *clusterTrial) setPer(name, unit string, total int64, per int) {
	t.setCost(costPer(inCluster+name, unit, per, 0), total)
}

// usage is what the processes of one kind have used.
type usage struct {
	cpu    time.Duration
	memory int64
}

func usageOf(processes []*server.Process) (total usage, err error) {
	for _, p := range processes {
		cpu, errCPU := p.CPU()
		memory, errMemory := p.PeakMemory()
		total, err = usage{total.cpu + cpu, total.memory + memory}, errors.Join(err, errCPU, errMemory)
	}
	return total, err
}

// usages are those of the nodes, of NATS and of S3.
func (t *clusterTrial) usages() (all [3]usage, err error) {
	processes, nodes := t.Processes(), len(t.Nodes)
	for i, kind := range [][]*server.Process{processes[:nodes], processes[nodes:][:len(t.NATS)], {&t.S3.Process}} {
		if all[i], err = usageOf(kind); err != nil {
			break
		}
	}
	return all, err
}

func (t *clusterTrial) ingest(ctx context.Context) error {
	before, err := t.usages()
	if err != nil {
		return err
	}
	if err := t.plan.load(ctx, t.server); err != nil {
		return err
	}
	if err := t.EachNode(func(n *server.Node) error { return n.Settle(ctx) }); err != nil {
		return err
	}
	after, errUsage := t.usages()
	logged, errLog := t.LogBytes(ctx)
	relayed, errRelay := t.SentBytes(ctx, "write")
	samples := t.fleet.samples()
	for i, kind := range []string{"the nodes", "NATS", "S3"} {
		t.setPer("CPU a sample, "+kind, "ns", (after[i].cpu - before[i].cpu).Nanoseconds(), samples)
	}
	t.setPer("memory a series, the nodes", "B", after[0].memory, t.fleet.series())
	t.setPer("memory of a NATS server", "MB", after[1].memory, len(t.NATS)*1e6)
	t.setPer("a sample between nodes", "B", relayed, samples)
	t.setPer("a sample in one replica of the streams", "B", logged, samples)
	return errors.Join(errUsage, errLog, errRelay)
}

func (t *clusterTrial) compareQueries(ctx context.Context) error {
	for _, q := range t.plan.queries {
		want, errSingle := t.single.Ask(ctx, q.request)
		got, errCluster := t.server.Ask(ctx, q.request)
		q.name = inCluster + q.name
		if err := errors.Join(errSingle, errCluster, t.timeQuery(ctx, q)); err != nil {
			return err
		}
		t.result.check(q.name, promapi.Diff(got, want, q.tolerance()))
	}
	return nil
}

func (t *clusterTrial) measureBucket(ctx context.Context) error {
	before, err := t.usages()
	if err := errors.Join(err, t.server.Compact(ctx), t.single.Compact(ctx)); err != nil {
		return err
	}
	after, errUsage := t.usages()
	stored, errBucket := t.BucketBytes(ctx)
	alone, errDisk := t.single.DiskBytes(ctx)
	t.setPer("CPU a sample to seal, the nodes and S3", "ns", (after[0].cpu + after[2].cpu - before[0].cpu - before[2].cpu).Nanoseconds(), t.fleet.samples())
	t.setPer("a sample in the bucket", "B", stored, t.fleet.samples())
	t.setCost(costPer("A sample on one node's disk", "B", t.fleet.samples(), 0), alone)
	return errors.Join(errUsage, errBucket, errDisk)
}

// measureExchange shows that what the nodes send each other for an aggregation follows its groups, and not its series.
func (t *clusterTrial) measureExchange(ctx context.Context) error {
	const count = 20_000
	times, values := make([]int64, 61), make([]float64, 61)
	w := load.NewWriter(t.server.URL())
	defer w.Close()
	for n := range count {
		for i := range times {
			times[i], values[i] = t.fleet.start.Add(time.Duration(i)*time.Minute).UnixMilli(), float64(i*n+i*i%7)
		}
		labels := series.Labels{series.NameLabel: "spread", "few": strconv.Itoa(n % 100), "many": strconv.Itoa(n % 1000), "thousand": strconv.Itoa(n / 1000)}
		w.Add(ctx, load.EncodeLabels(labels), times, values)
	}
	if err := w.Flush(ctx); err != nil {
		return err
	}
	var sent [3]int64
	for i, q := range [...]struct{ name, expr string }{
		{"2,000 series in 100 groups", `sum by (few) (rate(spread{thousand=~"0|1"}[5m]))`},
		{"20,000 series in 100 groups", `sum by (few) (rate(spread[5m]))`},
		{"20,000 series in 1,000 groups", `sum by (many) (rate(spread[5m]))`},
	} {
		before, errBefore := t.SentBytes(ctx, "query")
		err := t.server.Fetch(ctx, io.Discard, t.fleet.graph(q.expr, time.Minute))
		after, errAfter := t.SentBytes(ctx, "query")
		if err := errors.Join(errBefore, err, errAfter); err != nil {
			return err
		}
		sent[i] = after - before
		t.setPer("between nodes for `sum` of "+q.name, "kB", sent[i], 1000)
	}
	var surprise error
	// Sums of more series have more digits, and compress less well.
	if sent[1] >= sent[0]*2 || sent[2] < sent[1]*4 {
		surprise = fmt.Errorf("%d do not follow the groups", sent)
	}
	t.result.check("bytes between nodes", surprise)
	return nil
}
