package vfs

import (
	"errors"
	"os"
	"sync/atomic"
)

// Syncing bytes that lengthen a file must also record its length and its new blocks, which costs
// as much again. So a file that is synced in many small steps is kept filled with zeros ahead of
// what is written. Blocks that are only reserved would not do, since their first write is recorded too.
const (
	manySyncs = 32
	smallStep = 64 << 10
	mostAhead = 1 << 20
)

var zeros [256 << 10]byte

// A dirFile is a file of a real folder.
type dirFile struct {
	file          *os.File
	written, size int64
	syncs         atomic.Int64
}

func (f *dirFile) Write(p []byte) (int, error) {
	end := f.written + int64(len(p))
	if syncs := f.syncs.Load(); end > f.size && syncs >= manySyncs && end/syncs <= smallStep {
		f.fill(end + min(end/2, mostAhead))
	}
	n, err := f.file.Write(p)
	f.written += int64(n)
	f.size = max(f.size, f.written)
	return n, err
}

// fill does what it can. Whether there is room for the bytes that matter is for their own write to find.
func (f *dirFile) fill(size int64) {
	for step := int64(len(zeros)); f.size < size; {
		// Whole, aligned steps take the fewest pages of the system's cache.
		n, err := f.file.WriteAt(zeros[:min(step-f.size%step, size-f.size)], f.size)
		if f.size += int64(n); err != nil {
			return
		}
	}
}

func (f *dirFile) Sync() error {
	if f.syncs.Add(1) <= manySyncs {
		return f.file.Sync()
	}
	return syncData(f.file)
}

func (f *dirFile) Close() error {
	var err error
	if f.size > f.written {
		err, f.size = f.file.Truncate(f.written), f.written
	}
	return errors.Join(err, f.file.Close())
}
