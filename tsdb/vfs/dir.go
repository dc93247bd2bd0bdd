package vfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"
	"github.com/gofrs/flock"
)

// lockName is the file that Lock holds. List leaves it out, since removing it
// would let a second server in.
const lockName = "lock"

// Dir returns the folder at path. If need be it makes the folder and its
// parents, durably and for their owner alone.
func Dir(path string) (FS, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		err = makeDir(path)
	}
	if err != nil {
		return nil, fmt.Errorf("data folder: %w", err)
	}
	return dir(path), nil
}

// makeDir is os.MkdirAll with a sync of each folder that gains an entry.
func makeDir(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return fmt.Errorf("%s is not a folder", path)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDir(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return dir(parent).SyncDir()
}

type dir string

func (d dir) path(name string) string { return filepath.Join(string(d), name) }

func (d dir) Create(name string) (File, error) {
	f, err := os.OpenFile(d.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	return &dirFile{file: f}, nil
}

func (d dir) Map(name string) (Mapping, error) {
	f, err := os.Open(d.path(name))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return &dirMapping{}, nil // mmap refuses a length of zero
	}
	data, err := mmap.Map(f, mmap.RDONLY, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "mmap", Path: f.Name(), Err: err}
	}
	return &dirMapping{data}, nil
}

func (d dir) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if entry.Name() != lockName {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

func (d dir) Rename(from, to string) error { return os.Rename(d.path(from), d.path(to)) }

func (d dir) Remove(name string) error { return os.Remove(d.path(name)) }

func (d dir) SyncDir() error {
	f, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (d dir) Lock() (io.Closer, error) {
	lock := flock.New(d.path(lockName))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = ErrLocked
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", d, err)
	}
	return lock, nil
}

type dirMapping struct{ data mmap.MMap }

func (m *dirMapping) Bytes() []byte { return m.data }

func (m *dirMapping) Evict() { evict(m.data) }

func (m *dirMapping) Close() error {
	if m.data == nil {
		return nil
	}
	return m.data.Unmap()
}
