package vfs

import (
	"io"
	"io/fs"
)

// Scratch returns a folder that starts empty and forgets all that is written to it, but
// for the files that keep accepts. Those are in parent, whose owner syncs their names.
func Scratch(parent FS, keep func(name string) bool) FS { return scratch{parent, keep} }

type scratch struct {
	parent FS
	keep   func(name string) bool
}

func (s scratch) Create(name string) (File, error) {
	if s.keep(name) {
		return s.parent.Create(name)
	}
	return forgotten{}, nil
}

func (s scratch) Map(name string) (Mapping, error) {
	if s.keep(name) {
		return s.parent.Map(name)
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

func (s scratch) Remove(name string) error {
	if s.keep(name) {
		return s.parent.Remove(name)
	}
	return nil
}

func (scratch) List() ([]string, error)  { return nil, nil }
func (scratch) Rename(_, _ string) error { return nil }
func (scratch) SyncDir() error           { return nil }
func (scratch) Lock() (io.Closer, error) { return forgotten{}, nil }

type forgotten struct{}

func (forgotten) Write(p []byte) (int, error) { return len(p), nil }
func (forgotten) Sync() error                 { return nil }
func (forgotten) Close() error                { return nil }
