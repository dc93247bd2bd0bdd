package backup

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/zeebo/xxh3"
)

// A File is one file of a data folder.
type File struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	// Digest is as tsdb.Digest gives it.
	Digest string `json:"xxh3"`
}

// Files are some of a backup's files.
type Files []File

// Size returns their bytes.
func (files Files) Size() (size int64) {
	for _, f := range files {
		size += f.Size
	}
	return size
}

var (
	errDamaged = errors.New("its bytes do not match its digest")
	isDigest   = regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString
)

// A checkedReader reads a file's bytes, and withholds the last of them unless all are right.
// So even a reader that stops at the size, and never sees the end, cannot take damage for a whole file.
type checkedReader struct {
	from   io.Reader
	digest string
	left   int64
	hash   *xxh3.Hasher
	// onRead is told the number of bytes that pass.
	onRead func(int)
}

func (f File) check(from io.Reader, onRead func(int)) *checkedReader {
	return &checkedReader{from, f.Digest, f.Size, xxh3.New(), onRead}
}

func (r *checkedReader) Read(p []byte) (n int, err error) {
	if r.left > 0 {
		n, err = r.from.Read(p[:min(int64(len(p)), r.left)])
		_, _ = r.hash.Write(p[:n]) // it cannot fail
		r.onRead(n)
		r.left -= int64(n)
	}
	switch {
	case r.left > 0 && errors.Is(err, io.EOF):
		return n, fmt.Errorf("%w: %d are missing", errDamaged, r.left)
	case r.left > 0:
		return n, err
	}
	if sum := r.hash.Sum128().Bytes(); hex.EncodeToString(sum[:]) != r.digest {
		return 0, errDamaged
	}
	return n, io.EOF
}
