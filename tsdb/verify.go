package tsdb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// A Verdict is what [Verify] found.
type Verdict struct {
	Blocks int
	Bytes  int64
	// Mended tells of the small files that were written again or set aside.
	Mended []string
	// Damage has the notes of earlier runs too.
	Damage []Damage
}

// Verify reads all of a data folder that no server is using, and mends it as a server would.
func Verify(ctx context.Context, folder vfs.FS, opts Options) (v Verdict, err error) {
	names, err := folder.List()
	if err != nil {
		return v, err
	}
	if !slices.Contains(names, manifestFile) && !slices.Contains(names, manifestFile+copySuffix) {
		return v, fmt.Errorf("there is no %s, so this is not a data folder", manifestFile)
	}
	opts.Manual = true
	db, err := open(folder, opts, func(db *DB) error {
		// A folder has no key of its own if the configuration gives one.
		if !slices.Contains(names, keyFile) && !slices.Contains(names, keyFile+copySuffix) {
			return nil
		}
		_, err := db.ownKey()
		return err
	})
	if err != nil {
		return v, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()

	err = db.mend(ctx, func() (failures error) {
		blocks, _, _ := db.sources()
		v.Blocks, v.Bytes = len(blocks), 0
		for _, b := range blocks {
			v.Bytes, failures = v.Bytes+b.Size(), errors.Join(failures, b.Scrub(ctx))
		}
		return failures
	})
	v.Mended, v.Damage = db.mended, db.SetAside()
	return v, err
}
