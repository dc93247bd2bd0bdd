package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const clusterSize = 3

// ClusterBinaries are the programs that a cluster is made of.
type ClusterBinaries struct{ Rollcall, NATS, SeaweedFS string }

// A Cluster is three Rollcall nodes, three NATS servers and an S3 server, all on loopback.
type Cluster struct {
	Nodes []*Node
	NATS  []*NATS
	S3    *S3

	dir      string
	binaries ClusterBinaries
	// config is the nodes' configuration file, but for the cluster's section.
	config string
	added  int
}

// A Node is a Rollcall server in a cluster.
type Node struct {
	*Server
	// ClusterAddr is where the other nodes call it.
	ClusterAddr string
}

// NewCluster prepares a cluster in dir without starting it. The nodes have
// config, and a section that makes them a cluster.
func NewCluster(binaries ClusterBinaries, dir, config string) (*Cluster, error) {
	c := &Cluster{dir: dir, binaries: binaries, config: config}
	folder, err := c.folder("s3")
	if err != nil {
		return nil, err
	}
	if c.S3, err = NewS3(binaries.SeaweedFS, folder); err != nil {
		return nil, err
	}
	routes := make([]string, clusterSize)
	for i := range routes {
		n := &NATS{SyncInterval: "always", binary: binaries.NATS, routes: routes}
		n.name = fmt.Sprint("nats", i)
		n.Dir, err = c.folder(n.name)
		if err := errors.Join(err, ChooseAddrs(&n.addr, &n.monitor, &n.route)); err != nil {
			return nil, err
		}
		c.NATS, routes[i] = append(c.NATS, n), "nats://"+n.route
	}
	for range clusterSize {
		if _, err := c.AddNode(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Cluster) folder(name string) (string, error) {
	path := filepath.Join(c.dir, name)
	return path, os.MkdirAll(path, 0o700)
}

// AddNode prepares one more node, without starting it.
func (c *Cluster) AddNode() (*Node, error) {
	name := fmt.Sprint("node", c.added)
	c.added++
	dir, err := c.folder(name)
	if err != nil {
		return nil, err
	}
	n := new(Node)
	n.Server, err = New(Rollcall, c.binaries.Rollcall, dir)
	if err := errors.Join(err, ChooseAddrs(&n.ClusterAddr)); err != nil {
		return nil, err
	}
	n.name, n.Env, n.Flags = name, c.S3.ClientEnv(), []string{"--cluster-listen", n.ClusterAddr}
	c.Nodes = append(c.Nodes, n)
	return n, n.Configure(c.config + c.Section("cluster"))
}

// RemoveNode stops a node cleanly, for good.
func (c *Cluster) RemoveNode(n *Node) error {
	c.Nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(other *Node) bool { return other == n })
	return n.Stop()
}

// Section returns the part of a configuration that makes a node of the cluster under a prefix of the bucket.
func (c *Cluster) Section(prefix string) string {
	var urls, monitors []string
	for _, n := range c.NATS {
		urls, monitors = append(urls, "nats://"+n.addr), append(monitors, strconv.Quote(n.MonitorURL()))
	}
	return fmt.Sprintf("cluster:\n  nats: %s\n  nats_monitors: [%s]\n  bucket: s3://%s/%s\n  s3_endpoint: %s\n",
		strings.Join(urls, ","), strings.Join(monitors, ", "), Bucket, prefix, c.S3.Endpoint())
}

// EachNode calls do for all nodes at once.
func (c *Cluster) EachNode(do func(*Node) error) error {
	var all errgroup.Group
	for _, n := range c.Nodes {
		all.Go(func() error { return do(n) })
	}
	return all.Wait()
}

// Start runs every process, and waits until the nodes have shared the shards out. Call Close even if it fails.
func (c *Cluster) Start(ctx context.Context) error {
	var stores errgroup.Group
	stores.Go(func() error { return c.S3.Start(ctx) })
	stores.Go(func() error { return c.StartNATS(ctx) })
	if err := stores.Wait(); err != nil {
		return err
	}
	if err := c.EachNode(func(n *Node) error { return n.Start(ctx) }); err != nil {
		return err
	}
	return c.AwaitBalance(ctx)
}

// StartNATS runs the NATS servers, which wait for each other.
func (c *Cluster) StartNATS(ctx context.Context) error {
	var all errgroup.Group
	for _, n := range c.NATS {
		all.Go(func() error { return n.Start(ctx) })
	}
	return all.Wait()
}

// AwaitBalance returns when the nodes know of each other and of no more, and each has its share of the shards open.
func (c *Cluster) AwaitBalance(ctx context.Context) error {
	var owned []float64
	err := c.Nodes[0].Await(ctx, "balance", 100*time.Millisecond, func(ctx context.Context) (bool, error) {
		closed, err := c.Nodes[0].ownMetric(ctx, "rollcall_cluster_shards")
		agreed := true
		owned = owned[:0]
		for _, n := range c.Nodes {
			nodes, errNodes := n.ownMetric(ctx, "rollcall_cluster_nodes")
			open, errOpen := n.ownMetric(ctx, "rollcall_cluster_shards_owned")
			agreed, owned, closed, err = agreed && int(nodes) == len(c.Nodes), append(owned, open), closed-open, errors.Join(err, errNodes, errOpen)
		}
		return agreed && closed == 0 && slices.Max(owned)-slices.Min(owned) <= 1, err
	})
	if err != nil {
		return fmt.Errorf("with %v shards open: %w", owned, err)
	}
	return nil
}

// Streams returns those that have a leader. Every NATS server must be running.
func (c *Cluster) Streams(ctx context.Context) (all []Stream, err error) {
	for _, n := range c.NATS {
		led, err := n.streamsLed(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, led...)
	}
	return all, nil
}

// LogBytes returns how much has been written to the shards' streams, counting one replica.
func (c *Cluster) LogBytes(ctx context.Context) (total int64, err error) {
	streams, err := c.Streams(ctx)
	for _, s := range streams {
		if !s.IsKeyValue() {
			total += s.Written
		}
	}
	return total, err
}

// BucketBytes returns the size of the objects in the bucket.
func (c *Cluster) BucketBytes(ctx context.Context) (int64, error) {
	return c.S3.folderBytes(ctx, "/buckets/"+Bucket)
}

// SentBytes returns how much the nodes have sent each other under a topic.
func (c *Cluster) SentBytes(ctx context.Context, topic string) (total int64, err error) {
	for _, n := range c.Nodes {
		sent, err := n.ownMetric(ctx, fmt.Sprintf("rollcall_cluster_sent_bytes_total{topic=%q}", topic))
		if err != nil {
			return 0, err
		}
		total += int64(sent)
	}
	return total, nil
}

// Processes lists the nodes, the NATS servers and the S3 server.
func (c *Cluster) Processes() (all []*Process) {
	for _, n := range c.Nodes {
		all = append(all, &n.Process)
	}
	for _, n := range c.NATS {
		all = append(all, &n.Process)
	}
	return append(all, &c.S3.Process)
}

// LogTails returns the end of each process's log.
func (c *Cluster) LogTails() string {
	var tails strings.Builder
	for _, p := range c.Processes() {
		fmt.Fprintf(&tails, "the log of %s ends:\n%s\n", p.name, p.LogTail())
	}
	return tails.String()
}

// Close kills every process.
func (c *Cluster) Close() {
	for _, p := range c.Processes() {
		p.Kill()
	}
	c.S3.Close()
}
