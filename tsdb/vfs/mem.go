package vfs

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
)

// Mem is an [FS] in memory that knows what has been synced, so that a test can
// ask what a power loss would leave.
type Mem struct {
	mu      sync.Mutex
	files   folder   // as a running program sees it
	durable folder   // as of the last SyncDir
	pending []change // what leads from durable to files
	locked  bool
	fault   func(op, name string) error
}

type folder map[string]*inode

// A change gives a file a name, takes one away, or both at once.
type change struct {
	file     *inode
	from, to string
}

func (c change) applyTo(f folder) {
	if f[c.from] == c.file {
		delete(f, c.from)
	}
	if c.to != "" {
		f[c.to] = c.file
	}
}

type inode struct {
	data    []byte
	flushed int    // the bytes that some Sync has tried to write
	synced  int    // the length at the last Sync that succeeded
	lost    []span // flushed by a Sync that failed
}

type span struct{ start, end int }

// afterCrash keeps none, all or a prefix of the unsynced bytes. The length may
// have reached the disk before the bytes did, which leaves zeros.
func (n *inode) afterCrash(random *rand.Rand) *inode {
	cutFrom := func(least int) int {
		return []int{least, len(n.data), least + random.IntN(len(n.data)-least+1)}[random.IntN(3)]
	}
	written := cutFrom(n.synced)
	size := cutFrom(written)
	data := bytes.Clone(n.data)
	clear(data[written:])
	for _, s := range n.lost {
		clear(data[s.start:s.end])
	}
	return &inode{data: data[:size], flushed: size, synced: size}
}

// NewMem returns an empty folder.
func NewMem() *Mem { return &Mem{files: folder{}, durable: folder{}} }

// Crash returns what a power loss could leave at this moment: each unsynced
// change to the folder is kept or dropped, and each file's unsynced bytes are
// kept, dropped or torn. The result is unlocked and has no fault; m is untouched.
func (m *Mem) Crash(seed uint64) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	random := rand.New(rand.NewPCG(seed, 0))
	files := maps.Clone(m.durable)
	for _, c := range m.pending {
		if random.IntN(2) == 0 {
			c.applyTo(files)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		files[name] = files[name].afterCrash(random)
	}
	return &Mem{files: files, durable: maps.Clone(files)}
}

// SetFault has fault asked before each call, which fails with the error that it
// returns; nil clears it. The op is "create", "map", "list", "rename", "remove",
// "syncdir", "lock", "write", "sync" or "close". The name is the old one for a
// rename, and empty for a call on the whole folder.
//
// A failed write stores the first half of its bytes. A failed sync loses the
// unsynced bytes at a later Crash even if another sync succeeds, as Linux does.
// No lock is held while fault runs, so it may block or call Crash, and it must
// be safe for concurrent use.
func (m *Mem) SetFault(fault func(op, name string) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fault = fault
}

// attempt asks the fault, then runs call under the lock with its answer.
func (m *Mem) attempt(op, name string, call func(fault error) error) error {
	m.mu.Lock()
	fault := m.fault
	m.mu.Unlock()
	var err error
	if fault != nil {
		err = fault(op, name)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err = call(err); err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

// do is attempt for a call that has no effect when it fails.
func (m *Mem) do(op, name string, call func() error) error {
	return m.attempt(op, name, func(fault error) error {
		if fault != nil {
			return fault
		}
		return call()
	})
}

func (m *Mem) apply(c change) error {
	if c.file == nil {
		return fs.ErrNotExist
	}
	c.applyTo(m.files)
	m.pending = append(m.pending, c)
	return nil
}

// Create implements [FS].
func (m *Mem) Create(name string) (File, error) {
	f := &memFile{mem: m, name: name}
	if err := m.do("create", name, func() error { return m.apply(change{file: &f.inode, to: name}) }); err != nil {
		return nil, err
	}
	return f, nil
}

// Map implements [FS].
func (m *Mem) Map(name string) (Mapping, error) {
	var mapping Mapping
	err := m.do("map", name, func() error {
		file := m.files[name]
		if file == nil {
			return fs.ErrNotExist
		}
		mapping = &memMapping{slices.Clip(bytes.Clone(file.data))}
		return nil
	})
	return mapping, err
}

// List implements [FS].
func (m *Mem) List() ([]string, error) {
	var names []string
	err := m.do("list", "", func() error {
		names = slices.Sorted(maps.Keys(m.files))
		return nil
	})
	return names, err
}

// Rename implements [FS].
func (m *Mem) Rename(from, to string) error {
	return m.do("rename", from, func() error { return m.apply(change{file: m.files[from], from: from, to: to}) })
}

// Remove implements [FS].
func (m *Mem) Remove(name string) error {
	return m.do("remove", name, func() error { return m.apply(change{file: m.files[name], from: name}) })
}

// SyncDir implements [FS].
func (m *Mem) SyncDir() error {
	return m.do("syncdir", "", func() error {
		m.durable, m.pending = maps.Clone(m.files), nil
		return nil
	})
}

// Lock implements [FS].
func (m *Mem) Lock() (io.Closer, error) {
	var lock io.Closer
	err := m.do("lock", "", func() error {
		if m.locked {
			return ErrLocked
		}
		m.locked, lock = true, &memLock{mem: m}
		return nil
	})
	return lock, err
}

type memLock struct {
	mem      *Mem
	released bool
}

func (l *memLock) Close() error {
	l.mem.mu.Lock()
	defer l.mem.mu.Unlock()
	if !l.released {
		l.released, l.mem.locked = true, false
	}
	return nil
}

type memFile struct {
	inode
	mem    *Mem
	name   string
	closed bool
}

func (f *memFile) whileOpen(op string, effect func(failed bool)) error {
	return f.mem.attempt(op, f.name, func(fault error) error {
		if f.closed {
			return fs.ErrClosed
		}
		effect(fault != nil)
		return fault
	})
}

func (f *memFile) Write(p []byte) (int, error) {
	var written int
	err := f.whileOpen("write", func(failed bool) {
		if written = len(p); failed {
			written /= 2
		}
		f.data = append(f.data, p[:written]...)
	})
	return written, err
}

func (f *memFile) Sync() error {
	f.mem.mu.Lock()
	end := len(f.data) // a write that overtakes a slow sync is not covered by it
	f.mem.mu.Unlock()
	return f.whileOpen("sync", func(failed bool) {
		if !failed {
			f.synced = max(f.synced, end)
		} else if end > f.flushed {
			f.lost = append(f.lost, span{f.flushed, end})
		}
		f.flushed = max(f.flushed, end)
	})
}

func (f *memFile) Close() error {
	return f.whileOpen("close", func(bool) { f.closed = true })
}

type memMapping struct{ data []byte }

func (m *memMapping) Bytes() []byte { return m.data }

func (*memMapping) Evict() {}

// Close spoils the bytes, so that a test notices a use that would crash with a
// real mapping.
func (m *memMapping) Close() error {
	for i := range m.data {
		m.data[i] = 0xdb
	}
	m.data = nil
	return nil
}
