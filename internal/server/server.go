// Package server wires the storage, ingestion, query engine and API into one
// running server.
//
// It starts from the outside in: the ports are bound first, so that a taken port
// is reported at once and probes are answered while the log replays. It stops in
// the same direction: the listeners drain, and the database closes last.
package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/rollcall-tsdb/rollcall/api"
	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/opentsdb"
	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/cluster"
	"github.com/rollcall-tsdb/rollcall/internal/config"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// drainTimeout is within the time that supervisors allow a stop.
const drainTimeout = 5 * time.Second

// Options configures a Server.
type Options struct {
	DataDir string
	// Demo adds generated data. Its DataDir may be "", for a temporary one.
	Demo bool
	// Listen and OpenTSDBListen are host:port. An empty OpenTSDBListen opens no such port.
	Listen, OpenTSDBListen string
	// AllowAnonymous lets callers with no token read and write, at any address.
	AllowAnonymous bool
	// OpenTSDBAllowAnonymous lets put lines, which carry no token, come from other machines.
	OpenTSDBAllowAnonymous bool
	// TLSCert and TLSKey are PEM files, or both "".
	TLSCert, TLSKey string
	// AllowHosts are further DNS names that clients may call the server by.
	AllowHosts []string
	// Memory is the budget of the whole process, in bytes; 0 is none.
	Memory int64
	// ClusterListen and ClusterAdvertise are host:port, and optional.
	ClusterListen, ClusterAdvertise string
	// Bucket takes the place of the one that the configuration names for a cluster.
	Bucket bucket.Bucket
	Config config.Config
	Build  api.Build
	Logger *slog.Logger
}

// A Server is a running Rollcall.
type Server struct {
	opts              Options
	mainPort, putPort *port // putPort is the OpenTSDB port, and may be nil
	gate              gate
	secrets           secrets
	intake            *ingest.Intake
	http              *http.Server
	openTSDB          *opentsdb.Server
	folder            vfs.FS
	node              *cluster.Node // nil for a single server
	lock              io.Closer     // of a node's folder
	db                *tsdb.DB      // a node's front
	ingester          *ingest.Ingester
	routes            *api.API
	demo              demoState
	failed            chan error // from the listeners

	reloading sync.Mutex // guards opts.Config
	reloads   reloadMetrics
}

// Start returns a server that is ready. The caller must then call Run.
func Start(ctx context.Context, opts Options) (*Server, error) {
	if err := opts.checkCluster(); err != nil {
		return nil, err
	}
	s := &Server{opts: opts, intake: ingest.NewIntake(opts.Memory), failed: make(chan error, 2)}
	err := s.listen()
	if err == nil {
		err = s.open(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.stop())
	}
	opts.Logger.Info("ready", "version", opts.Build.Version, "data", s.opts.DataDir, "listen", s.Addr(), "opentsdb_listen", s.OpenTSDBAddr())
	return s, nil
}

// Addr returns the bound address of the main port.
func (s *Server) Addr() string { return s.mainPort.listener.Addr().String() }

// OpenTSDBAddr returns the bound address of the OpenTSDB port, or "" if there is none.
func (s *Server) OpenTSDBAddr() string {
	if s.putPort == nil {
		return ""
	}
	return s.putPort.listener.Addr().String()
}

// Run serves until ctx ends or a listener or the node fails, and then stops the server.
func (s *Server) Run(ctx context.Context) error {
	var err error
	var nodeFailed <-chan error
	if s.node != nil {
		nodeFailed = s.node.Failed()
	}
	select {
	case <-ctx.Done():
	case err = <-nodeFailed:
	case err = <-s.failed:
	}
	s.opts.Logger.Info("stopping")
	if err := errors.Join(err, s.stop()); err != nil {
		return err
	}
	s.opts.Logger.Info("stopped")
	return nil
}

// open opens the database, answering probes meanwhile, and then serves it.
func (s *Server) open(ctx context.Context) error {
	logger, settings := s.opts.Logger, s.opts.Config
	key, err := settings.ReadSketchKey()
	if err != nil {
		return err
	}
	loaded, err := readSecrets(s.opts, settings)
	if err != nil {
		return err
	}
	s.secrets.use(loaded)
	var handler switchHandler
	handler.set(api.StartingHandler())
	s.serveHTTP(&handler)

	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := s.openFolder(); err != nil {
		return fmt.Errorf("open %s: %w", s.opts.DataDir, err)
	}
	served := api.Options{Build: s.opts.Build, Registry: registry, Logger: logger, Demo: s.opts.Demo}
	if settings.Cluster == nil {
		err = s.openStore(key, registry)
	} else if err = s.joinCluster(ctx, key, registry); err == nil {
		served.Store, served.Stager, served.Ready = s.node, s.node.BeginImport, s.node.Ready
	}
	if err != nil {
		return err
	}
	if loaded.admin, err = adminToken(s.folder); err != nil { // now that the folder is locked
		return err
	}
	s.secrets.use(loaded)

	served.DB, served.Ingester, served.Query = s.db, s.ingester, s.limitQueries(settings.Query)
	s.routes = api.New(served)
	s.reloads = newReloadMetrics(registry)
	if s.opts.Demo {
		if err := s.startDemo(registry); err != nil {
			return err
		}
	}
	handler.set(s.routes.Handler())
	if s.putPort != nil {
		s.serveOpenTSDB()
	}
	return nil
}

func (s *Server) openStore(key *downsample.Key, registry prometheus.Registerer) (err error) {
	o := s.opts
	if err = checkNotNode(s.folder); err == nil {
		s.db, err = tsdb.Open(s.folder, tsdb.Options{Logger: o.Logger, Retention: s.firstRetention(), SketchKey: key, Memory: o.Memory, Registerer: registry})
	}
	if err != nil {
		return fmt.Errorf("open %s: %w", o.DataDir, err)
	}
	s.db.IgnoreLabel(o.Config.Replicas.Label)
	s.ingester = ingest.New(s.db, ingest.Options{Settings: s.ingestSettings(o.Config), Logger: o.Logger, Registerer: registry})
	return nil
}

// stop undoes as much as was started.
func (s *Server) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	s.drain(ctx)
	for _, p := range []*port{s.mainPort, s.putPort} {
		if p != nil {
			p.listener.Close() // closed already if it was ever served
		}
	}
	if s.node != nil {
		s.node.Leave()
	}
	s.gate.close()
	s.demo.stop()
	var err error
	if s.db != nil {
		err = s.db.Close()
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return errors.Join(err, s.demo.removeFolder())
}

// drain lets both ports finish what they have until ctx ends, and cuts off the rest.
func (s *Server) drain(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	if s.openTSDB != nil {
		wg.Go(func() {
			if err := s.openTSDB.Shutdown(ctx); err != nil {
				s.opts.Logger.Warn("cut off OpenTSDB connections", "err", err)
			}
		})
	}
	if s.http != nil && s.http.Shutdown(ctx) != nil {
		s.opts.Logger.Warn("cut off requests that were still running")
		s.http.Close() // cancels their contexts
	}
}
