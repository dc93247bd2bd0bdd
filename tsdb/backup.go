package tsdb

import (
	"context"
	"errors"
	"io"

	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// A Backup is the files of the store at one moment. Written to an empty folder, in their
// order, they are a data folder. The last is the manifest, without which no server starts on it.
type Backup struct {
	Files []BackupFile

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
func (db *DB) Backup(ctx context.Context) (*Backup, error) {
	if err := db.Seal(ctx); err != nil {
		return nil, err
	}
	backup := new(Backup)
	if err := db.pin(backup); err != nil {
		return nil, errors.Join(err, backup.Close())
	}
	return backup, nil
}

func (db *DB) pin(backup *Backup) error {
	db.publishMu.Lock()
	defer db.publishMu.Unlock()
	db.mu.RLock()
	defer db.mu.RUnlock()
	if db.closed {
		return unavailable(errClosed)
	}
	add := func(name string, data []byte) {
		backup.Files = append(backup.Files, BackupFile{name, Digest(data), data})
	}
	backup.held = append(backup.held, view.NewSnapshot(db.blocks, nil))
	for _, b := range db.blocks {
		if err := b.Damage(); err != nil {
			return unavailable(errors.Join(errors.New("a damaged block is yet to be salvaged"), err))
		}
		for i, name := range block.Files(b.ID) {
			backup.Files = append(backup.Files, BackupFile{name, b.Digests[i], b.Bytes()[i]})
		}
	}
	for _, id := range db.manifest.Checkpoints {
		if db.isNoted(id) {
			continue
		}
		mapping, err := db.fs.Map(ledgerFile(id))
		if err != nil {
			return err
		}
		backup.held = append(backup.held, mapping)
		add(ledgerFile(id), mapping.Bytes())
	}
	for _, d := range db.notes {
		if !d.Lost.Empty() {
			add(d.Note(), checked(d))
		}
	}
	add(metadataFileName, checked(db.Metadata()))
	add(keyFile, db.key.Spell())
	add(manifestFile, checked(db.manifest))
	return nil
}
