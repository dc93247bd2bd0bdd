// Package bucket is the only way to S3, for backups and for the cluster.
//
// A [Bucket] is a prefix in one. An object appears whole or not at all. A write that fails may
// have taken effect all the same, or may yet. [Open] gives a real bucket, and [Mem] is one for tests.
package bucket

import (
	"context"
	"errors"
	"io"
)

// ErrChanged is wrapped by [Bucket.PutIf] when its condition does not hold.
var ErrChanged = errors.New("the object has changed")

// ToEnd is a length for [Bucket.Read].
const ToEnd = -1

// A Bucket holds objects by key. It is safe for concurrent use. An error about a missing object
// wraps [io/fs.ErrNotExist].
type Bucket interface {
	// Get returns a small object and its version. Equal contents may have equal versions.
	Get(ctx context.Context, key string) (data []byte, version string, err error)
	// PutIf replaces an object that has the given version or, for "", makes one that does not exist.
	// Requests are repeated when an answer is lost, so the change that ErrChanged reports may be this very one.
	PutIf(ctx context.Context, key string, data []byte, version string) (next string, err error)
	// Read returns the whole of an object, for 0 and ToEnd, or a part that is not empty.
	Read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	// Put makes or replaces an object. It fails if reading does.
	Put(ctx context.Context, key string, content io.Reader, size int64) error
	// List returns the sizes of the objects in a folder, whose name ends in a slash, by the rest of their keys.
	List(ctx context.Context, folder string) (map[string]int64, error)
	// Remove succeeds for a missing object too.
	Remove(ctx context.Context, key string) error
}
