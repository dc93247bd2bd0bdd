package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// abandonedAfter is the age at which an unfinished backup that a later one has overtaken is given up.
const abandonedAfter = 24 * time.Hour

// Prune keeps the newest backups of each store, and removes the others and the files that only they need.
// A store that has lost its folder, or a period of it, counts as another, so it cannot push out the backups of what it lost.
func (r *Repository) Prune(ctx context.Context, keep int) (removed int, freed int64, err error) {
	unused, err := r.files(ctx)
	if err != nil {
		return 0, 0, err
	}
	pending, pendingErr := r.lists(ctx, pendingFolder)
	backups, err := r.Backups(ctx)
	if err = errors.Join(pendingErr, err); err != nil {
		return 0, 0, fmt.Errorf("nothing was pruned, since it is not known which files are needed: %w", err)
	}
	if len(backups) == 0 {
		return 0, 0, r.ErrEmpty()
	}
	settle := func(folder string, b *Backup, stays bool) error {
		if !stays {
			return r.store.remove(ctx, folder, b.ID+listSuffix)
		}
		for _, f := range b.Files {
			delete(unused, f.Digest)
		}
		return nil
	}
	for _, b := range pending {
		began, _ := timeOf(b.ID)
		if err := settle(pendingFolder, b, b.ID > backups[len(backups)-1].ID || time.Since(began) < abandonedAfter); err != nil {
			return 0, 0, err
		}
	}
	newer := map[string]int{}
	for _, b := range slices.Backward(backups) {
		store := fmt.Sprint(b.KeyID, b.Gaps)
		if err := settle(backupsFolder, b, newer[store] < keep); err != nil {
			return removed, 0, err
		}
		if newer[store]++; newer[store] > keep {
			removed++
		}
	}
	for digest, size := range unused {
		if err := r.store.remove(ctx, filesFolder, digest); err != nil {
			return removed, freed, err
		}
		freed += size
	}
	if dir, ok := r.store.(dirStore); ok {
		err = dir.tidy(ctx)
	}
	return removed, freed, err
}
