// Package api is Rollcall's HTTP surface: the Prometheus API, the write routes,
// administration and probes.
//
// An endpoint of the Prometheus API is a function of one call. It reads its
// parameters, does all that can fail, and then either returns an error, which
// gets its status in one place, or streams its answer in Prometheus's envelope.
// The subpackages hold the JSON encoding (promjson), the remote read protocol
// (remoteread), the document of stored rows (rollups), the trial of a
// configuration (dryrun) and the rules for who may ask (access).
package api

import (
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/api/remoteread"
	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/events"
	"github.com/rollcall-tsdb/rollcall/ingest/opentsdb"
	"github.com/rollcall-tsdb/rollcall/ingest/remotewrite"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// stallTimeout is how long a client may take to accept the next part of an answer.
const stallTimeout = 2 * time.Minute

// Options holds what the API serves. Every field is required.
type Options struct {
	DB       *tsdb.DB
	Ingester *ingest.Ingester
	// Query limits queries. Its MaxMemory also limits a remote read.
	Query    promql.Options
	Build    Build
	Registry *prometheus.Registry
	Logger   *slog.Logger
}

// Build identifies the running binary.
type Build struct{ Version, Revision, Date string }

// An API makes the handlers of a server's listeners.
type API struct {
	opts      Options
	durations *prometheus.HistogramVec
	readers   atomic.Pointer[readers]
	dryRuns   chan struct{} // holds the one that may run
}

// readers are what is made from the query settings.
type readers struct {
	engine *promql.Engine
	remote http.Handler
}

// New returns an API, whose metrics it adds to the registry.
func New(opts Options) *API {
	a := &API{opts: opts, dryRuns: make(chan struct{}, 1), durations: promauto.With(opts.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "rollcall_http_request_duration_seconds",
		Help:    "Time taken to answer HTTP requests.",
		Buckets: []float64{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60},
	}, []string{"handler", "code"})}
	a.SetQueryOptions(opts.Query)
	return a
}

// SetQueryOptions applies to the reads that begin from now on.
func (a *API) SetQueryOptions(opts promql.Options) {
	a.readers.Store(&readers{
		engine: promql.NewEngine(a.opts.DB, opts),
		remote: remoteread.Handler(a.opts.DB, remoteread.Options{
			// Samples are held as structs, as a message and compressed.
			MaxSampleBytes: int(opts.MaxMemory / 8),
			StallTimeout:   stallTimeout,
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

// Handler serves the main port. The caller puts it behind policy.Guard.
func (a *API) Handler(policy access.Policy) http.Handler {
	mux := a.OpenTSDBHandler()
	a.routePrometheusAPI(mux)
	a.route(mux, onlyPost, "/api/v1/write", remotewrite.Handler(a.opts.Ingester))
	a.route(mux, onlyPost, "/api/v1/events", events.Handler(a.opts.Ingester))
	a.route(mux, onlyPost, "/api/v1/read", http.HandlerFunc(a.remoteRead))
	a.route(mux, getOrPost, "/v1/rollups", http.HandlerFunc(a.rollups))
	a.route(mux, onlyPost, "/v1/admin/dry-run", a.dryRun(policy))
	a.route(mux, onlyPost, "/v1/admin/compact", a.compact(policy))
	s := surfaces{mux: mux}
	a.serveImports(s)
	a.serveExport(s)
	a.serveBackup(s)
	mux.Handle("/debug/pprof/", profiles(policy))
	mux.Handle("GET /metrics", promhttp.HandlerFor(a.opts.Registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /-/healthy", healthy)
	mux.Handle("GET /-/ready", probe("Ready"))
	return mux
}

// surfaces are where a service of our own API is offered.
type surfaces struct{ mux *http.ServeMux }

// OpenTSDBHandler serves HTTP on the OpenTSDB port: what its senders call, and nothing else.
func (a *API) OpenTSDBHandler() *http.ServeMux {
	mux := http.NewServeMux()
	a.route(mux, onlyPost, "/api/put", opentsdb.Handler(a.opts.Ingester))
	a.route(mux, onlyPost, "/api/metadata/put", opentsdb.MetadataHandler(a.opts.Ingester, a.opts.DB.Metadata))
	a.route(mux, getOrPost, "/api/version", opentsdb.VersionHandler(a.opts.Build.Version, a.opts.Build.Revision, a.opts.Build.Date))
	return mux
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

func (a *API) routePrometheusAPI(mux *http.ServeMux) {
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
		a.route(mux, e.methods, "/api/v1/"+e.path, a.enveloped(e.serve))
	}
}

// route serves and times a path, and answers OPTIONS for it.
func (a *API) route(mux *http.ServeMux, methods []string, path string, h http.Handler) {
	timed := promhttp.InstrumentHandlerDuration(a.durations.MustCurryWith(prometheus.Labels{"handler": path}), h)
	for _, method := range methods {
		mux.Handle(method+" "+path, timed)
	}
	mux.HandleFunc("OPTIONS "+path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Allow"] = methods
		w.WriteHeader(http.StatusNoContent)
	})
}

var healthy = probe("Healthy")

func probe(state string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "Rollcall is %s.\n", state) }
}
