package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/natstest"
	"github.com/rollcall-tsdb/rollcall/internal/config"
)

// A site is the NATS server and the bucket of a cluster.
type site struct {
	t      *testing.T
	nats   string
	bucket bucket.Bucket
}

func newSite(t *testing.T) *site { return &site{t, natstest.Start(t), bucket.NewMem()} }

const testShards = 4

func (c *site) options(configuration string) Options {
	opts := options(c.t, fmt.Sprintf("cluster: {nats: %q, bucket: 's3://any', replicas: 1, shards: %d}\n%s", c.nats, testShards, configuration))
	opts.Bucket = c.bucket
	return opts
}

func (c *site) start(configuration string) *instance {
	c.t.Helper()
	s := &instance{t: c.t, client: &http.Client{Transport: &http.Transport{DisableCompression: true}}}
	s.launch(c.options(configuration))
	return s
}

// awaitMetric waits for a line among a server's own metrics.
func (s *instance) awaitMetric(line string) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(s.send(http.MethodGet, "/metrics", nil).body, "\n"+line+"\n"); {
		if time.Sleep(20 * time.Millisecond); time.Now().After(deadline) {
			s.t.Fatalf("the metrics never had %s", line)
		}
	}
}

func awaitBalance(nodes ...*instance) {
	for _, s := range nodes {
		s.awaitMetric(fmt.Sprint("rollcall_cluster_shards_owned ", testShards/len(nodes)))
	}
}

func TestWritesOutlastNodesThatComeAndGo(t *testing.T) {
	const rules = "rollups: [{match: clicks, kind: event, unique: [user]}]"
	c := newSite(t)
	first := c.start(rules)
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	sent := 0
	writing.Go(func() {
		for ; ctx.Err() == nil || sent == 0; sent++ {
			events := fmt.Sprintf(`[{"page":"%d","user":"a","timestamp":%d},{"page":"%d","user":"b","timestamp":%[2]d}]`, sent%20, longAgo.Unix(), sent%7)
			first.send(http.MethodPost, "/api/v1/events?metric=clicks", []byte(events)).expect(http.StatusNoContent)
			time.Sleep(2 * time.Millisecond)
		}
	})
	for range 2 {
		second := c.start(rules)
		awaitBalance(first, second)
		second.compact()
		second.shutDown()
		awaitBalance(first)
	}
	stop()
	writing.Wait()
	first.shutDown()

	fresh := c.start(rules)
	awaitBalance(fresh)
	fresh.expectTable("sum(count_over_time(clicks[1h]))", hoursAfter(longAgo, 1), table{"{}": fmt.Sprint(2 * sent)})
	fresh.expectTable(`unique_count(clicks[1h], "user")`, hoursAfter(longAgo, 1), table{"{}": "2"})
	fresh.send(http.MethodGet, "/metrics", nil).expect(http.StatusOK, `rollcall_tsdb_blocks{shard="3"}`, "rollcall_cluster_nodes 1")
}

func TestNodesTellWhenTheirRulesDiffer(t *testing.T) {
	c := newSite(t)
	const rules = "rollups: [{match: clicks, kind: event, keep: []}]"
	first, second := c.start(rules), c.start("rollups: [{match: clicks, kind: event}]")
	first.awaitMetric("rollcall_cluster_configurations 2")
	if err := second.Reload(c.options(rules).Config); err != nil {
		t.Fatal(err)
	}
	first.awaitMetric("rollcall_cluster_configurations 1")
	if err := second.Reload(config.Default()); err == nil || !strings.Contains(err.Error(), "needs a restart") {
		t.Errorf("leaving by a reload gives %v", err)
	}
}

