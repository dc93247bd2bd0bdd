package tsdb

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// While a restore runs, a note stands in for the manifest, and no server starts on it.
// The names that the restore may have written follow, a line each.
const restoreNote = "A restore into this folder did not finish. Run it again.\n"

const restoredManifest = manifestFile + ".restored"

var isPlainName = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z._-]{0,99}$`).MatchString

// Restore fills an empty folder with the files of a backup, whose content comes from copyFile. Whenever
// it stops, the folder is either whole, as empty as before, or refused by Open and taken by another Restore.
func Restore(folder vfs.FS, names []string, copyFile func(i int, to io.Writer) error) error {
	if err := checkRestoredNames(names); err != nil {
		return err
	}
	// The first look spares a stranger's folder the lock file.
	if _, err := restoreLeftovers(folder); err != nil {
		return err
	}
	lock, err := folder.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := undoRestore(folder); err != nil {
		return err
	}
	if err := restoreFiles(folder, names, copyFile); err != nil {
		return errors.Join(err, undoRestore(folder))
	}
	return folder.SyncDir()
}

func checkRestoredNames(names []string) error {
	taken := map[string]bool{"lock": true, restoredManifest: true}
	for _, name := range names {
		if !isPlainName(name) || taken[strings.ToLower(name)] {
			return fmt.Errorf("the backup has a file named %.100q, which is not a plain name of its own", name)
		}
		taken[strings.ToLower(name)] = true
	}
	if !slices.Contains(names, manifestFile) {
		return fmt.Errorf("the backup has no %s", manifestFile)
	}
	return nil
}

func restoreFiles(folder vfs.FS, names []string, copyFile func(i int, to io.Writer) error) error {
	if err := vfs.WriteFile(folder, manifestFile, []byte(restoreNote+strings.Join(names, "\n"))); err != nil {
		return err
	}
	for i, name := range names {
		if name == manifestFile {
			name = restoredManifest
		}
		file, err := folder.Create(name)
		if err != nil {
			return err
		}
		if err = copyFile(i, file); err == nil {
			err = file.Sync()
		}
		if err = errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	if err := folder.SyncDir(); err != nil {
		return err
	}
	return folder.Rename(restoredManifest, manifestFile)
}

// restoreLeftovers returns the files of an unfinished restore, and fails if the folder has any others.
func restoreLeftovers(folder vfs.FS) ([]string, error) {
	names, err := folder.List()
	if err != nil {
		return nil, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" }) // a new disk has it
	ours := []string{manifestFile + ".tmp"}
	if slices.Contains(names, manifestFile) {
		text, err := vfs.ReadFile(folder, manifestFile)
		if err != nil {
			return nil, err
		}
		if list, ok := strings.CutPrefix(string(text), restoreNote); ok {
			ours = slices.Concat(ours, []string{restoredManifest}, strings.Split(list, "\n"))
		}
	}
	for _, name := range names {
		if !slices.Contains(ours, name) {
			return nil, fmt.Errorf("the folder is not empty (it has %q): restore into a new one", name)
		}
	}
	return names, nil
}

// undoRestore removes the note last, so that it guards whatever a crash leaves.
func undoRestore(folder vfs.FS) error {
	names, err := restoreLeftovers(folder)
	for _, name := range names {
		if name != manifestFile {
			err = errors.Join(err, folder.Remove(name))
		}
	}
	if err != nil || !slices.Contains(names, manifestFile) {
		return err
	}
	if err := folder.SyncDir(); err != nil {
		return err
	}
	return folder.Remove(manifestFile)
}
