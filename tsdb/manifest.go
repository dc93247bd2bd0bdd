package tsdb

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const (
	manifestFile = "manifest"
	// formatVersion covers every file of the folder.
	formatVersion = 1
)

// The manifest says which files make up the store.
type manifest struct {
	Format int `json:"format"`
	// SealedThrough is the ID of the last log whose samples are all in blocks.
	SealedThrough uint64 `json:"sealed_through"`
	// Retention is the policy that was last applied.
	Retention string `json:"retention,omitempty"`
	// KeyID names the sketch key.
	KeyID string `json:"key_id"`
	// Checkpoints are the IDs of the ledger's files, oldest first.
	Checkpoints []uint64         `json:"checkpoints,omitempty"`
	Blocks      []block.Meta     `json:"blocks"`
	Tombstones  []view.Tombstone `json:"tombstones,omitempty"`
	Imports     []Receipt        `json:"imports,omitempty"`
}

// loadManifest reads the manifest or its copy, or starts a new store if the folder has neither.
func (db *DB) loadManifest(names []string) error {
	if text, _ := vfs.ReadFile(db.fs, manifestFile); bytes.HasPrefix(text, []byte(restoreNote)) {
		return errors.New("a restore into this folder did not finish: run it again")
	}
	var first, second manifest
	firstErr, secondErr := readChecked(db.fs, manifestFile, &first), readChecked(db.fs, manifestFile+copySuffix, &second)
	if format := cmp.Or(first.Format, second.Format, formatVersion); format != formatVersion {
		return fmt.Errorf("the data folder has format %d, and this version of Rollcall reads format %d", format, formatVersion)
	}
	switch {
	case firstErr == nil:
		db.manifest = first
	case !isDamage(firstErr):
		return firstErr
	case secondErr == nil:
		db.manifest = second
		db.keepDamaged(manifestFile, "was restored from its copy")
	case !errors.Is(firstErr, fs.ErrNotExist) || !errors.Is(secondErr, fs.ErrNotExist):
		return errors.Join(firstErr, secondErr)
	default:
		if i := slices.IndexFunc(names, func(name string) bool { _, _, ok := parseFileName(name); return ok }); i >= 0 {
			return fmt.Errorf("the data folder has %s but no %s: %w", names[i], manifestFile, ErrCorrupt)
		}
		db.manifest = manifest{Format: formatVersion, Retention: db.retention.Load().String()}
		return db.writeManifest(db.manifest)
	}
	if firstErr == nil && errors.Is(secondErr, ErrCorrupt) {
		db.keepDamaged(manifestFile+copySuffix, "was written again")
	}
	// A crash may have left the copy a step behind, naming files that are about to be removed.
	if db.manifestSize = len(checked(db.manifest)); bytes.Equal(checked(first), checked(second)) {
		return nil
	}
	err := db.writeManifest(db.manifest)
	if isDiskFull(err) {
		err = db.spendReserve(func() error { return db.writeManifest(db.manifest) })
	}
	return err
}

// isDamage reports whether a file could not be read because of what has happened to it.
func isDamage(err error) bool { return errors.Is(err, ErrCorrupt) || errors.Is(err, fs.ErrNotExist) }

func (db *DB) writeManifest(m manifest) error {
	data := checked(m)
	if err := vfs.WriteFile(db.fs, manifestFile, data); err != nil {
		return err
	}
	db.manifestSize = len(data)
	return vfs.WriteFile(db.fs, manifestFile+copySuffix, data)
}
