package tsdb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const noteSuffix = ".damaged"

// Damage is the note on a block, log or checkpoint that has been set aside. While the
// note's file is there, the damaged files are kept, and queries warn of what was lost.
type Damage struct {
	// ID is the number in the names of the files, and of the note.
	ID    uint64 `json:"id"`
	Cause string `json:"cause"`
	// Lost holds the samples that could not be saved. It is empty if all were.
	Lost downsample.Span `json:"lost"`
}

// Note returns the name of the note's file.
func (d Damage) Note() string { return fmt.Sprintf("%08d%s", d.ID, noteSuffix) }

// SetAside returns the damage that has been found, oldest first. A block that is yet to be salvaged counts as lost.
func (db *DB) SetAside() []Damage {
	db.mu.RLock()
	defer db.mu.RUnlock()
	return db.setAside()
}

func (db *DB) setAside() []Damage {
	all := slices.Clone(db.notes)
	for _, b := range db.blocks {
		if err := b.Damage(); err != nil && !db.isNoted(b.ID) {
			all = append(all, Damage{b.ID, err.Error(), b.Span})
		}
	}
	return all
}

func (db *DB) isNoted(id uint64) bool {
	return slices.ContainsFunc(db.notes, func(d Damage) bool { return d.ID == id })
}

func isDamaged(b *block.Block) bool { return b.Damage() != nil }

// served returns the blocks in which no damage is known, and the gaps. It runs under mu.
func (db *DB) served() (blocks []*block.Block, gaps []view.Gap) {
	blocks = db.blocks
	if slices.ContainsFunc(blocks, isDamaged) {
		blocks = nil
		for _, b := range db.blocks {
			if err := b.Damage(); err != nil {
				gaps = append(gaps, view.Gap{Span: b.Span, Cause: err.Error()})
			} else {
				blocks = append(blocks, b)
			}
		}
	}
	for _, d := range db.notes {
		if !d.Lost.Empty() {
			gaps = append(gaps, view.Gap{Span: d.Lost, Cause: d.Cause})
		}
	}
	return blocks, gaps
}

// Retry runs a read that takes its own snapshot, and again as long as it fails by finding
// damage. The next snapshot has a gap in place of that block.
func (db *DB) Retry(read func() error) error {
	for {
		db.mu.RLock()
		sound, _ := db.served()
		db.mu.RUnlock()
		if err := read(); !errors.Is(err, ErrCorrupt) || !slices.ContainsFunc(sound, isDamaged) {
			return err
		}
	}
}

func (db *DB) openBlock(meta block.Meta) (*block.Block, error) {
	return block.Open(db.fs, meta, func(b *block.Block) {
		db.opts.Logger.Error("a block is damaged, and is set aside until what can be read of it has been saved", "id", b.ID,
			"after", formatTime(b.Span.Lo), "through", formatTime(b.Span.Hi), "err", b.Damage())
		wake(db.wakeMaintainer)
	})
}

func (db *DB) firstDamage() error {
	blocks, _, _ := db.sources()
	for _, b := range blocks {
		if err := b.Damage(); err != nil {
			return err
		}
	}
	return nil
}

// note has some files kept from now on. The note is written before the manifest next changes.
func (db *DB) note(d Damage) {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.notes = append(slices.DeleteFunc(db.notes, func(old Damage) bool { return old.ID == d.ID }), d)
	db.unwrittenNotes = append(db.unwrittenNotes, d)
}

// writeNotes runs under publishMu.
func (db *DB) writeNotes() error {
	db.mu.RLock()
	notes := db.unwrittenNotes
	db.mu.RUnlock()
	for _, d := range notes {
		if err := writeChecked(db.fs, d.Note(), d); err != nil {
			return err
		}
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	db.unwrittenNotes = db.unwrittenNotes[len(notes):]
	return nil
}

func (db *DB) loadNotes(names []string) error {
	for _, name := range names {
		id, _, _ := parseFileName(name)
		if !strings.HasSuffix(name, noteSuffix) || name != (Damage{ID: id}).Note() {
			continue
		}
		var d Damage
		if err := readChecked(db.fs, name, &d); errors.Is(err, ErrCorrupt) {
			d = Damage{id, err.Error(), db.upToNow()}
		} else if err != nil {
			return err
		}
		db.notes, db.nextID = append(db.notes, d), max(db.nextID, id)
	}
	return nil
}

// upToNow is the span of a loss of which nothing is known.
func (db *DB) upToNow() downsample.Span { return downsample.Span{Lo: -1, Hi: db.now()} }

// forgetRemovedNotes ends the warnings whose notes an operator has removed.
func (db *DB) forgetRemovedNotes() error {
	if len(db.SetAside()) == 0 {
		return nil
	}
	db.publishMu.Lock()
	defer db.publishMu.Unlock()
	names, err := db.fs.List()
	if err != nil {
		return err
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	db.notes = slices.DeleteFunc(db.notes, func(d Damage) bool {
		return !slices.Contains(names, d.Note()) && !slices.Contains(db.unwrittenNotes, d)
	})
	return nil
}

// AcceptDamage removes a note, as an operator may by hand, and reports whether there was one. The next Open removes its files.
func (db *DB) AcceptDamage(ctx context.Context, id uint64) (found bool, _ error) {
	isSetAside := func() bool { return slices.ContainsFunc(db.SetAside(), func(d Damage) bool { return d.ID == id }) }
	// A block gets its note when it is salvaged.
	err := db.mend(ctx, func() error {
		if found = isSetAside(); !found {
			return nil
		}
		return errors.Join(db.removeNote(id), db.forgetRemovedNotes())
	})
	if err == nil && isSetAside() {
		err = errors.New("what can be read of that block has yet to be saved; the log says why")
	}
	return found, storageFailure(ctx, err)
}

func (db *DB) removeNote(id uint64) error {
	db.publishMu.Lock()
	defer db.publishMu.Unlock()
	if err := db.writeNotes(); err != nil {
		return err
	}
	if err := db.fs.Remove(Damage{ID: id}.Note()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return db.fs.SyncDir()
}
