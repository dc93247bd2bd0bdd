// Package api is all that Rollcall serves: the Prometheus API, the write routes,
// its own API over gRPC and REST, and probes. Each route and RPC is registered with
// the scope that it needs, which is checked before its input is read.
//
// An endpoint of the Prometheus API is a function of one call. It reads its
// parameters, does all that can fail, and then either returns an error or streams
// its answer in Prometheus's envelope. A service of our own API implements an
// interface that is generated from the proto folder. Either way, errors are plain,
// and get their status in one place.
//
// Endpoints reach the data through a [Store], so that they are the same in a cluster.
//
// The subpackages hold the generated code (rollcallv1) and what runs it (rpc), the
// JSON encoding of the Prometheus API (promjson), the remote read protocol
// (remoteread), the document of stored rows (rollups), the messages of an export
// (pieces), the trial of a configuration (dryrun), the rules for who may ask (access)
// and the built web page (web).
package api

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/remoteread"
	"github.com/rollcall-tsdb/rollcall/api/web"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/events"
	"github.com/rollcall-tsdb/rollcall/ingest/imports"
	"github.com/rollcall-tsdb/rollcall/ingest/opentsdb"
	"github.com/rollcall-tsdb/rollcall/ingest/remotewrite"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Options holds what the API serves. Every field but Store and Ready is required.
type Options struct {
	// DB has the sketch key, and is what PromQL runs on. In a cluster it is empty.
	DB *tsdb.DB
	// Store has the data. If it is nil, DB does.
	Store    Store
	Ingester *ingest.Ingester
	// Stager begins imports; nil has them go into DB.
	Stager imports.Stager
	// Ready tells why a load balancer should send requests elsewhere.
	Ready func() error
	// Query limits queries. Its MaxMemory also limits a remote read.
	Query    promql.Options
	Build    Build
	Registry *prometheus.Registry
	Logger   *slog.Logger
	// Demo tells that the data is generated, which the web page then says.
	Demo bool
}

// Build identifies the running binary.
type Build struct{ Version, Revision, Date string }

// An API makes the handlers of a server's listeners.
type API struct {
	opts      Options
	durations *prometheus.HistogramVec // of HTTP requests
	calls     *prometheus.HistogramVec // of gRPC calls
	readers   atomic.Pointer[readers]
	dryRuns   chan struct{} // holds the one that may run
}

// readers are what is made from the query settings.
type readers struct {
	engine    *promql.Engine
	remote    http.Handler
	maxMemory int64
}

// New returns an API, whose metrics it adds to the registry.
func New(opts Options) *API {
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60}
		return promauto.With(opts.Registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	if opts.Store == nil {
		opts.Store = oneNode{opts.DB}
	}
	a := &API{
		opts: opts, dryRuns: make(chan struct{}, 1),
		durations: histogram("rollcall_http_request_duration_seconds", "Time taken to answer HTTP requests.", "handler", "code"),
		calls:     histogram("rollcall_grpc_call_duration_seconds", "Time from the start to the end of gRPC calls.", "method", "code"),
	}
	a.SetQueryOptions(opts.Query)
	return a
}

// SetQueryOptions applies to the reads that begin from now on.
func (a *API) SetQueryOptions(opts promql.Options) {
	a.readers.Store(&readers{
		maxMemory: opts.MaxMemory,
		engine:    promql.NewEngine(a.opts.DB, opts),
		remote: remoteread.Handler(a.opts.Store.RemoteQuerier, remoteread.Options{
			MaxSampleBytes: int(opts.MaxMemory / 8),
			NewClaim:       a.opts.DB.NewClaim,
			Logger:         a.opts.Logger,
		}),
	})
}

func (a *API) engine() *promql.Engine { return a.readers.Load().engine }

func (a *API) remoteRead(w http.ResponseWriter, r *http.Request) {
	a.readers.Load().remote.ServeHTTP(w, r)
}

var (
	onlyGet   = []string{http.MethodGet}
	onlyPost  = []string{http.MethodPost}
	getOrPost = []string{http.MethodGet, http.MethodPost}
)

// Handler serves the main port. The caller puts it behind access.Policy.Guard and ingest.Intake.Admit.
func (a *API) Handler() http.Handler { return a.mainSurfaces().handler() }

