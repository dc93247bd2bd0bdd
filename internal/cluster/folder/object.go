package folder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

const (
	// One read fetches so many chunks at once.
	parallelFetches = 8
	// A part that is kept is in memory up to this size, and else on the disk.
	maxKeptInMemory = 64 << 10
)

// epochOf returns that of an object's key.
func epochOf(key string) (epoch uint64, ok bool) {
	number, _, _ := strings.Cut(key, "-")
	epoch, err := strconv.ParseUint(number, 10, 64)
	return epoch, err == nil
}

func (f *Folder) pathOf(key string) string { return f.opts.Prefix + filesFolder + key }

// release undoes a count in holders.
func (f *Folder) release(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holders[key]--
	for _, named := range f.files {
		if named.Key == key {
			return
		}
	}
	f.tidySoon()
}

// An object is a file in the bucket, which is not deleted while it is open.
type object struct {
	folder *Folder
	file

	mu     sync.Mutex
	kept   []vfs.Mapping
	spools []*spool
	closed bool
}

var _ vfs.Remote = (*object)(nil)

func (o *object) Bytes() []byte { return nil }

func (o *object) Len() int64 { return o.Size }

func (o *object) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset+int64(len(p)) > o.Size {
		return 0, fmt.Errorf("read %s at offset %d: %w", o.Key, offset, io.ErrUnexpectedEOF)
	}
	chunkSize := o.folder.opts.Cache.chunkSize
	if offset%chunkSize+int64(len(p)) <= chunkSize {
		if err := o.readInChunk(p, offset); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	reads, failed := errgroup.WithContext(context.Background())
	reads.SetLimit(parallelFetches)
	for rest, at := p, offset; len(rest) > 0 && failed.Err() == nil; {
		part, from := rest[:min(int64(len(rest)), chunkSize-at%chunkSize)], at
		rest, at = rest[len(part):], at+int64(len(part))
		reads.Go(func() error { return o.readInChunk(part, from) })
	}
	if err := reads.Wait(); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (o *object) readInChunk(p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	f, cache := o.folder, o.folder.opts.Cache
	id := chunkID{o.Key, offset - offset%cache.chunkSize}
	return f.explain(cache.read(id, p, offset-id.offset, func() ([]byte, error) {
		data := make([]byte, min(cache.chunkSize, o.Size-id.offset))
		ctx, cancel := f.request(0)
		defer cancel()
		content, err := f.opts.Bucket.Read(ctx, f.pathOf(o.Key), id.offset, int64(len(data)))
		if err != nil {
			return nil, err
		}
		defer content.Close()
		if _, err := io.ReadFull(content, data); err != nil {
			return nil, fmt.Errorf("read %s at offset %d: %w", f.pathOf(o.Key), id.offset, err)
		}
		return data, nil
	}))
}

func (o *object) Keep(offset, size int64) ([]byte, error) {
	if size <= maxKeptInMemory {
		data := make([]byte, size)
		_, err := o.ReadAt(data, offset)
		return data, err
	}
	cache := o.folder.opts.Cache
	s, err := cache.newSpool()
	if err != nil {
		return nil, unavailable(err)
	}
	var mapping vfs.Mapping
	if _, err = io.CopyBuffer(s, io.NewSectionReader(o, offset, size), make([]byte, min(size, parallelFetches*cache.chunkSize))); err == nil {
		mapping, err = s.mapped()
	}
	if err != nil {
		return nil, unavailable(errors.Join(err, s.remove()))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.kept, o.spools = append(o.kept, mapping), append(o.spools, s)
	return mapping.Bytes(), nil
}

func (o *object) Evict() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, mapping := range o.kept {
		mapping.Evict()
	}
}

func (o *object) Close() (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return nil
	}
	for i, mapping := range o.kept {
		err = errors.Join(err, mapping.Close(), o.spools[i].remove())
	}
	o.kept, o.spools, o.closed = nil, nil, true
	o.folder.release(o.Key)
	return err
}

// An objectWriter writes to the cache, which holds the chunks fast until they are uploaded.
type objectWriter struct {
	object
	name     string
	pending  []byte
	uploaded bool
	// err is set by a failure, and by Sync, after which nothing can be added.
	err error
}

func (f *Folder) createObject(name string) *objectWriter {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.created++
	key := fmt.Sprintf("%d-%s-%d-%s", f.epoch, f.owner, f.created, strings.TrimSuffix(name, temporarySuffix))
	f.holders[key] = 1
	return &objectWriter{object: object{folder: f, file: file{Key: key}}, name: name}
}

func (w *objectWriter) Write(p []byte) (int, error) {
	chunkSize := int(w.folder.opts.Cache.chunkSize)
	for rest := p; len(rest) > 0 && w.err == nil; {
		n := min(len(rest), chunkSize-len(w.pending))
		if w.pending, rest = append(w.pending, rest[:n]...), rest[n:]; len(w.pending) == chunkSize {
			w.flush()
		}
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

func (w *objectWriter) flush() {
	if w.err == nil {
		w.err = w.folder.Err()
	}
	if w.err == nil && len(w.pending) > 0 {
		w.err = unavailable(w.folder.opts.Cache.add(chunkID{w.Key, w.Size}, w.pending, true))
		w.Size, w.pending = w.Size+int64(len(w.pending)), w.pending[:0]
	}
}

func (w *objectWriter) Sync() error {
	f := w.folder
	if w.uploaded {
		return f.Err()
	}
	if w.flush(); w.err != nil {
		return w.err
	}
	ctx, cancel := f.request(w.Size)
	defer cancel()
	if w.err = f.explain(f.opts.Bucket.Put(ctx, f.pathOf(w.Key), io.NewSectionReader(w, 0, w.Size), w.Size)); w.err != nil {
		return w.err
	}
	w.uploaded, w.err = true, fmt.Errorf("write to %s after its upload: %w", w.name, fs.ErrClosed)
	f.opts.Cache.letGo(w.Key)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.put(w.name, w.file)
	return nil
}

func (w *objectWriter) Close() error {
	if !w.uploaded {
		w.folder.opts.Cache.forget(w.Key)
	}
	return w.object.Close()
}
