package export

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A staging holds finished files in a hidden folder, under names that no reader
// looks for, until the whole export has succeeded. No path, and no link on the way,
// leads it out of the output folder.
type staging struct {
	root      *os.Root
	overwrite bool
	hidden    string
	file      *os.File // the one being written
	names     []string
}

const partial = ".partial"

// stage runs write, and moves its files into dir if it succeeds.
func stage(dir string, overwrite bool, write func(*staging) error) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return err
		}
		defer os.Remove(dir) // which fails unless it is empty
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	s := &staging{root: root, overwrite: overwrite, hidden: ".rollcall-export-" + rand.Text()}
	if err := root.Mkdir(s.hidden, 0o777); err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, errors.Unwrap(err))
	}
	defer func() {
		s.file.Close()
		_ = root.RemoveAll(s.hidden) // what stays is hidden, and named as partial
	}()
	if err := write(s); err != nil {
		return err
	}
	return s.publish()
}

// create begins the file that will have the given name.
func (s *staging) create(name string) (*os.File, error) {
	if err := s.checkFree(name); err != nil {
		return nil, err
	}
	if err := s.root.MkdirAll(filepath.Dir(s.staged(name)), 0o777); err != nil {
		return nil, err
	}
	// On a file system that ignores case, two values of a label can make one name.
	file, err := s.root.OpenFile(s.staged(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	s.file, s.names = file, append(s.names, name)
	return file, err
}

// finish ends the file that was created last.
func (s *staging) finish() error { return errors.Join(s.file.Sync(), s.file.Close()) }

func (s *staging) staged(name string) string { return filepath.Join(s.hidden, name+partial) }

func (s *staging) checkFree(name string) error {
	path := filepath.Join(s.root.Name(), name)
	switch info, err := s.root.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s exists, and is not a regular file", path)
	case !s.overwrite:
		return fmt.Errorf("%s exists: choose another --output, or replace it with --overwrite", path)
	}
	return nil
}

// publish does all that is likely to fail before it moves the first file.
func (s *staging) publish() error {
	for _, name := range s.names {
		if err := errors.Join(s.checkFree(name), s.root.MkdirAll(filepath.Dir(name), 0o777)); err != nil {
			return err
		}
	}
	for i, name := range s.names {
		if err := s.root.Rename(s.staged(name), name); err != nil {
			return fmt.Errorf("only %d of %d files are in place: %w", i, len(s.names), err)
		}
	}
	return nil
}
