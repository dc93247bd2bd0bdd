package tsdb

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const keyFile = "sketch.key"

// SketchKey returns the secret under which this store's folded values are hashed.
func (db *DB) SketchKey() *downsample.Key { return &db.key }

// loadKey takes the configured key, or the folder's own. The manifest knows which
// key made the stored sketches, since under another every user would count anew.
func (db *DB) loadKey() (err error) {
	if db.opts.SketchKey != nil {
		db.key = *db.opts.SketchKey
	} else if db.key, err = db.ownKey(); err != nil {
		return err
	}
	if db.key.ID() == db.manifest.KeyID {
		return nil
	}
	sketched, err := read(db, func(s *view.Snapshot) (bool, error) {
		events, err := s.SelectEvents(downsample.Always)
		return err == nil && len(events.Series) > 0, err
	})
	if err != nil {
		return err
	}
	if marks, values := db.ledger.Len(); sketched || marks+values > 0 {
		return fmt.Errorf("the sketch key is %s, but the stored events were hashed under %s: restore %s, or set sketch_key_file to that key",
			db.key.ID(), db.manifest.KeyID, keyFile)
	}
	return db.publish(change{edit: func(m *manifest) { m.KeyID = db.key.ID() }})
}

// ownKey returns the folder's key, which it makes if there is none. The
// manifest's name for the key serves as the checksum of the file and its copy.
func (db *DB) ownKey() (downsample.Key, error) {
	key, err := readKey(db.fs, keyFile)
	second, secondErr := readKey(db.fs, keyFile+copySuffix)
	switch {
	case err != nil && !isDamage(err):
		return key, err
	case secondErr != nil && !isDamage(secondErr):
		return key, secondErr
	case secondErr == nil && second.ID() == db.manifest.KeyID && key != second:
		db.keepDamaged(keyFile, "was restored from its copy")
		return second, vfs.WriteFile(db.fs, keyFile, second.Spell())
	case errors.Is(err, fs.ErrNotExist):
		key = downsample.NewKey()
		err = vfs.WriteFile(db.fs, keyFile, key.Spell())
	}
	if err != nil || key == second {
		return key, err
	}
	return key, vfs.WriteFile(db.fs, keyFile+copySuffix, key.Spell())
}

func readKey(folder vfs.FS, name string) (downsample.Key, error) {
	secret, err := vfs.ReadFile(folder, name)
	if err != nil {
		return downsample.Key{}, err
	}
	key, err := downsample.ParseKey(secret)
	if err != nil {
		return key, fmt.Errorf("%s: %w: %w", name, err, ErrCorrupt)
	}
	return key, nil
}
