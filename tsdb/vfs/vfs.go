// Package vfs is the store's only way to the disk: one flat folder of files
// that are written once from start to end, and read by mapping them.
//
// Nothing is durable until it is synced, and a file's bytes and its name are
// synced apart: [File.Sync] covers the bytes, and [FS.SyncDir] the creations,
// renames and removals. Until then a power loss may keep any of the folder's
// changes and drop the others. [WriteFile] takes the steps in the safe order.
//
// [Dir] is a real folder. [Mem] is one for tests, which can lose power and fail
// any call.
package vfs

import (
	"bytes"
	"errors"
	"io"
)

// ErrLocked is wrapped by [FS.Lock] when the folder is taken.
var ErrLocked = errors.New("another server is using this data folder")

// FS is one flat folder. It is safe for concurrent use. An error about a
// missing file wraps [io/fs.ErrNotExist].
type FS interface {
	// Create makes an empty file that only its owner can read, truncating any
	// that has the name.
	Create(name string) (File, error)
	// Map gives the whole of a file, which may be empty, for reading.
	Map(name string) (Mapping, error)
	// List returns the names in the folder, sorted.
	List() ([]string, error)
	// Rename atomically replaces any file called to.
	Rename(from, to string) error
	Remove(name string) error
	// SyncDir makes creations, renames and removals durable.
	SyncDir() error
	// Lock takes the folder, across processes, until the result is closed or
	// the process ends. It does not wait.
	Lock() (io.Closer, error)
}

// A File is written by appending. Sync may run beside Write. One that is synced
// many times may have zeros after its bytes until it is closed, and so after a crash.
type File interface {
	io.Writer
	// Sync makes durable all that was written before the call. If it fails,
	// those bytes may be lost whatever a later Sync says.
	Sync() error
	io.Closer
}

// A Mapping holds a file's bytes until it is closed, even if the file is
// removed or replaced by a rename.
type Mapping interface {
	// Bytes must not be written to, nor used after Close.
	Bytes() []byte
	// Evict gives back the memory of what has been read, which can be read again.
	Evict()
	io.Closer
}

// A Remote is the Mapping of a block's file that lies far away, and is fetched in parts. Its Bytes
// are nil. An error says nothing of the file, and the call may succeed later.
type Remote interface {
	Mapping
	io.ReaderAt
	Len() int64
	// Keep returns a part of the file, which is valid until Close.
	Keep(offset, size int64) ([]byte, error)
}

// ReadFile returns a copy of a file's bytes.
func ReadFile(fs FS, name string) ([]byte, error) {
	m, err := fs.Map(name)
	if err != nil {
		return nil, err
	}
	data := bytes.Clone(m.Bytes())
	return data, m.Close()
}

// WriteFile replaces a file atomically and durably. After an error or a crash
// the file is either old or new, and name+".tmp" may be left behind.
func WriteFile(fs FS, name string, data []byte) error {
	temporary := name + ".tmp"
	err := writeSynced(fs, temporary, data)
	if err == nil {
		err = fs.Rename(temporary, name)
	}
	if err != nil {
		_ = fs.Remove(temporary) // only to free space; err is the one to report
		return err
	}
	return fs.SyncDir()
}

func writeSynced(fs FS, name string, data []byte) error {
	f, err := fs.Create(name)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
