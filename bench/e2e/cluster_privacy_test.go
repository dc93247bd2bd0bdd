package e2e

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// Label values end in these, since an index may share their beginnings. The
// kept ones show that the search would find the folded ones if they were stored.
const (
	foldedMark = "-q7Zx2folded9Kw"
	keptMark   = "-j4Vy8kept3Rm"
)

// requireFoldedValuesNowhere searches the data and the log of every process. It
// must find kept values in the data of those that are named.
func requireFoldedValuesNowhere(t *testing.T, c *server.Cluster, withKept ...*server.Process) {
	t.Helper()
	for _, p := range c.Processes() {
		if files := filesWith(t, p.Dir, foldedMark); len(files) > 0 {
			t.Errorf("folded values are in %q", files)
		}
		if slices.Contains(withKept, p) && len(filesWith(t, filepath.Join(p.Dir, "data"), keptMark)) == 0 {
			t.Errorf("the search finds no kept value in %s, so it proves nothing", p.Dir)
		}
	}
}

func filesWith(t *testing.T, dir, mark string) (paths []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var content []byte
		if err == nil && entry.Type().IsRegular() {
			content, err = os.ReadFile(path)
		}
		if holds(content, []byte(mark)) {
			paths = append(paths, path)
		}
		if errors.Is(err, fs.ErrNotExist) { // The servers are running.
			return nil
		}
		return err
	}))
	return paths
}

// unpackers are by the bytes that begin a frame. Blocks use zstd, and SeaweedFS may gzip them.
var unpackers = map[string]func(io.Reader) []byte{
	"\x28\xb5\x2f\xfd": func(packed io.Reader) []byte {
		r, _ := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(64<<20)) // The options are valid.
		defer r.Close()
		plain, _ := io.ReadAll(r) // It fails on what follows the frame.
		return plain
	},
	"\x1f\x8b\x08": func(packed io.Reader) (plain []byte) {
		if r, err := gzip.NewReader(packed); err == nil {
			plain, _ = io.ReadAll(r) // It fails on what follows the frame.
		}
		return plain
	},
}

// holds also looks inside whatever is compressed, at any offset and depth.
func holds(content, mark []byte) bool {
	for magic, unpack := range unpackers {
		for rest := content; len(rest) > 0; rest = rest[1:] {
			i := bytes.Index(rest, []byte(magic))
			if i < 0 {
				break
			}
			if rest = rest[i:]; holds(unpack(bytes.NewReader(rest)), mark) {
				return true
			}
		}
	}
	return bytes.Contains(content, mark)
}

func TestTheSearchForFoldedValuesSeesThroughCompression(t *testing.T) {
	packer, err := zstd.NewWriter(nil, zstd.WithAllLitEntropyCompression(true))
	must(t, err)
	filler := bytes.Repeat([]byte("a quick test of an index"), 40)
	for i := range filler {
		filler[i] += byte(i * i % 251 % 7)
	}
	block := append(packer.EncodeAll(slices.Concat(filler, []byte(foldedMark)), filler), filler...)
	volume := bytes.NewBufferString("header")
	w := gzip.NewWriter(volume)
	_, err = w.Write(block)
	must(t, errors.Join(err, w.Close()))
	volume.WriteString("trailer")
	if bytes.Contains(block, []byte(foldedMark)) || !holds(volume.Bytes(), []byte(foldedMark)) || holds(volume.Bytes(), []byte(keptMark)) {
		t.Error("it does not")
	}
}
