package e2e

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

var faultRounds = flag.Int("fault-rounds", 0, "how many times a cluster meets all the faults, the harsher ones too, in place of the usual ones once")

const (
	// recoveryLimit is how long a client may go unserved.
	recoveryLimit = 30 * time.Second
	// handoverLimit is less than a lease, which a planned change must not wait out.
	handoverLimit = 9 * time.Second
)

// A fault strikes, and returns once it has mended what it broke.
type fault struct {
	name   string
	strike func(*ordeal, *testing.T)
	limit  time.Duration
}

var usualFaults = []fault{
	{"a node is killed", (*ordeal).killNode, recoveryLimit},
	{"the NATS leader is killed", (*ordeal).killNATSLeader, recoveryLimit},
	{"an owner is paused past its lease", (*ordeal).pauseOwner, recoveryLimit},
	{"S3 is killed during compaction", (*ordeal).killS3, recoveryLimit},
	{"a disk is wiped", (*ordeal).wipeDisk, recoveryLimit},
	{"a node joins and another leaves", (*ordeal).replaceNode, handoverLimit},
}

// Where nothing can be served while a fault lasts, its limit runs from the mending.
var harsherFaults = []fault{
	{"a node is killed during compaction", (*ordeal).killNodeDuringCompaction, recoveryLimit},
	{"all nodes are killed", (*ordeal).killAllNodes, recoveryLimit},
	{"a node is killed while S3 is down", (*ordeal).killNodeWithoutS3, recoveryLimit},
	{"S3 is paused", (*ordeal).pauseS3, recoveryLimit},
	{"the NATS leader is paused", (*ordeal).pauseNATSLeader, recoveryLimit},
	{"the NATS leader's disk is wiped", (*ordeal).wipeNATSLeader, recoveryLimit},
	{"all NATS servers are killed", (*ordeal).killAllNATS, recoveryLimit},
}

// An ordeal is a cluster under traffic. The faults come in turn, so each meets what the others left.
type ordeal struct {
	*server.Cluster
	traffic *traffic
	rng     *rand.Rand
	// began is when the present fault's limit began to run, and victim is the node that it took out.
	began  time.Time
	victim *server.Node
}

func TestAClusterLosesNothingAndCountsNothingTwice(t *testing.T) {
	t.Logf("-seed %d", *seed)
	o := &ordeal{Cluster: startCluster(t, trafficRules), rng: rand.New(rand.NewPCG(*seed, 0))}
	o.traffic = startTraffic(t, o.Nodes)
	o.awaitService(t)
	faults := usualFaults
	if *faultRounds > 0 {
		faults = slices.Repeat(slices.Concat(usualFaults, harsherFaults), *faultRounds)
		o.rng.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	}
	for _, f := range faults {
		if !t.Run(f.name, func(t *testing.T) { o.undergo(t, f) }) || t.Failed() {
			return
		}
	}
	o.traffic.end()
	t.Logf("%d queries were answered rightly, and %d got an error", o.traffic.answered.Load(), o.traffic.refused.Load())
	for _, n := range o.Nodes {
		o.traffic.requireAll(t, n)
	}
	requireFoldedValuesNowhere(t, o.Cluster, &o.NATS[0].Process, &o.S3.Process)

	t.Run("NATS and S3 alone hold everything", func(t *testing.T) {
		must(t, o.EachNode((*server.Node).Stop))
		must(t, o.EachNode((*server.Node).Wipe))
		must(t, o.EachNode(func(n *server.Node) error { return n.Start(soon(t)) }))
		must(t, o.AwaitBalance(soon(t)))
		o.traffic.requireAll(t, o.Nodes[0])
	})
}

// undergo checks the longest that any client waited until all was as before.
func (o *ordeal) undergo(t *testing.T, f fault) {
	o.traffic.hurried.Store(true)
	time.Sleep(time.Duration(300+o.rng.IntN(200)) * time.Millisecond)
	time.AfterFunc(time.Second, func() { o.traffic.hurried.Store(false) })
	o.began, o.victim = time.Now(), nil
	f.strike(o, t)
	must(t, o.AwaitBalance(soon(t)))
	victim := o.victim
	o.victim = nil
	o.awaitService(t)
	write, read, _ := o.traffic.longestWaits(o.began, o.Nodes, victim)
	if t.Logf("the longest wait was %.1f s for a write and %.1f s for a query", write.Seconds(), read.Seconds()); max(write, read) > f.limit {
		t.Errorf("that is over %v", f.limit)
	}
}

// awaitService returns when each sender, and the reader of each node but the victim, has been served anew.
func (o *ordeal) awaitService(t *testing.T) {
	t.Helper()
	for from := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		write, read, served := o.traffic.longestWaits(from, o.Nodes, o.victim)
		if served {
			return
		}
		if max(write, read) > recoveryLimit {
			t.Fatalf("a write has waited for %v, and a query for %v", write, read)
		}
	}
}

func (o *ordeal) anyNode() *server.Node { return o.Nodes[o.rng.IntN(len(o.Nodes))] }

// compactMeanwhile asks for a seal and compaction, and returns once they are under way.
func (o *ordeal) compactMeanwhile(t *testing.T, n *server.Node) (outcome func() error) {
	done := make(chan error, 1)
	ctx := soon(t)
	go func() { done <- n.Compact(ctx) }()
	time.Sleep(time.Duration(10+o.rng.IntN(40)) * time.Millisecond)
	return func() error { return <-done }
}

func (o *ordeal) killNode(t *testing.T) {
	o.victim = o.anyNode()
	o.victim.Kill()
	o.awaitService(t)
	must(t, o.victim.Start(soon(t)))
}

