package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/rollcall-tsdb/rollcall/internal/dial"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

const standardInput = "-"

func displayName(path string) string {
	if path == standardInput {
		return "standard input"
	}
	return path
}

// sendFiles makes one import of all the files.
func (im *importer) sendFiles(ctx context.Context) error {
	total, err := totalSize(im.Args)
	if err != nil {
		return err
	}
	name := strings.ToValidUTF8(filepath.Base(displayName(im.Args[0])), "?")
	if len(im.Args) > 1 {
		name += " and " + count(len(im.Args)-1, "other file")
	}
	var sent int64
	response, err := im.upload(ctx, im.options(name), func(u upload) error {
		for _, path := range im.Args {
			err := im.sendFile(u, path, func(n int) {
				sent += int64(n)
				im.bar.Show(sent, total, fmt.Sprintf("%.1f MB  %s", float64(sent)/1e6, safetext.Lines(displayName(path))))
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return dial.Explain(err)
	}
	for _, f := range response.Files {
		im.reportFile(f)
	}
	im.reportReplaced(response.Receipt)
	return nil
}

// totalSize finds a missing file before any is sent. It returns 0 if the size of one is unknown.
func totalSize(paths []string) (total int64, err error) {
	known := true
	for _, path := range paths {
		if path == standardInput {
			known = false
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			return 0, err
		}
		if info.IsDir() {
			return 0, fmt.Errorf("%s is a folder; name the files in it", path)
		}
		total, known = total+info.Size(), known && info.Mode().IsRegular()
	}
	if !known {
		return 0, nil
	}
	return total, nil
}

func (im *importer) sendFile(u upload, path string, onSent func(bytes int)) error {
	src := im.streams.Stdin
	if path != standardInput {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		src = file
	}
	if err := u.beginFile(displayName(path)); err != nil {
		return err
	}
	for chunk := make([]byte, chunkBytes); ; {
		n, readErr := src.Read(chunk)
		if _, err := u.Write(chunk[:n]); err != nil || errors.Is(readErr, io.EOF) {
			return err
		}
		if readErr != nil {
			return readErr
		}
		onSent(n)
	}
}
