package tsdb

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/block"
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
	Checkpoints []uint64     `json:"checkpoints,omitempty"`
	Blocks      []block.Meta `json:"blocks"`
}

// loadManifest reads the manifest, or starts a new store if the folder has none.
func (db *DB) loadManifest(names []string) error {
	if slices.Contains(names, manifestFile) {
		err := readChecked(db.fs, manifestFile, &db.manifest)
		if db.manifest.Format != formatVersion && (err == nil || db.manifest.Format != 0) {
			return fmt.Errorf("the data folder has format %d, and this version of Rollcall reads format %d", db.manifest.Format, formatVersion)
		}
		return err
	}
	for _, name := range names {
		if _, _, ok := parseFileName(name); ok {
			return fmt.Errorf("the data folder has %s but no %s: %w", name, manifestFile, ErrCorrupt)
		}
	}
	db.manifest = manifest{Format: formatVersion, Retention: db.retention.Load().String()}
	return writeChecked(db.fs, manifestFile, db.manifest)
}

// A change is one atomic step from one set of sources to the next.
type change struct {
	// added are blocks that have been written. Empty ones are dropped.
	added []block.Meta
	// They replace either some blocks or the oldest frozen layer.
	replaced []*block.Block
	sealed   *layer
	// These replace the manifest's, if they are set.
	retention, keyID string
}

// publish makes a change durable and then visible, and removes what it replaces.
func (db *DB) publish(c change) error {
	db.publishMu.Lock()
	defer db.publishMu.Unlock()
	blocks, _, _ := db.sources()
	blocks = slices.DeleteFunc(slices.Clone(blocks), func(b *block.Block) bool { return slices.Contains(c.replaced, b) })
	opened, err := db.openBlocks(c.added)
	blocks = append(blocks, opened...)
	slices.SortFunc(blocks, func(a, b *block.Block) int { return cmp.Or(cmp.Compare(a.Layer, b.Layer), cmp.Compare(a.ID, b.ID)) })

	next := db.manifest
	next.Blocks, next.Retention = nil, cmp.Or(c.retention, next.Retention)
	for _, b := range blocks {
		next.Blocks = append(next.Blocks, b.Meta)
	}
	next.KeyID = cmp.Or(c.keyID, next.KeyID)
	var outdated []uint64
	if c.sealed != nil {
		next.SealedThrough = c.sealed.id
		if c.sealed.checkpoint.whole {
			outdated, next.Checkpoints = next.Checkpoints, nil
		}
		if len(c.sealed.checkpoint.entries) > 0 {
			next.Checkpoints = append(slices.Clip(next.Checkpoints), c.sealed.id)
		}
	}
	if err == nil {
		// Or the manifest could outlive, in a crash, the names of its blocks.
		err = db.fs.SyncDir()
	}
	if err == nil {
		err = writeChecked(db.fs, manifestFile, next)
	}
	if err != nil {
		// The new manifest may have taken the old one's place all the same.
		for _, b := range opened {
			db.unlisted, err = append(db.unlisted, b.ID), errors.Join(err, b.Release())
		}
		if writeChecked(db.fs, manifestFile, db.manifest) == nil {
			db.removeUnlisted()
		}
		return err
	}

	db.manifest = next
	db.mu.Lock()
	db.blocks = blocks
	if c.sealed != nil {
		db.frozen = slices.Clone(db.frozen[1:])
	}
	db.mu.Unlock()

	if c.sealed != nil {
		db.remove(logFile(c.sealed.id))
	}
	for _, id := range outdated {
		db.remove(ledgerFile(id))
	}
	for _, b := range c.replaced {
		db.unlisted, err = append(db.unlisted, b.ID), errors.Join(err, b.Release())
	}
	db.removeUnlisted()
	return err
}

func (db *DB) openBlocks(metas []block.Meta) (opened []*block.Block, err error) {
	for _, meta := range metas {
		if !meta.Span.Empty() && err == nil {
			var b *block.Block
			if b, err = block.Open(db.fs, meta); err == nil {
				opened = append(opened, b)
				continue
			}
		}
		db.removeBlock(meta.ID)
	}
	return opened, err
}

func (db *DB) removeUnlisted() {
	for _, id := range db.unlisted {
		db.removeBlock(id)
	}
	db.unlisted = nil
}

func (db *DB) removeBlock(id uint64) {
	names := block.Files(id)
	db.remove(names[:]...)
}
