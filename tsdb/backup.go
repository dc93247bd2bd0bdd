package tsdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A Backup is the files of the store at one moment. Written to an empty folder, in their
// order, they are a data folder. The last is the manifest, without which no server starts on it.
type Backup struct {
	Files []BackupFile
	// Lost are the spans in which damage has cost the store data.
	Lost []downsample.Span

	held []io.Closer
}

// A BackupFile is one file, whose Data is valid until the backup is closed.
type BackupFile struct {
	Name string
	// Digest is what [Digest] gave when the file was written. It no longer does if the file has been damaged.
	Digest string
	Data   []byte
}

// Digest returns the XXH3-128 of a file, in hexadecimal.
func Digest(data []byte) string { return block.Digest(data) }

// Close lets go of the files.
func (b *Backup) Close() (err error) {
	for _, held := range b.held {
		err = errors.Join(err, held.Close())
	}
	b.Files, b.held = nil, nil
	return err
}

// Backup returns all that has been committed, with the sketch key. Writes and compaction go on meanwhile.
// The blocks are read through first, and salvaged if they are damaged, but for those of whose files
// held has the sizes, by digest.
func (db *DB) Backup(ctx context.Context, held map[string]int64) (*Backup, error) {
	if err := db.Seal(ctx); err != nil {
		return nil, err
	}
	for {
		backup := new(Backup)
		blocks, err := db.pin(backup)
		for _, b := range blocks {
			if held[b.Digests[0]] != b.RawBytes || held[b.Digests[1]] != b.RollupBytes {
				_ = b.Scrub(ctx) // the block keeps what it finds
			}
		}
		if err = cmp.Or(err, ctx.Err()); err == nil && !slices.ContainsFunc(blocks, isDamaged) {
			return backup, nil
		}
		if err = errors.Join(err, backup.Close()); err != nil {
			return nil, err
		}
		if err := db.mend(ctx, db.firstDamage); err != nil {
			return nil, unavailable(fmt.Errorf("a damaged block cannot be salvaged yet: %w", err))
		}
	}
}

// pin fills a backup, and returns the blocks that it holds.
func (db *DB) pin(backup *Backup) ([]*block.Block, error) {
	db.publishMu.Lock()
	defer db.publishMu.Unlock()
	db.mu.RLock()
	blocks, notes, closed := db.blocks, slices.Clone(db.notes), db.closed
	backup.held = append(backup.held, view.NewSnapshot(blocks, nil))
	db.mu.RUnlock()
	if closed {
		return nil, unavailable(errClosed)
	}
	add := func(name string, data []byte) {
		backup.Files = append(backup.Files, BackupFile{name, Digest(data), data})
	}
	for _, b := range blocks {
		for i, name := range block.Files(b.ID) {
			backup.Files = append(backup.Files, BackupFile{name, b.Digests[i], b.Bytes()[i]})
		}
	}
	for _, id := range db.manifest.Checkpoints {
		mapping, err := db.fs.Map(ledgerFile(id))
		if err != nil {
			return nil, err
		}
		backup.held = append(backup.held, mapping)
		add(ledgerFile(id), mapping.Bytes())
	}
	for _, d := range notes {
		if !d.Lost.Empty() {
			add(d.Note(), checked(d))
			backup.Lost = append(backup.Lost, d.Lost)
		}
	}
	add(metadataFileName, checked(db.Metadata()))
	add(keyFile, db.key.Spell())
	add(manifestFile, checked(db.manifest))
	return blocks, nil
}