func (a *API) mainSurfaces() surfaces {
	s := a.newSurfaces()
	a.serveOpenTSDB(s)
	a.servePrometheusAPI(s)
	s.route(access.Write, onlyPost, "/api/v1/write", remotewrite.Handler(a.opts.Ingester))
	s.route(access.Write, onlyPost, "/api/v1/events", events.Handler(a.opts.Ingester))
	s.route(access.Read, onlyPost, "/api/v1/read", http.HandlerFunc(a.remoteRead))
	s.route(access.Read, onlyGet, "/metrics", promhttp.HandlerFor(a.opts.Registry, promhttp.HandlerOpts{}))
	s.route(access.Admin, getOrPost, "/debug/pprof/", profiles())
	a.serveWrite(s)
	a.serveQuery(s)
	a.serveRollups(s)
	a.servePartitions(s)
	a.serveAdmin(s)
	a.serveDelete(s)
	a.serveImports(s)
	a.serveExport(s)
	a.serveBackup(s)
	a.serveStatus(s)
	s.serveDiscovery()
	web.Register(s.mux)
	s.mux.Handle("GET /-/healthy", healthy)
	s.mux.HandleFunc("GET /-/ready", a.ready)
	return s
}

// OpenTSDBHandler serves HTTP on the OpenTSDB port: what its senders call, and nothing else.
func (a *API) OpenTSDBHandler() http.Handler {
	s := a.newSurfaces()
	a.serveOpenTSDB(s)
	return s.mux
}

func (a *API) serveOpenTSDB(s surfaces) {
	put := opentsdb.Handler(a.opts.Ingester)
	// OpenTSDB also takes a slash at the end and a version, and some clients send them.
	for _, path := range []string{"/api/put", "/api/put/{$}", "/api/v1/put"} {
		s.route(access.Write, onlyPost, path, put)
	}
	s.route(access.Write, onlyPost, "/api/metadata/put", opentsdb.MetadataHandler(a.opts.Ingester, a.opts.Store.Metadata))
	s.route(readOrWrite, getOrPost, "/api/version", opentsdb.VersionHandler(a.opts.Build.Version, a.opts.Build.Revision, a.opts.Build.Date))
}

// StartingHandler serves the main port while the database opens.
func StartingHandler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /-/healthy", healthy)
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { Unavailable(w, "starting") })
	return mux
}

// Unavailable answers 503, which every sender retries, because the server is in the given state.
func Unavailable(w http.ResponseWriter, state string) {
	writeFailure(w, unavailable, "Rollcall is "+state)
}

func (a *API) servePrometheusAPI(s surfaces) {
	for _, e := range []struct {
		methods []string
		path    string
		serve   endpoint
	}{
		{getOrPost, "query", a.query},
		{getOrPost, "query_range", a.queryRange},
		{getOrPost, "query_exemplars", a.admitted(a.queryExemplars)},
		{getOrPost, "format_query", a.formatQuery},
		{getOrPost, "parse_query", a.parseQuery},
		{getOrPost, "series", a.admitted(a.series)},
		{getOrPost, "labels", a.admitted(a.labelNames)},
		{onlyGet, "label/{name}/values", a.admitted(a.labelValues)},
		{onlyGet, "metadata", a.metadata},
		{onlyGet, "status/buildinfo", a.buildInfo},
		{onlyGet, "status/tsdb", a.admitted(a.cardinality)},
		// Rollcall neither scrapes nor evaluates rules, but clients ask.
		{onlyGet, "rules", constant(`{"groups":[]}`)},
		{onlyGet, "alerts", constant(`{"alerts":[]}`)},
		{onlyGet, "alertmanagers", constant(`{"activeAlertmanagers":[],"droppedAlertmanagers":[]}`)},
		{onlyGet, "scrape_pools", constant(`{"scrapePools":[]}`)},
		{onlyGet, "targets", constant(`{"activeTargets":[],"droppedTargets":[],"droppedTargetCounts":{}}`)},
		{onlyGet, "targets/metadata", constant(`[]`)},
	} {
		s.route(access.Read, e.methods, "/api/v1/"+e.path, a.enveloped(e.serve))
	}
}

var healthy = probe("Healthy")

func (a *API) ready(w http.ResponseWriter, r *http.Request) {
	if a.opts.Ready != nil {
		if err := a.opts.Ready(); err != nil {
			http.Error(w, "Rollcall is not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	probe("Ready")(w, r)
}

func probe(state string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "Rollcall is %s.\n", state) }
}
