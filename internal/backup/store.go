package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// A store holds objects in folders. An error about a missing one wraps fs.ErrNotExist.
type store interface {
	// put makes an object durable, whole or not at all. It fails if reading does.
	put(ctx context.Context, folder, name string, content io.Reader, size int64) error
	get(ctx context.Context, folder, name string) (io.ReadCloser, error)
	// list returns the sizes of a folder's objects by name. A missing folder is empty.
	list(ctx context.Context, folder string) (map[string]int64, error)
	remove(ctx context.Context, folder, name string) error
}

// A bucketStore is a prefix in S3.
type bucketStore struct{ bucket.Bucket }

func (b bucketStore) put(ctx context.Context, folder, name string, content io.Reader, size int64) error {
	return b.Put(ctx, folder+"/"+name, content, size)
}

func (b bucketStore) get(ctx context.Context, folder, name string) (io.ReadCloser, error) {
	return b.Read(ctx, folder+"/"+name, 0, bucket.ToEnd)
}

func (b bucketStore) list(ctx context.Context, folder string) (map[string]int64, error) {
	return b.List(ctx, folder+"/")
}

func (b bucketStore) remove(ctx context.Context, folder, name string) error {
	return b.Remove(ctx, folder+"/"+name)
}

// A dirStore is a folder that only its owner can read, since it holds the sketch key.
type dirStore string

const partialPrefix = ".partial-"

func (d dirStore) put(_ context.Context, folder, name string, content io.Reader, _ int64) error {
	dir, err := vfs.Dir(filepath.Join(string(d), folder))
	if err != nil {
		return err
	}
	partial := partialPrefix + rand.Text()
	file, err := dir.Create(partial)
	if err != nil {
		return err
	}
	if _, err = io.Copy(file, content); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = dir.Rename(partial, name)
	}
	if err != nil {
		_ = dir.Remove(partial) // if it stays, tidy finds it
		return err
	}
	return dir.SyncDir()
}

func (d dirStore) get(_ context.Context, folder, name string) (io.ReadCloser, error) {
	return os.Open(filepath.Join(string(d), folder, name))
}

func (d dirStore) list(_ context.Context, folder string) (map[string]int64, error) {
	infos, err := d.infos(folder)
	sizes := map[string]int64{}
	for _, info := range infos {
		sizes[info.Name()] = info.Size()
	}
	return sizes, err
}

func (d dirStore) infos(folder string) ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(filepath.Join(string(d), folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var infos []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return infos, nil
}

func (d dirStore) remove(_ context.Context, folder, name string) error {
	if err := os.Remove(filepath.Join(string(d), folder, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// tidy removes what killed processes left half written.
func (d dirStore) tidy(ctx context.Context) (err error) {
	for _, folder := range [...]string{filesFolder, backupsFolder, pendingFolder} {
		infos, listErr := d.infos(folder)
		err = errors.Join(err, listErr)
		for _, info := range infos {
			if strings.HasPrefix(info.Name(), partialPrefix) && time.Since(info.ModTime()) > abandonedAfter {
				err = errors.Join(err, d.remove(ctx, folder, info.Name()))
			}
		}
	}
	return err
}
