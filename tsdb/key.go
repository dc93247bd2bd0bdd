package tsdb

import (
	"crypto/rand"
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
	return db.publish(change{keyID: db.key.ID()})
}

func (db *DB) ownKey() (downsample.Key, error) {
	secret, err := vfs.ReadFile(db.fs, keyFile)
	if errors.Is(err, fs.ErrNotExist) {
		secret = []byte(rand.Text() + "\n")
		err = vfs.WriteFile(db.fs, keyFile, secret)
	}
	if err != nil {
		return downsample.Key{}, err
	}
	key, err := downsample.ParseKey(secret)
	if err != nil {
		return downsample.Key{}, fmt.Errorf("%s: %w", keyFile, err)
	}
	return key, nil
}
