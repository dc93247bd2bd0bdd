// Package ingest turns what senders send into batches for the database. A
// subpackage decodes each wire format; this package holds what they share.
//
// Senders spell a series the same way every time. So a format does not parse
// labels: it hashes their bytes as they lie in the request and pushes the hash
// on a [Queue], which looks many up at once. A known series costs no parsing,
// sorting or allocation. Only on a miss is the format asked for the labels,
// which are then validated and matched against the rules:
//
//	hash ─ look up ─┬─ known ─────────────────────────────┬─ Writer.Add
//	                └─ decode ─ validate ─ apply the rule ─┘
//
// A series that a configured rule folds is never remembered by its spelling, because
// folded values are unbounded. It takes the lower path for every event, so
// that path does not allocate either.
//
// Folded samples are held back until their batch commits. Then, with no other
// batch in between, the store's ledger tells which IDs and requests have been
// counted and how far each counter has risen, and what changes in the ledger is
// logged with the samples. Where it matters, each sample is also put to its target:
// which replica of an HA pair is followed, and how long the target has been sending.
//
// A bad sample hurts only itself. The [Writer] counts it, describes the first
// few, and commits the rest. No description holds a value that a rule folds or
// might have folded.
//
// In a cluster, all of that up to the commit happens on the node that was sent the request, and the
// rest on the shards' owners: see [Shards].
package ingest

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Format is a way to spell series on the wire.
type Format int

// The formats that have a decoder.
const (
	RemoteWrite1 Format = iota
	RemoteWrite2
	PutLines
	PutJSON
	// Events are events even if no rule matches them.
	Events
	// OwnSeries and OwnEvents are samples and events in the messages of Rollcall's own API, over gRPC or REST.
	OwnSeries
	OwnEvents
	// parcels come from another node of a cluster.
	parcels
)

var dialects = [...]dialect{
	RemoteWrite1: {protocol: "remote_write"},
	RemoteWrite2: {protocol: "remote_write"},
	PutLines:     {protocol: "opentsdb_line", mergeRepeats: true},
	PutJSON:      {protocol: "opentsdb_http", mergeRepeats: true},
	Events:       {protocol: "events", alwaysEvents: true},
	OwnSeries:    {protocol: "grpc"},
	OwnEvents:    {protocol: "grpc", alwaysEvents: true},
	parcels:      {},
}

type dialect struct {
	protocol     string // in metrics and logs
	mergeRepeats bool   // a label may be given twice with one value
	alwaysEvents bool
}

// source is what the writers of one format share.
type source struct {
	dialect
	stored, refused, overBudget, duplicates, standby prometheus.Counter
	// One broken sender must not flood the log.
	logRefusal, logFailure rate.Sometimes
	recent                 recentRefusals
}

const logInterval = 10 * time.Second

// Options configure an Ingester. All are optional.
type Options struct {
	Settings
	// Shards take all that is written. The database must then be a front.
	Shards Shards
	// IsShard is set for an Ingester that is among another's Shards.
	IsShard    bool
	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Ingester makes Writers for one database. It is safe for concurrent use.
type Ingester struct {
	db             *tsdb.DB
	shards         Shards
	isShard        bool
	receivers      sync.Pool
	policy         atomic.Pointer[policy]
	targets        targets
	logger         *slog.Logger
	sources        [len(dialects)]source
	failedRequests *prometheus.CounterVec
}

// New returns an Ingester that writes to db.
func New(db *tsdb.DB, opts Options) *Ingester {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(opts.Registerer).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	stored := counter("rollcall_ingest_samples_total",
		"Samples, histograms and events that were accepted, with duplicates and standby copies.", "protocol")
	refused := counter("rollcall_ingest_refused_total",
		"Samples, exemplars, metadata and lines that were refused while the rest of their batch was stored.", "protocol")
	overBudget := counter("rollcall_ingest_over_budget_total",
		"Those of the refused samples whose series was new and found no room in the memory budget.", "protocol")
	duplicates := counter("rollcall_ingest_duplicates_total", "Events that had been counted before.", "protocol")
	standby := counter("rollcall_ingest_standby_samples_total", "Samples of a standby replica, which were not stored.", "protocol")
	in := &Ingester{
		db: db, shards: opts.Shards, isShard: opts.IsShard,
		logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		failedRequests: counter("rollcall_ingest_failed_requests_total",
			"Write requests that failed as a whole, by HTTP status.", "protocol", "code"),
	}
	in.Reload(opts.Settings)
	for format, d := range dialects[:parcels] {
		in.sources[format] = source{
			dialect:    d,
			duplicates: duplicates.WithLabelValues(d.protocol),
			standby:    standby.WithLabelValues(d.protocol),
			stored:     stored.WithLabelValues(d.protocol),
			refused:    refused.WithLabelValues(d.protocol),
			overBudget: overBudget.WithLabelValues(d.protocol),
			logRefusal: rate.Sometimes{Interval: logInterval},
			logFailure: rate.Sometimes{Interval: logInterval},
		}
	}
	return in
}
