package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

type file struct {
	name       string
	executable bool
	content    []byte
}

// trackedFiles asks Git, so that no secret or other ignored file is shipped.
func trackedFiles() (files []file, err error) {
	names, err := output(nil, "git", append([]string{"ls-files", "--"}, shipped...)...)
	if err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(names, "\n") {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		files = append(files, file{name, bytes.HasPrefix(content, []byte("#!")), content})
	}
	return files, nil
}

var licenseName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)([-_.].*)?$`)

// licenses gathers the terms of Go and of each library in the binary, most of which ask to be passed on with it.
func licenses(env []string) ([]byte, error) {
	const format = `{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{else}}Go {{.Root}}{{end}}`
	listed, err := output(env, "go", "list", "-deps", "-f", format, mainPackage)
	if err != nil {
		return nil, err
	}
	var text []byte
	for _, line := range slices.Compact(slices.Sorted(strings.SplitSeq(listed, "\n"))) {
		module, dir, _ := strings.Cut(line, " ")
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.IsDir() || !licenseName.MatchString(e.Name()) })
		if len(entries) == 0 {
			return nil, fmt.Errorf("%s has no licence in %s", module, dir)
		}
		for _, entry := range entries {
			terms, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "==== %s: %s\n\n%s\n", module, entry.Name(), terms)
		}
	}
	bundled, err := os.ReadFile("api/web/static/licenses.txt")
	return fmt.Appendf(text, "==== The libraries in the web page\n\n%s", bundled), err
}

// pack returns a .tar.gz that unpacks to one folder.
func pack(folder string, modified time.Time, files []file) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, f := range files {
		header := tar.Header{Name: path.Join(folder, f.name), Mode: 0o644, Size: int64(len(f.content)), ModTime: modified}
		if f.executable {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(f.content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressor.Close())
	return packed.Bytes(), err
}
