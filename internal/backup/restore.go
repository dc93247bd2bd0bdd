package backup

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// ErrEmpty says that the repository holds no backup.
func (r *Repository) ErrEmpty() error { return fmt.Errorf("there is no backup in %s", r.location) }

// Find returns the newest backup whose ID begins with the given text.
func (r *Repository) Find(ctx context.Context, prefix string) (*Backup, error) {
	ids, err := r.ids(ctx, backupsFolder)
	if err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		return nil, r.ErrEmpty()
	}
	for _, id := range slices.Backward(ids) {
		if strings.HasPrefix(id, prefix) {
			return r.readList(ctx, backupsFolder, id)
		}
	}
	return nil, fmt.Errorf("no backup in %s begins with %q: they go from %s to %s", r.location, prefix, ids[0], ids[len(ids)-1])
}

// Restore makes a data folder of a backup. The folder must be empty.
func (r *Repository) Restore(ctx context.Context, b *Backup, folder vfs.FS) error {
	defer r.Bar.Clear()
	names := make([]string, len(b.Files))
	for i, f := range b.Files {
		names[i] = f.Name
	}
	onRead := r.meter("restoring", b.Files.Size())
	return tsdb.Restore(folder, names, func(i int, to io.Writer) error {
		f := b.Files[i]
		if err := r.read(ctx, f, onRead, to); err != nil {
			return fmt.Errorf("copy %s/%s to %s: %w", filesFolder, f.Digest, f.Name, err)
		}
		return nil
	})
}
