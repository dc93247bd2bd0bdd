package tsdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
	"github.com/rollcall-tsdb/rollcall/tsdb/wal"
)

const defaultHeadBytes = 24 << 20

func logFile(id uint64) string { return fmt.Sprintf("%08d.log", id) }

// parseFileName takes apart the name of a log, a checkpoint or a block's file.
func parseFileName(name string) (id uint64, isLog, ok bool) {
	number, _, _ := strings.Cut(name, ".")
	id, err := strconv.ParseUint(number, 10, 64)
	blockFiles := block.Files(id)
	return id, name == logFile(id), err == nil && (name == logFile(id) || name == ledgerFile(id) || slices.Contains(blockFiles[:], name))
}

func isBlockFile(name string) bool {
	id, _, _ := parseFileName(name)
	names := block.Files(id)
	return slices.Contains(names[:], name)
}

// IsStore reports whether a folder with these files has ever been opened.
func IsStore(names []string) bool { return slices.Contains(names, manifestFile) }

// Open opens a data folder, or starts one, and replays what was not sealed.
func Open(folder vfs.FS, opts Options) (*DB, error) { return open(folder, opts, (*DB).loadKey) }

func open(folder vfs.FS, opts Options, loadKey func(*DB) error) (*DB, error) {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	opts.HeadBytes = cmp.Or(opts.HeadBytes, defaultHeadBytes)
	if opts.Now == nil {
		opts.Now = time.Now
	}
	lock, err := folder.Lock()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	db := &DB{fs: folder, opts: opts, lock: lock, stop: stop, closedThrough: downsample.Never}
	db.wakeSealer, db.wakeMaintainer, db.scrubbedAt = make(chan struct{}, 1), make(chan struct{}, 1), db.now()
	db.retention.Store(&opts.Retention)
	db.budget.queries.Limit, db.budget.queries.Busy = db.Limits().QueryBytes, ErrUnavailable
	if err = db.load(); err == nil {
		err = loadKey(db)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	db.budget.lastRun, db.metrics = lastRunOf(db.blocks), newMetrics(db)
	db.startBackground(ctx)
	return db, nil
}

func (db *DB) load() error {
	names, err := db.fs.List()
	if err != nil {
		return err
	}
	if err := db.loadManifest(names); err != nil {
		return err
	}
	if err := db.loadNotes(names); err != nil {
		return err
	}
	if err := db.metadata.load(db.fs); errors.Is(err, ErrCorrupt) {
		db.keepDamaged(metadataFileName, "starts empty, until senders describe their metrics again")
	} else if err != nil {
		return err
	}
	listed, err := db.loadListed()
	if err != nil {
		return err
	}

	var logs []uint64
	var leftovers []string
	for _, name := range names {
		id, isLog, ok := parseFileName(strings.TrimSuffix(name, ".tmp"))
		switch {
		case !ok || listed[name]:
			continue
		case isLog && id > db.manifest.SealedThrough:
			logs = append(logs, id)
		default:
			leftovers = append(leftovers, name)
		}
		db.nextID = max(db.nextID, id)
	}
	slices.Sort(logs)
	catalog := new(head.Catalog)
	for _, id := range logs {
		if err := db.replay(id, catalog); err != nil {
			return err
		}
	}
	// Starting the log also syncs the folder. After a mere crash of the process, the
	// manifest that was read may not be durable, nor therefore the right to remove anything.
	if db.active, err = db.newLayer(catalog); err != nil {
		return err
	}
	db.remove(leftovers...)
	db.startGrace()
	if reserve, err := vfs.ReadFile(db.fs, reserveFile); err == nil {
		db.reserved = len(reserve)
	}
	db.keepReserve()
	if len(db.unwrittenNotes) > 0 {
		if err := db.publish(change{}); err != nil {
			db.opts.Logger.Warn("cannot write a note on damage yet", "err", err)
		}
	}
	return nil
}

// loadListed loads what the manifest names, and returns the names of its files.
func (db *DB) loadListed() (listed map[string]bool, err error) {
	listed, db.nextID = map[string]bool{}, max(db.nextID, db.manifest.SealedThrough)
	for _, id := range db.manifest.Checkpoints {
		if err := db.loadCheckpoint(id); isDamage(err) {
			db.opts.Logger.Error("a part of the ledger is damaged, and is set aside: events that are sent again may count twice", "err", err)
			db.note(Damage{ID: id, Cause: err.Error()})
			db.manifest.Checkpoints = slices.DeleteFunc(slices.Clone(db.manifest.Checkpoints), func(other uint64) bool { return other == id })
		} else if err != nil {
			return nil, err
		}
		listed[ledgerFile(id)], db.nextID = true, max(db.nextID, id)
	}
	for _, meta := range db.manifest.Blocks {
		b, err := db.openBlock(meta)
		if err != nil {
			return nil, fmt.Errorf("open block %d: %w", meta.ID, err)
		}
		db.blocks, db.nextID = append(db.blocks, b), max(db.nextID, meta.ID, meta.Layer, meta.PurgedThrough)
		for _, name := range block.Files(meta.ID) {
			listed[name] = true
		}
	}
	for _, t := range db.manifest.Tombstones {
		db.nextID = max(db.nextID, t.Layer)
		wake(db.wakeMaintainer)
	}
	return listed, nil
}

func (db *DB) replay(id uint64, catalog *head.Catalog) error {
	replayed := &layer{id: id, head: head.New(catalog)}
	var ids []uint32
	flaws, err := wal.Replay(db.fs, logFile(id), func(record []byte) error {
		r := codec.NewReader(record)
		return cmp.Or(db.ledger.Replay(r.Bytes(), db.opts.Now()), applyRecord(replayed.head, r.Rest(), &ids))
	})
	if err != nil {
		return err
	}
	db.frozen = append(db.frozen, db.freeze(replayed, false))
	if len(flaws.Damaged) > 0 && !db.isNoted(id) {
		// Late samples may be of any age.
		damage := Damage{id, fmt.Sprintf("%s at offset %d: checksum mismatch", logFile(id), flaws.Damaged[0]), db.upToNow()}
		db.note(damage)
		db.opts.Logger.Error("the log is damaged, and is set aside: what could be read is served, and queries warn until the note is removed",
			"file", logFile(id), "offsets", flaws.Damaged, "note", damage.Note())
	}
	if flaws.TailBytes > 0 {
		db.opts.Logger.Warn("the log ends in an unfinished write, which is left out", "file", logFile(id), "offset", flaws.TailOffset, "bytes", flaws.TailBytes)
	}
	return nil
}

// remove removes files that nothing refers to, unless they are damaged. If it fails, the next Open tries again.
func (db *DB) remove(names ...string) {
	for _, name := range names {
		id, _, isNumbered := parseFileName(name)
		db.mu.RLock()
		isKept := isNumbered && db.isNoted(id)
		db.mu.RUnlock()
		if isKept {
			continue
		}
		if err := db.fs.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			db.opts.Logger.Warn("cannot remove a file that is no longer needed", "file", name, "err", err)
		}
	}
}
