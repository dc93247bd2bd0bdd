package tsdb

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// A change is one atomic step from one set of sources to the next.
type change struct {
	// added are blocks that have been written. Empty ones are dropped.
	added []block.Meta
	// They replace either some blocks or the oldest frozen layer.
	replaced []*block.Block
	sealed   *layer
	// checkpoint is the ID of one that has been written, or 0.
	checkpoint uint64
	// edit may change the rest of the manifest. It must replace lists, not change them.
	edit func(*manifest)
}

// after returns the manifest that follows m and names some blocks, and the checkpoints that it makes needless.
func (c change) after(m manifest, blocks []*block.Block) (next manifest, outdated []uint64) {
	next = m
	next.Blocks = nil
	for _, b := range blocks {
		next.Blocks = append(next.Blocks, b.Meta)
	}
	if c.edit != nil {
		c.edit(&next)
	}
	if c.checkpoint != 0 {
		next.Checkpoints = append(slices.Clip(next.Checkpoints), c.checkpoint)
	}
	if c.sealed != nil {
		next.SealedThrough = c.sealed.id
		if c.sealed.checkpoint.whole {
			outdated, next.Checkpoints = next.Checkpoints, nil
		}
		if len(c.sealed.checkpoint.entries) > 0 {
			next.Checkpoints = append(slices.Clip(next.Checkpoints), c.sealed.id)
		}
	}
	return next, outdated
}

// publish makes a change durable and then visible, and removes what it replaces.
func (db *DB) publish(c change) error {
	db.publishMu.Lock()
	defer db.publishMu.Unlock()
	blocks, _, _ := db.sources()
	blocks = slices.DeleteFunc(slices.Clone(blocks), func(b *block.Block) bool { return slices.Contains(c.replaced, b) })
	added := slices.DeleteFunc(slices.Clone(c.added), func(meta block.Meta) bool {
		if meta.Span.Empty() {
			db.removeBlock(meta.ID)
		}
		return meta.Span.Empty()
	})
	opened, err := db.openBlocks(added)
	blocks = append(blocks, opened...)
	slices.SortFunc(blocks, func(a, b *block.Block) int { return cmp.Or(cmp.Compare(a.Layer, b.Layer), cmp.Compare(a.ID, b.ID)) })

	next, outdated := c.after(db.manifest, blocks)
	if err == nil {
		err = db.writeNotes()
	}
	if err == nil {
		// Or the manifest could outlive, in a crash, the names of its blocks.
		err = db.fs.SyncDir()
	}
	if err == nil {
		err = db.writeManifest(next)
	}
	if err != nil {
		// The new manifest may have taken the old one's place all the same.
		for _, b := range opened {
			err = errors.Join(err, b.Release())
		}
		for _, meta := range added {
			db.unlisted = append(db.unlisted, meta.ID)
		}
		if c.checkpoint != 0 {
			db.unlisted = append(db.unlisted, c.checkpoint)
		}
		if db.isOnDisk(db.manifest, err) || db.writeManifest(db.manifest) == nil {
			db.removeUnlisted()
		}
		return err
	}

	db.mu.Lock()
	db.manifest, db.blocks = next, blocks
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
	db.keepReserve()
	return err
}

// isOnDisk reports whether both files still hold m after a full disk has refused its successor,
// so that the blocks of that can give their space back at once.
func (db *DB) isOnDisk(m manifest, failure error) bool {
	holds := func(name string) bool {
		data, err := vfs.ReadFile(db.fs, name)
		return err == nil && bytes.Equal(data, checked(m))
	}
	return isDiskFull(failure) && holds(manifestFile) && holds(manifestFile+copySuffix) && db.fs.SyncDir() == nil
}

// openBlocks returns, also with an error, the blocks that it has opened.
func (db *DB) openBlocks(metas []block.Meta) (opened []*block.Block, err error) {
	for _, meta := range metas {
		b, err := db.openBlock(meta)
		if err != nil {
			return opened, err
		}
		opened = append(opened, b)
	}
	return opened, nil
}

func (db *DB) removeUnlisted() {
	for _, id := range db.unlisted {
		db.removeBlock(id)
		db.remove(ledgerFile(id))
	}
	db.unlisted = nil
}

func (db *DB) removeBlock(id uint64) {
	names := block.Files(id)
	db.remove(names[:]...)
}
