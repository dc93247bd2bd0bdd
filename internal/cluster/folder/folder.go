package folder

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

var (
	// ErrFenced marks a folder that someone else has taken.
	ErrFenced = errors.New("another node has taken the shard")
	// ErrLost marks a shard that cannot be taken because its stream or its directory has lost data.
	ErrLost = errors.New("acknowledged writes are missing")

	errClosed = errors.New("the shard's folder is closed")
)

// unavailable keeps only the text of a cause that is not this package's, since the store
// would take a missing file for damage, and a query the end of a request for its own.
func unavailable(cause error) error {
	if cause == nil || errors.Is(cause, tsdb.ErrUnavailable) {
		return cause
	}
	if !errors.Is(cause, ErrFenced) && !errors.Is(cause, ErrLost) {
		cause = errors.New(cause.Error())
	}
	return fmt.Errorf("%w: %w", tsdb.ErrUnavailable, cause)
}

// A place is where a file lies.
type place int

const (
	inDirectory place = iota
	inStream
	inObject
	nowhere
)

const temporarySuffix = ".tmp"

func isTemporary(name string) bool { return strings.HasSuffix(name, temporarySuffix) }

func isBlock(name string) bool { return path.Ext(name) == ".raw" || path.Ext(name) == ".roll" }

func isLedger(name string) bool { return path.Ext(name) == ".ledger" }

func placeOf(name string) place {
	name = strings.TrimSuffix(name, temporarySuffix)
	switch ext := path.Ext(name); {
	case ext == ".log":
		return inStream
	case isBlock(name) || isLedger(name):
		return inObject
	case name == "reserve" || ext == ".copy":
		return nowhere
	}
	return inDirectory
}

// A Folder is the files of a shard, for one tsdb.Open.
type Folder struct {
	opts  Options
	owner string
	epoch uint64
	// ctx ends when the folder breaks or is closed, and with it every request.
	ctx        context.Context
	cancel     context.CancelCauseFunc
	stream     *stream
	wakeTidier chan struct{}
	tidier     sync.WaitGroup

	saveMu  sync.Mutex // taken before mu
	saved   directory
	version string
	serial  uint64
	unsure  bool // the bucket may have, or may yet get, a later directory than saved
	// saveErr is why the last save failed, which is then being tried again in the background.
	saveErr atomic.Pointer[error]

	mu    sync.Mutex
	files map[string]file
	logs  map[string]*log
	// holders counts the writers and mappings of each object that may be in the bucket, by key.
	holders map[string]int
	created int
	locked  bool
}

// Broken is closed once the folder is of no more use, which Close also brings about.
func (f *Folder) Broken() <-chan struct{} { return f.ctx.Done() }

// Err tells why the folder is broken, or is nil. It wraps tsdb.ErrUnavailable.
func (f *Folder) Err() error { return unavailable(context.Cause(f.ctx)) }

// fail breaks the folder, and returns the first cause of that.
func (f *Folder) fail(cause error) error {
	f.cancel(cause)
	return f.Err()
}

// Close fails the calls that are waiting, and all later ones. Mappings are valid until they are closed.
func (f *Folder) Close() error {
	f.cancel(errClosed)
	f.tidier.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	var err error
	for _, l := range f.logs {
		err = errors.Join(err, l.dropReplayed())
	}
	return err
}

func missing(name string) error { return &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist} }

// Create implements vfs.FS. But for a log, the file appears when it is synced.
func (f *Folder) Create(name string) (vfs.File, error) {
	if err := f.Err(); err != nil {
		return nil, err
	}
	switch placeOf(name) {
	case inStream:
		return f.createLog(name)
	case inObject:
		return f.createObject(name), nil
	default:
		return &smallWriter{folder: f, name: name}, nil
	}
}

// Map implements vfs.FS. A block's file is a vfs.Remote. Of the logs, only those that Take found can be read.
func (f *Folder) Map(name string) (vfs.Mapping, error) {
	if err := f.Err(); err != nil {
		return nil, err
	}
	if placeOf(name) == inStream {
		return f.mapLog(name)
	}
	f.mu.Lock()
	found, ok := f.files[name]
	if found.Key != "" {
		f.holders[found.Key]++
	}
	f.mu.Unlock()
	switch {
	case !ok:
		return nil, missing(name)
	case found.Key == "":
		return inMemory(found.Data), nil
	}
	o := &object{folder: f, file: found}
	if isBlock(name) {
		return o, nil
	}
	data := make([]byte, found.Size)
	_, err := o.ReadAt(data, 0)
	return inMemory(data), errors.Join(err, o.Close())
}

// List implements vfs.FS.
func (f *Folder) List() ([]string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	names := slices.AppendSeq(slices.Collect(maps.Keys(f.files)), maps.Keys(f.logs))
	slices.Sort(names)
	return names, f.Err()
}

// Rename implements vfs.FS, for names of one place other than the stream.
func (f *Folder) Rename(from, to string) error {
	where := placeOf(from)
	if where != placeOf(to) || where == inStream {
		return fmt.Errorf("rename %s to %s: %w", from, to, errors.ErrUnsupported)
	}
	if err := f.Err(); err != nil || where == nowhere {
		return err
	}
	f.mu.Lock()
	moved, ok := f.files[from]
	if ok {
		delete(f.files, from)
		f.put(to, moved)
	}
	f.mu.Unlock()
	if !ok {
		return missing(from)
	}
	return f.saveIfSmall(to)
}

// put runs under mu.
func (f *Folder) put(name string, content file) {
	if f.files[name].Key != "" {
		f.tidySoon()
	}
	f.files[name] = content
}

func (f *Folder) saveIfSmall(name string) error {
	if placeOf(name) != inDirectory || isTemporary(name) {
		return nil
	}
	// A store stops all writers to save its metadata. They should not wait for a bucket that is known to be down.
	if err := f.saveErr.Load(); err != nil && name != "manifest" {
		return *err
	}
	return f.save()
}

// Remove implements vfs.FS. Space is given back in the background.
func (f *Folder) Remove(name string) error {
	if err := f.Err(); err != nil {
		return err
	}
	if placeOf(name) == inStream {
		return f.removeLog(name)
	}
	f.mu.Lock()
	_, ok := f.files[name]
	delete(f.files, name)
	f.mu.Unlock()
	if !ok {
		return missing(name)
	}
	f.tidySoon()
	return f.saveIfSmall(name)
}

// SyncDir implements vfs.FS. The package's comment tells why it has nothing to do.
func (f *Folder) SyncDir() error { return f.Err() }

// Lock implements vfs.FS. It succeeds once, since a second store would not find the first one's logs.
func (f *Folder) Lock() (io.Closer, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.locked {
		return nil, fmt.Errorf("take the shard again to open it again: %w", vfs.ErrLocked)
	}
	f.locked = true
	return io.NopCloser(nil), f.Err()
}

// A smallWriter writes a file that lies in the directory, or nowhere.
type smallWriter struct {
	folder *Folder
	name   string
	data   bytes.Buffer
}

func (w *smallWriter) Write(p []byte) (int, error) { return w.data.Write(p) }

func (w *smallWriter) Sync() error {
	f := w.folder
	if err := f.Err(); err != nil || placeOf(w.name) == nowhere {
		return err
	}
	f.mu.Lock()
	f.put(w.name, file{Data: bytes.Clone(w.data.Bytes())})
	f.mu.Unlock()
	return f.saveIfSmall(w.name)
}

func (w *smallWriter) Close() error { return nil }

type inMemory []byte

func (m inMemory) Bytes() []byte { return m }
func (inMemory) Evict()          {}
func (inMemory) Close() error    { return nil }
