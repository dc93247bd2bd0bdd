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

// Open opens a data folder, or starts one, and replays what was not sealed.
func Open(folder vfs.FS, opts Options) (*DB, error) {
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
	db := &DB{fs: folder, opts: opts, lock: lock, stop: stop, wakeSealer: make(chan struct{}, 1), closedThrough: downsample.Never}
	db.retention.Store(&opts.Retention)
	if err := db.load(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	db.metrics = newMetrics(db)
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
	if err := db.metadata.load(db.fs); err != nil {
		return err
	}
	listed := map[string]bool{}
	db.nextID = db.manifest.SealedThrough
	for _, id := range db.manifest.Checkpoints {
		if err := db.loadCheckpoint(id); err != nil {
			return err
		}
		listed[ledgerFile(id)] = true
	}
	for _, meta := range db.manifest.Blocks {
		b, err := block.Open(db.fs, meta)
		if err != nil {
			return fmt.Errorf("open block %d: %w", meta.ID, err)
		}
		db.blocks, db.nextID = append(db.blocks, b), max(db.nextID, meta.ID)
		for _, name := range block.Files(meta.ID) {
			listed[name] = true
		}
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
	return db.loadKey()
}

func (db *DB) replay(id uint64, catalog *head.Catalog) error {
	replayed := &layer{id: id, head: head.New(catalog)}
	var ids []uint32
	tail, err := wal.Replay(db.fs, logFile(id), func(record []byte) error {
		r := codec.NewReader(record)
		return cmp.Or(db.ledger.Replay(r.Bytes(), db.opts.Now()), applyRecord(replayed.head, r.Rest(), &ids))
	})
	if err != nil {
		return err
	}
	db.frozen = append(db.frozen, db.freeze(replayed, false))
	switch {
	case tail.Damaged:
		kept := logFile(id) + ".damaged"
		db.opts.Logger.Error("the log is damaged: what follows the damage is not served, and a copy is kept",
			"file", logFile(id), "offset", tail.Offset, "bytes", tail.Bytes, "copy", kept)
		data, err := vfs.ReadFile(db.fs, logFile(id))
		if err != nil {
			return err
		}
		return vfs.WriteFile(db.fs, kept, data)
	case tail.Bytes > 0:
		db.opts.Logger.Warn("the log ends in an unfinished write, which is left out", "file", logFile(id), "offset", tail.Offset, "bytes", tail.Bytes)
	}
	return nil
}

// remove removes files that nothing refers to. If it fails, the next Open tries again.
func (db *DB) remove(names ...string) {
	for _, name := range names {
		if err := db.fs.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			db.opts.Logger.Warn("cannot remove a file that is no longer needed", "file", name, "err", err)
		}
	}
}