// natsLeader returns the server that leads the leases, and with them some of the logs.
func (o *ordeal) natsLeader(t *testing.T) *server.NATS {
	t.Helper()
	streams, err := o.Streams(t.Context())
	must(t, err)
	i := slices.IndexFunc(streams, server.Stream.IsKeyValue)
	if i < 0 {
		t.Fatalf("the leases have no leader: %v", streams)
	}
	leader, all := streams[i].Leader, len(streams)
	t.Logf("%s leads %d of %d streams", leader.Name(), len(slices.DeleteFunc(streams, func(s server.Stream) bool { return s.Leader != leader })), all)
	return leader
}

func (o *ordeal) killNATSLeader(t *testing.T) {
	leader := o.natsLeader(t)
	leader.Kill()
	o.awaitService(t)
	must(t, leader.Start(soon(t)))
}

// killS3 cuts one compaction off, and asks for another. Writes, and queries of what is cached, go on without the bucket.
func (o *ordeal) killS3(t *testing.T) {
	during := o.compactMeanwhile(t, o.anyNode())
	o.S3.Kill()
	without := o.compactMeanwhile(t, o.anyNode())
	time.Sleep(2 * time.Second)
	o.awaitService(t)
	must(t, o.S3.Start(soon(t)))
	restarted := time.Now()
	t.Logf("the compaction that was cut off gave: %.200v", during())
	t.Logf("the one without S3 gave: %.200v", without())
	eventually(t, func() error { return o.anyNode().Compact(soon(t)) })
	// Most of this is SeaweedFS's warming up.
	t.Logf("one got through %.1f s after the restart", time.Since(restarted).Seconds())
}

// pauseOwner freezes a node in the middle of writes and of a compaction, which it goes on with as a former owner.
func (o *ordeal) pauseOwner(t *testing.T) {
	o.victim = o.anyNode()
	const struckOff = "took this one for dead"
	before := strings.Count(o.victim.Log(), struckOff)
	compaction := o.compactMeanwhile(t, o.victim)
	must(t, o.victim.Pause())
	samples := o.traffic.flows[0]
	mayHave := samples.begun.Load()
	for o.awaitService(t); samples.acknowledged.Load() <= mayHave; {
		o.awaitService(t)
	}
	// It wakes with shards that lack what has been acknowledged since, and is asked before NATS can tell it so.
	for _, n := range o.NATS {
		must(t, n.Pause())
	}
	must(t, o.victim.Resume())
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx := soon(t)
	for _, f := range o.traffic.flows {
		asking.Go(func() { _ = o.traffic.check(ctx, o.victim, f) }) // An error is an honest answer.
	}
	time.Sleep(500 * time.Millisecond)
	for _, n := range o.NATS {
		must(t, n.Resume())
	}
	t.Logf("its compaction gave: %.200v", compaction())
	must(t, o.victim.Await(ctx, "word that its lease has ended", 50*time.Millisecond, func(context.Context) (bool, error) {
		return strings.Count(o.victim.Log(), struckOff) > before, nil
	}))
}

// wipeDisk restarts a node at once, so that it finds its former self in the table.
func (o *ordeal) wipeDisk(t *testing.T) {
	o.victim = o.anyNode()
	must(t, o.victim.Wipe())
	must(t, o.victim.Start(soon(t)))
}

func (o *ordeal) replaceNode(t *testing.T) {
	var err error
	o.victim, err = o.AddNode()
	must(t, err)
	must(t, o.victim.Start(soon(t)))
	o.traffic.use(o.victim)
	must(t, o.AwaitBalance(soon(t)))
	leaver := o.Nodes[0]
	must(t, o.RemoveNode(leaver))
	o.traffic.drop(leaver)
}

func (o *ordeal) killNodeDuringCompaction(t *testing.T) {
	compaction := o.compactMeanwhile(t, o.anyNode())
	o.killNode(t)
	t.Logf("the compaction gave: %.200v", compaction())
}

func (o *ordeal) killAllNodes(t *testing.T) {
	ctx := soon(t)
	must(t, o.EachNode(func(n *server.Node) error {
		n.Kill()
		return n.Start(ctx)
	}))
}

// outlastLeases keeps a fault up until every lease that it stops has run out.
func (o *ordeal) outlastLeases() {
	time.Sleep(13 * time.Second)
	o.began = time.Now()
}

func (o *ordeal) killNodeWithoutS3(t *testing.T) {
	o.victim = o.anyNode()
	o.S3.Kill()
	o.victim.Kill()
	o.outlastLeases()
	must(t, o.S3.Start(soon(t)))
	must(t, o.victim.Start(soon(t)))
}

func (o *ordeal) pauseS3(t *testing.T) {
	compaction := o.compactMeanwhile(t, o.anyNode())
	must(t, o.S3.Pause())
	o.outlastLeases()
	must(t, o.S3.Resume())
	t.Logf("the compaction gave: %.200v", compaction())
}

func (o *ordeal) pauseNATSLeader(t *testing.T) {
	leader := o.natsLeader(t)
	must(t, leader.Pause())
	o.awaitService(t)
	must(t, leader.Resume())
	must(t, leader.AwaitHealth(soon(t)))
}

func (o *ordeal) wipeNATSLeader(t *testing.T) {
	leader := o.natsLeader(t)
	must(t, leader.Wipe())
	o.awaitService(t)
	must(t, leader.Start(soon(t)))
}

func (o *ordeal) killAllNATS(t *testing.T) {
	for _, n := range o.NATS {
		n.Kill()
	}
	o.outlastLeases()
	must(t, o.StartNATS(soon(t)))
}
