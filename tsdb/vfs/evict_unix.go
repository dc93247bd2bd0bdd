//go:build unix

package vfs

import "golang.org/x/sys/unix"

// evict is advice, and nothing depends on its being taken.
func evict(mapped []byte) { _ = unix.Madvise(mapped, unix.MADV_DONTNEED) }
