package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// A Source begins a backup, given the sizes of the files that the repository holds, by digest. It returns
// all the backup's files, those of them that the repository lacks, and the bytes of those, back to back.
type Source func(ctx context.Context, held map[string]int64) (b *Backup, lacking Files, content io.Reader, err error)

// Take adds a backup, and returns the files that it had to copy.
func (r *Repository) Take(ctx context.Context, source Source) (b *Backup, copied Files, err error) {
	defer r.Bar.Clear()
	held, err := r.files(ctx)
	if err != nil {
		return nil, nil, err
	}
	b, copied, content, err := source(ctx, held)
	if err != nil {
		return nil, nil, err
	}
	if err := b.validate(); err != nil {
		return nil, nil, err
	}
	if b.ID, err = r.nextID(ctx); err != nil {
		return nil, nil, err
	}
	if err := r.writeList(ctx, pendingFolder, b); err != nil {
		return nil, nil, err
	}
	onRead := r.meter("copying", copied.Size())
	for _, f := range copied {
		err := r.store.put(ctx, filesFolder, f.Digest, f.check(content, onRead), f.Size)
		if errors.Is(err, errDamaged) {
			return nil, nil, fmt.Errorf("the server's %s is damaged (%w), so no backup was made: run it again", f.Name, err)
		} else if err != nil {
			return nil, nil, fmt.Errorf("copy %s: %w", f.Name, err)
		}
	}
	if lacks, err := r.Lacks(ctx, b); err != nil {
		return nil, nil, err
	} else if lacks[0] > 0 {
		return nil, nil, errors.New("files were removed from the destination while the backup ran: back up again")
	}
	if err := r.writeList(ctx, backupsFolder, b); err != nil {
		return nil, nil, err
	}
	_ = r.store.remove(ctx, pendingFolder, b.ID+listSuffix) // the backup is whole, and Prune removes a list that stays
	return b, copied, nil
}

// nextID follows all others even if the clock has gone back, or the newest backup would be the first to be pruned.
func (r *Repository) nextID(ctx context.Context) (string, error) {
	id := time.Now().UTC().Format(idLayout)
	ids, err := r.ids(ctx, backupsFolder)
	if n := len(ids); n > 0 && ids[n-1] >= id {
		newest, _ := timeOf(ids[n-1])
		id = newest.Add(time.Millisecond).Format(idLayout)
	}
	return id, err
}

// Scrub reads every stored file and removes those that are damaged, so that the next backup copies them again.
func (r *Repository) Scrub(ctx context.Context) (removed int, err error) {
	defer r.Bar.Clear()
	held, err := r.files(ctx)
	if err != nil {
		return 0, err
	}
	var total int64
	for _, size := range held {
		total += size
	}
	onRead := r.meter("checking", total)
	for digest, size := range held {
		err := r.read(ctx, File{Digest: digest, Size: size}, onRead, io.Discard)
		if errors.Is(err, errDamaged) {
			removed, err = removed+1, r.store.remove(ctx, filesFolder, digest)
		}
		if err != nil {
			return removed, err
		}
	}
	return removed, nil
}

// Lacks returns, for each backup, the number of its files that the repository does not hold.
func (r *Repository) Lacks(ctx context.Context, backups ...*Backup) ([]int, error) {
	held, err := r.files(ctx)
	lacks := make([]int, len(backups))
	for i, b := range backups {
		for _, f := range b.Files {
			if size, ok := held[f.Digest]; !ok || size != f.Size {
				lacks[i]++
			}
		}
	}
	return lacks, err
}
