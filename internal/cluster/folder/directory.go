package folder

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/pause"
)

const (
	directoryKey = "directory"
	filesFolder  = "files/"

	directoryFormat = 1
	// A request to the bucket may take this long, and a second more for each slowestUpload bytes.
	bucketTimeout = 10 * time.Second
	slowestUpload = 1 << 20
)

// The directory says what the shard consists of, and whose it is.
type directory struct {
	Format int    `json:"format"`
	Epoch  uint64 `json:"epoch"`
	// Owner is random, and Serial counts its writes. So no two directories are alike, and an owner knows its own.
	Owner  string `json:"owner"`
	Serial uint64 `json:"serial"`
	// The logs are in Stream, from the message First on. It had come as far as Last.
	Stream string          `json:"stream"`
	First  uint64          `json:"first"`
	Last   uint64          `json:"last"`
	Files  map[string]file `json:"files"`
}

// A file is either its data, or an object.
type file struct {
	Data []byte `json:"data,omitempty"`
	Key  string `json:"key,omitempty"`
	Size int64  `json:"size,omitempty"`
}

func (a file) equal(b file) bool { return a.Key == b.Key && bytes.Equal(a.Data, b.Data) }

func (d directory) encode() []byte {
	text, err := json.Marshal(d)
	if err != nil {
		panic(err) // it has only strings and integers
	}
	return zstd.EncodeTo(nil, text)
}

func decodeDirectory(data []byte) (d directory, err error) {
	text, err := zstd.DecodeTo(nil, data)
	if err == nil {
		err = json.Unmarshal(text, &d)
	}
	if err != nil {
		return d, fmt.Errorf("it is damaged: %w", err)
	}
	if d.Format != directoryFormat {
		return d, fmt.Errorf("it has format %d, and this version of Rollcall reads format %d", d.Format, directoryFormat)
	}
	return d, nil
}

// request returns the context for moving so many bytes to or from the bucket.
func (f *Folder) request(size int64) (context.Context, context.CancelFunc) {
	return context.WithTimeout(f.ctx, bucketTimeout+time.Duration(size/slowestUpload)*time.Second)
}

func (f *Folder) readDirectory(ctx context.Context) (d directory, version string, err error) {
	key := f.opts.Prefix + directoryKey
	data, version, err := f.opts.Bucket.Get(ctx, key)
	if err != nil {
		return d, "", err
	}
	if d, err = decodeDirectory(data); err != nil {
		return d, "", fmt.Errorf("read %s: %w", key, err)
	}
	return d, version, nil
}

// describe returns the directory as it should be now.
func (f *Folder) describe() directory {
	f.mu.Lock()
	defer f.mu.Unlock()
	last := f.stream.last.Load()
	d := directory{Format: directoryFormat, Epoch: f.epoch, Owner: f.owner, Stream: f.opts.Stream, First: last, Last: last, Files: maps.Clone(f.files)}
	maps.DeleteFunc(d.Files, func(name string, _ file) bool { return isTemporary(name) })
	for _, l := range f.logs {
		if l.first > 0 {
			d.First = min(d.First, l.first)
		}
	}
	return d
}

// save brings the directory in the bucket up to date.
func (f *Folder) save() error {
	f.saveMu.Lock()
	defer f.saveMu.Unlock()
	next := f.describe()
	if !f.unsure && next.First == f.saved.First && maps.EqualFunc(next.Files, f.saved.Files, file.equal) {
		return f.Err()
	}
	f.serial++
	next.Serial, f.unsure = f.serial, true
	if err := f.explain(f.replace(next)); err != nil {
		f.saveErr.Store(&err)
		f.tidySoon()
		return err
	}
	f.saveErr.Store(nil)
	f.saved, f.unsure = next, false
	return nil
}

// explain returns the error for a request that failed, perhaps only because the folder broke.
func (f *Folder) explain(err error) error {
	if broken := f.Err(); broken != nil && err != nil {
		return broken
	}
	return unavailable(err)
}

// replace writes a directory over any earlier one of this owner's. It runs under saveMu.
func (f *Folder) replace(next directory) error {
	data := next.encode()
	ctx, cancel := f.request(int64(len(data)))
	defer cancel()
	for {
		version, err := f.opts.Bucket.PutIf(ctx, f.opts.Prefix+directoryKey, data, f.version)
		if err == nil {
			f.version = version
		}
		if !errors.Is(err, bucket.ErrChanged) {
			return err
		}
		found, version, err := f.readDirectory(ctx)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return f.fail(err)
		case err != nil:
			return err
		case found.Owner != f.owner:
			return f.fail(ErrFenced)
		case version == f.version:
			pause.For(ctx, retryPause) // another write is under way
		}
		if f.version = version; found.Serial == next.Serial {
			return nil
		}
	}
}
