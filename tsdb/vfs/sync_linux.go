package vfs

import (
	"cmp"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// syncData makes a file's bytes and length durable, but not its times.
func syncData(f *os.File) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	failure := error(unix.EINTR)
	err = raw.Control(func(fd uintptr) {
		for errors.Is(failure, unix.EINTR) {
			failure = unix.Fdatasync(int(fd))
		}
	})
	if err = cmp.Or(err, failure); err != nil {
		return &os.PathError{Op: "sync", Path: f.Name(), Err: err}
	}
	return nil
}