func TestACounterThatMovesAmongShardsCountsNoRiseTwice(t *testing.T) {
	c := newSite(t)
	s := c.start("")
	const byPath, bare = "rollups: [{match: requests, kind: counter, unique: [user]}]", "rollups: [{match: requests, kind: counter, keep: []}]"
	// Each stretch is level at its ends, and follows the last without a break.
	configurations := []string{byPath, bare, byPath, "", byPath, bare}
	for i, configuration := range configurations {
		if err := s.Reload(c.options(configuration).Config); err != nil {
			t.Fatal(err)
		}
		start := longAgo.Add(time.Duration(10*i)*time.Minute - time.Second)
		readings := scrapes(start, 10*time.Minute, 30*time.Second, func(elapsed float64) float64 { return float64(1000+10*i) + 10*min(1, math.Floor(elapsed/300)) })
		for path := range 10 {
			s.write(series(readings, "__name__", "requests", "job", "web", "path", fmt.Sprint(path), "user", "ann"))
		}
	}
	steps := grid{longAgo.Add(10 * time.Minute), 10 * time.Minute, len(configurations)}
	s.expectTable("round(sum(increase(requests[10m])), 20)", steps, table{"{}": repeated("100", len(configurations))})
}

// carelessBucket is one whose server ignores conditions.
type carelessBucket struct{ bucket.Bucket }

func (b carelessBucket) PutIf(ctx context.Context, key string, data []byte, _ string) (string, error) {
	_, version, _ := b.Get(ctx, key)
	return b.Bucket.PutIf(ctx, key, data, version)
}

func TestANodeThatWouldHarmTheClusterDoesNotStart(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(keyFile, []byte("a secret of sixteen bytes"), 0o600); err != nil {
		t.Fatal(err)
	}
	c, keyed, single := newSite(t), newSite(t), start(t, "")
	node := c.start("")
	for _, s := range []*instance{node, single, keyed.start("sketch_key_file: " + keyFile)} {
		s.shutDown()
	}
	for cause, change := range map[string]func(*Options){
		"the cluster in this bucket has 4":       func(o *Options) { o.Config.Cluster.Shards = 5 },
		"every user would be counted anew":       func(o *Options) { o.Config.SketchKeyFile = keyFile },
		"sketch_key_file, which every node":      func(o *Options) { o.Bucket = keyed.bucket },
		"ignores If-None-Match":                  func(o *Options) { o.Bucket = carelessBucket{c.bucket} },
		"set cluster.replicas to 1":              func(o *Options) { o.Bucket, o.Config.Cluster.Replicas = bucket.NewMem(), 0 },
		"holds a single server's data":           func(o *Options) { o.DataDir = single.opts.DataDir },
		"the configuration has no cluster":       func(o *Options) { o.DataDir, o.Config.Cluster = node.opts.DataDir, nil },
		"--demo is for a single server":          func(o *Options) { o.Demo = true },
		"need a cluster in the configuration":    func(o *Options) { o.ClusterListen, o.Config.Cluster = "127.0.0.1:0", nil },
		"--cluster-advertise needs":              func(o *Options) { o.ClusterAdvertise = "127.0.0.1:9202" },
		"--cluster-advertise: address localhost": func(o *Options) { o.ClusterAdvertise = "localhost" },
		"missing.pem":                            func(o *Options) { o.Config.Cluster.NATSCAFile = "missing.pem" },
	} {
		opts := c.options("")
		change(&opts)
		s, err := Start(t.Context(), opts)
		if err == nil {
			err = errors.Join(errors.New("it started"), s.stop())
		}
		if !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

// onWarning is a log that calls a function at a warning.
type onWarning func()

func (do onWarning) Write(line []byte) (int, error) {
	if slices.Contains(strings.Fields(string(line)), "level=WARN") {
		do()
	}
	return len(line), nil
}

func TestLostStreamsAreGivenUpOnlyWhenTheOperatorSaysSo(t *testing.T) {
	c := newSite(t)
	s := c.start("")
	s.write(series(samples(longAgo, 1), "__name__", "sealed"))
	s.compact()
	s.write(series(samples(longAgo, 1), "__name__", "unsealed"))
	s.shutDown()

	c.nats = natstest.Start(t)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	opts := c.options("")
	opts.Logger = slog.New(slog.NewTextHandler(onWarning(giveUp), nil))
	if _, err := Start(ctx, opts); err == nil || !strings.Contains(err.Error(), "remove streams.json") {
		t.Fatalf("got %v", err)
	}
	if err := c.bucket.Remove(t.Context(), "streams.json"); err != nil {
		t.Fatal(err)
	}
	s = c.start("")
	awaitBalance(s)
	s.get("label/__name__/values").expectData(`["sealed"]`)
}
