// Package tsdb stores series durably, in any order and of any age.
//
// A [Batch] is committed by appending one record to the log, applying that record to
// the head, and waiting for an fsync that serves everyone who waits. Each hour, or
// sooner when the head is large, log and head are replaced by new ones, and the old
// head is sealed into immutable blocks with their rollups. Compaction merges blocks
// and applies retention. A block exists from the moment that the manifest names it,
// which is also the moment that its log or its predecessors stop existing.
//
// Logs, and the blocks that come of them, are layers: where two have a sample of one
// series at one time, the newer wins. A query reads a snapshot of all layers. A deletion
// is a layer too, which hides a part of the older ones until they have been rewritten, and an
// [Import] is layers that one change to the manifest adds.
//
// A block in which a read meets damage leaves the snapshots at once, and is then replaced by
// what can be saved of it. Damaged files are never removed: see [Damage].
//
// The subpackages, from the bottom: vfs (files), wal (the log), codec (columns),
// index (labels), raw (decoded samples), head, block, ledger (what ingest remembers),
// view (reading) and compact.
package tsdb

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
	"github.com/rollcall-tsdb/rollcall/tsdb/wal"
)

// KindLabel is reserved: the store marks events and exemplars with it.
const KindLabel = index.KindLabel

type (
	// An Alias is a hash of a series' labels as some sender spells them.
	Alias = head.Alias
	// A Histogram is a native histogram.
	Histogram = raw.Histogram
	// A Row is one rollup.
	Row = raw.Row
	// Cardinality tells which metrics and labels make the most series.
	Cardinality = view.Cardinality
	// A Count is one row of a ranking.
	Count = view.Count
)

var (
	// ErrUnavailable marks a write that failed through no fault of its own, and should be sent again.
	ErrUnavailable = errors.New("storage is unavailable")
	// ErrCorrupt marks a read that met damaged data.
	ErrCorrupt = codec.ErrCorrupt
	// ErrBadMatcher marks a selector that cannot be answered.
	ErrBadMatcher = index.ErrBadMatcher

	errClosed = errors.New("it has been closed")
)

// Options are all optional.
type Options struct {
	Logger     *slog.Logger
	Now        func() time.Time
	Retention  Retention
	Registerer prometheus.Registerer
	// SketchKey takes the place of the folder's own key.
	SketchKey *downsample.Key
	// HeadBytes is the least size of the head at which it is sealed early.
	HeadBytes int
	// SealAfterSyncs has the head sealed early once its log has been synced so often; 0 is never.
	SealAfterSyncs int
	// Memory is the budget of the whole process, in bytes; 0 is none.
	Memory int64
	// Sharers tells among how many stores that budget is divided just now; nil is one.
	Sharers func() int
	// Manual leaves all sealing, compaction and expiry to calls of Seal, Maintain and Compact.
	Manual bool

	// parent is the store whose folder the stage of an import shares.
	parent  *DB
	isFront bool
}

// A layer is a log and the head that holds what it says.
type layer struct {
	id      uint64
	head    *head.Head
	log     *wal.Log // nil once frozen
	started int64
	// namedTwice are the series that the log need not name again. It is under writeMu.
	namedTwice idSet

	// These are for a frozen layer. Its log is durable if it is known to have been synced.
	durable    bool
	checkpoint checkpoint
}

// A DB is a data folder, open for reading and writing.
type DB struct {
	fs       vfs.FS
	opts     Options
	lock     io.Closer
	key      downsample.Key
	metadata metadataFile
	metrics  *metrics
	budget   budget
	// retention is replaced only under compactMu.
	retention atomic.Pointer[Retention]

	// Locks are taken in this order.
	compactMu sync.Mutex // one merge at a time
	writeMu   sync.Mutex // records reach the head in the order of the log
	sealMu    sync.Mutex // heads are sealed in order
	publishMu sync.Mutex // one change to the manifest at a time
	mu        sync.RWMutex

	graceUntil             int64         // under compactMu: when a changed retention starts to apply, or 0
	expiredAt              block.Cutoffs // under compactMu: the latest cutoffs at the last expiry
	ledger                 ledger.Ledger // under writeMu
	sealFailure            failure       // under sealMu
	scrubbedAt             int64         // under compactMu
	manifestSize, reserved int           // under publishMu
	reserveSpent           bool          // under publishMu
	mended                 []string      // what Open has done about damage to small files
	unlisted               []uint64      // under publishMu: blocks and checkpoints that the manifest on disk may or may not name

	// Under mu. The lists are replaced, never changed.
	active   *layer   // replaced only under writeMu too
	manifest manifest // replaced only under publishMu too
	frozen   []*layer
	blocks   []*block.Block
	nextID   uint64
	closed   bool
	// closedThrough is the latest hour that expiry has begun to roll up. It changes only under writeMu too.
	closedThrough         int64
	ignoredLabel          string
	notes, unwrittenNotes []Damage

	stop                       context.CancelFunc
	background                 sync.WaitGroup
	wakeSealer, wakeMaintainer chan struct{}
}

func (db *DB) now() int64 { return db.opts.Now().UnixMilli() }

func (db *DB) newID() uint64 {
	if db.opts.parent != nil {
		return db.opts.parent.newID()
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	db.nextID++
	return db.nextID
}

// sources returns the layers as they are now. Blocks may be used only under compactMu.
func (db *DB) sources() (blocks []*block.Block, frozen []*layer, active *layer) {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.blocks, db.frozen, db.active
}

// listed returns the manifest as it is now.
func (db *DB) listed() manifest {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.manifest
}

// Close stops background work and syncs the log. The next Open replays it.
func (db *DB) Close() error {
	db.stop()
	db.background.Wait()
	for _, mu := range [...]sync.Locker{&db.compactMu, &db.writeMu, &db.sealMu, &db.mu} {
		mu.Lock()
		defer mu.Unlock()
	}
	if db.closed {
		return nil
	}
	db.closed = true
	var err error
	if db.active != nil {
		err = db.active.log.Sync()
		db.active.log.Vouch()
		err = cmp.Or(err, db.active.log.Close())
	}
	for _, b := range db.blocks {
		err = errors.Join(err, b.Release())
	}
	db.blocks = nil
	return errors.Join(err, db.lock.Close())
}
