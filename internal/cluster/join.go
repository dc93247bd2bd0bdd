package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/folder"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/lease"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/internal/pause"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	// A lease outlasts an election in NATS, and leaves most of 30 seconds for opening a dead node's shards.
	defaultTerm = 10 * time.Second
	// joinPatience lets a node be started together with NATS and the bucket's server.
	joinPatience = time.Minute
	joinAttempt  = 5 * time.Second
)

// Options say how to join.
type Options struct {
	// NATS is the URLs of its servers, between commas. The rest about it is optional.
	NATS                                           string
	NATSCredentialsFile, NATSTokenFile, NATSCAFile string
	NATSMonitors                                   []string
	Bucket                                         bucket.Bucket
	// Shards and Replicas are for a new cluster; 0 is the default.
	Shards, Replicas int
	// SketchKey takes the place of the one in the bucket.
	SketchKey *downsample.Key
	// Term is that of a lease, and the same on all nodes; 0 is the default.
	Term time.Duration

	// Listener takes the calls of other nodes, which reach it at Advertise, or else at its own address.
	Listener   net.Listener
	Advertise  string
	CacheDir   string
	CacheBytes int64
	// Memory is the budget of the whole process; 0 is none.
	Memory     int64
	Settings   Settings
	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Join returns a node that is in the table of leases, and is opening the shards that fall
// to it. The first node founds the cluster. The caller must have it leave, and then close its front.
func Join(ctx context.Context, opts Options) (*Node, error) {
	opts.Term = cmp.Or(opts.Term, defaultTerm)
	n := &Node{opts: opts, shards: map[int]*shard{}, failed: make(chan error, 1)}
	n.life, n.endLife = context.WithCancelCause(context.Background())
	n.settings.Store(&opts.Settings)
	if err := n.join(ctx); err != nil {
		if n.Leave(); n.front != nil {
			err = errors.Join(err, n.front.Close())
		}
		return nil, fmt.Errorf("join the cluster: %w", err)
	}
	return n, nil
}

func (n *Node) join(ctx context.Context) (err error) {
	opts := &n.opts
	if n.cache, err = folder.NewCache(opts.CacheDir, opts.CacheBytes, opts.Registerer); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	var (
		agreed charter
		key    *downsample.Key
		leases jetstream.KeyValue
	)
	if err := n.persist(ctx, func(ctx context.Context) (err error) {
		if agreed, key, err = agreeOnCharter(ctx, opts); err == nil {
			err = n.connect()
		}
		if n.shardCount = agreed.Shards; err == nil {
			n.streams, leases, err = agreeOnStreams(ctx, n.jetStream, opts, n.allShards())
		}
		return err
	}); err != nil {
		return err
	}
	n.warnUnlessSynced(ctx)

	if n.front, err = tsdb.OpenFront(tsdb.Options{SketchKey: key, Retention: opts.Settings.Retention, Memory: opts.Memory}); err != nil {
		return err
	}
	n.ingester = ingest.New(n.front, ingest.Options{Shards: n, Logger: opts.Logger, Registerer: opts.Registerer})
	n.Configure(opts.Settings)
	n.view.Store(&ownership{Table: lease.Table{Owners: make([]string, n.shardCount)}})
	if n.network, err = peer.Serve(opts.Listener, agreed.Secret, n.accept, opts.Registerer); err != nil {
		return err
	}
	n.registerMetrics()
	address := n.address()
	keeper, err := lease.Join(ctx, lease.Options{
		Register: lease.In(leases, n.shardCount), Address: address, Settings: func() string { return n.settings.Load().digest() },
		IsUnfit: n.isUnfit.Load, Term: opts.Term, Own: n.own, Changed: n.follow, Logger: opts.Logger,
	})
	if err == nil {
		opts.Logger.Info("joined the cluster", "address", address)
		n.running.Go(func() { keeper.Run(n.life) })
	}
	return err
}

// persist repeats an attempt until it works, ctx ends, or waiting cannot help.
func (n *Node) persist(ctx context.Context, attempt func(context.Context) error) (failure error) {
	for {
		limited, cancel := context.WithTimeout(ctx, joinAttempt)
		err := attempt(limited)
		cancel()
		switch {
		case err == nil || errors.As(err, new(mismatchError)):
			return err
		case ctx.Err() != nil:
			return cmp.Or(failure, err)
		case failure == nil || err.Error() != failure.Error():
			n.opts.Logger.Warn("cannot join the cluster yet", "err", err)
		}
		failure = err
		pause.For(ctx, reopenDelay)
	}
}

func (n *Node) connect() (err error) {
	if n.jetStream != nil {
		return nil
	}
	options := []nats.Option{
		nats.Name("rollcall"), nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond),
		// A server that hangs must be left well within a lease.
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3), nats.IgnoreAuthErrorAbort(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			n.opts.Logger.Warn("NATS reports an error", "err", err)
		}),
		nats.ClosedHandler(n.shutOut), nats.NoCallbacksAfterClientClose(),
	}
	if file := n.opts.NATSCredentialsFile; file != "" {
		options = append(options, nats.UserCredentials(file))
	}
	if file := n.opts.NATSTokenFile; file != "" {
		token, err := os.ReadFile(file)
		if err != nil {
			return mismatch("cluster.nats_token_file: %w", err)
		}
		options = append(options, nats.Token(strings.TrimSpace(string(token))))
	}
	if file := n.opts.NATSCAFile; file != "" {
		options = append(options, nats.RootCAs(file))
	}
	conn, err := nats.Connect(n.opts.NATS, options...)
	if errors.Is(err, nats.ErrAuthorization) || errors.As(err, new(*fs.PathError)) {
		return mismatch("NATS: %w", err)
	} else if err != nil {
		return fmt.Errorf("NATS: %w", err)
	}
	n.jetStream, err = jetstream.New(conn)
	return err
}

func (n *Node) warnUnlessSynced(ctx context.Context) {
	const risk = "a power cut on several of its machines could lose acknowledged writes"
	switch unsynced, known := folder.CheckSync(ctx, n.jetStream.Conn(), n.opts.NATSMonitors); {
	case len(unsynced) > 0:
		n.opts.Logger.Warn("NATS does not sync each write, so "+risk+": set sync_interval to always in its jetstream block", "servers", unsynced)
	case !known && len(n.opts.NATSMonitors) > 0:
		n.opts.Logger.Warn("cannot tell whether NATS syncs each write, since not all of cluster.nats_monitors answer")
	case !known:
		n.opts.Logger.Info("cannot tell whether NATS syncs each write; cluster.nats_monitors lets it be checked")
	}
}

var errLeaving = fmt.Errorf("%w: the server is stopping", tsdb.ErrUnavailable)

// Leave fails the node's own requests that still run, and hands its shards over.
func (n *Node) Leave() {
	n.endLife(errLeaving)
	n.running.Wait()
	if n.network != nil {
		n.network.Close()
	}
	if n.jetStream != nil {
		n.jetStream.Conn().Close()
	}
	if n.cache != nil {
		n.cache.Close()
	}
	_ = n.opts.Listener.Close() // closed already if it was ever served
}
