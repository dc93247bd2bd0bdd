package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/cluster"
	"github.com/rollcall-tsdb/rollcall/internal/config"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// nodeMark keeps a node that is started without its configuration from taking writes all by itself.
const nodeMark = "cluster-node"

func checkNotNode(folder vfs.FS) error {
	_, err := vfs.ReadFile(folder, nodeMark)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, errors.New("this folder is a cluster node's, and the configuration has no cluster; add it, or give --data another folder"))
}

// claimForNode takes the data folder, which in a cluster holds only the cache and the admin token.
func (s *Server) claimForNode() (err error) {
	if s.lock, err = s.folder.Lock(); err != nil {
		return err
	}
	names, err := s.folder.List()
	if err != nil || slices.Contains(names, nodeMark) {
		return err
	}
	if tsdb.IsStore(names) {
		return errors.New("this folder holds a single server's data, which a cluster would not serve; move it by export and import, and give --data another folder")
	}
	return vfs.WriteFile(s.folder, nodeMark, []byte("This folder belongs to a node of a Rollcall cluster. It holds no data that the cluster needs.\n"))
}

func (s *Server) joinCluster(ctx context.Context, key *downsample.Key, registry prometheus.Registerer) (err error) {
	o, c := s.opts, s.opts.Config.Cluster
	if err := s.claimForNode(); err != nil {
		return fmt.Errorf("open %s: %w", o.DataDir, err)
	}
	if o.Bucket == nil {
		if o.Bucket, err = bucket.Open(c.Bucket, c.S3Endpoint); err != nil {
			return fmt.Errorf("cluster.bucket: %w", err)
		}
	}
	host, _, _ := net.SplitHostPort(s.Addr())
	listener, err := net.Listen("tcp", cmp.Or(o.ClusterListen, net.JoinHostPort(host, "0")))
	if err != nil {
		return fmt.Errorf("--cluster-listen: %w", err)
	}
	s.node, err = cluster.Join(ctx, cluster.Options{
		NATS: c.NATS, NATSCredentialsFile: c.NATSCredentialsFile, NATSTokenFile: c.NATSTokenFile, NATSCAFile: c.NATSCAFile,
		NATSMonitors: c.NATSMonitors, Bucket: o.Bucket, Shards: c.Shards, Replicas: c.Replicas, SketchKey: key,
		Listener: listener, Advertise: o.ClusterAdvertise, CacheDir: filepath.Join(o.DataDir, "cache"), CacheBytes: c.CacheBytes,
		Memory: o.Memory, Settings: s.storeSettings(o.Config), Logger: o.Logger, Registerer: registry,
	})
	if err == nil {
		s.db, s.ingester = s.node.Front()
	}
	return err
}

func (s *Server) storeSettings(c config.Config) cluster.Settings {
	return cluster.Settings{Settings: s.ingestSettings(c), Retention: c.Retention}
}

func (o *Options) checkCluster() error {
	switch inCluster := o.Config.Cluster != nil; {
	case inCluster && o.Demo:
		return errors.New("--demo is for a single server, so that generated data never mixes with a cluster's")
	case !inCluster && o.ClusterListen+o.ClusterAdvertise != "":
		return errors.New("--cluster-listen and --cluster-advertise need a cluster in the configuration")
	case o.ClusterAdvertise == "":
		return nil
	}
	if _, _, err := net.SplitHostPort(o.ClusterAdvertise); err != nil {
		return fmt.Errorf("--cluster-advertise: %w", err)
	} else if o.ClusterListen == "" {
		return errors.New("--cluster-advertise needs --cluster-listen, or the port would be another at each start")
	}
	return nil
}
