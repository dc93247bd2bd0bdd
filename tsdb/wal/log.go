package wal

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// ErrClosed is returned by Append after Close.
var ErrClosed = errors.New("log is closed")

// A Log appends records to one file. It is safe for concurrent use.
type Log struct {
	file      vfs.File
	closeOnce sync.Once

	mu        sync.Mutex
	syncDone  sync.Cond
	frame     []byte // reused, so that header and record go out in one write
	size      int64  // bytes in whole frames
	durable   int64
	syncs     int
	unvouched bool // no frame says yet that the last record is durable
	syncing   bool
	closed    bool
	err       error // the first failure
	syncErr   error // why nothing more can become durable
}

// Create starts an empty log, replacing any file of that name. The file and its
// name are durable on return.
func Create(fs vfs.FS, name string) (*Log, error) {
	file, err := fs.Create(name)
	if err != nil {
		return nil, fmt.Errorf("create log: %w", err)
	}
	if err = file.Sync(); err == nil {
		err = fs.SyncDir()
	}
	if err != nil {
		return nil, fmt.Errorf("create log: %w", errors.Join(err, file.Close()))
	}
	l := &Log{file: file}
	l.syncDone.L = &l.mu
	return l, nil
}

// Append writes a record, which must not be empty and is not kept. It does not wait for a Sync
// that is under way.
func (l *Log) Append(record []byte) error {
	if len(record) > maxRecordSize {
		return fmt.Errorf("log record of %d bytes is over the limit of %d", len(record), maxRecordSize)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.write(record)
}

// Vouch follows the last record, once that is durable, with a frame that says so.
// Until some frame does, damage to a record looks like a write that a crash cut short.
func (l *Log) Vouch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unvouched && l.durable == l.size {
		_ = l.write(nil) // a failure is kept in err
	}
}

func (l *Log) write(record []byte) error {
	if l.err != nil {
		return l.err
	}
	if l.closed {
		return ErrClosed
	}
	l.frame = appendFrame(l.frame[:0], l.size, l.durable, record)
	if _, err := l.file.Write(l.frame); err != nil {
		l.err = fmt.Errorf("append to log: %w", err)
		return l.err
	}
	l.size, l.unvouched = l.size+int64(len(l.frame)), len(record) > 0
	return nil
}

// Sync returns nil once every record appended before the call is durable. The
// records that came before a failed write can still be synced.
func (l *Log) Sync() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed && l.syncErr != nil {
		return l.syncErr
	}
	for target := l.size; l.durable < target; {
		switch {
		case l.syncErr != nil:
			return l.syncErr
		case l.syncing:
			l.syncDone.Wait()
		default:
			l.syncForAll()
		}
	}
	return nil
}

// syncForAll runs one fsync. It is called with mu held, and lets go of it
// meanwhile so that the next group can gather.
func (l *Log) syncForAll() {
	size := l.size
	l.syncing = true
	l.mu.Unlock()
	err := l.file.Sync()
	l.mu.Lock()
	l.syncing = false
	if err != nil {
		l.failSync(fmt.Errorf("sync log: %w", err))
	} else {
		l.durable, l.syncs = size, l.syncs+1
	}
	l.syncDone.Broadcast()
}

func (l *Log) failSync(err error) {
	l.syncErr = cmp.Or(l.syncErr, err)
	l.err = cmp.Or(l.err, err)
}

// Size returns the bytes appended so far, framing included.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size
}

// Syncs returns how often the file has been synced for the sake of its frames.
func (l *Log) Syncs() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.syncs
}

// Err returns the first failure of the file. After one, Append fails for good.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Close syncs the log and closes its file. A later Sync or Close returns the
// same outcome.
func (l *Log) Close() error {
	l.closeOnce.Do(func() {
		l.mu.Lock()
		l.closed = true
		l.mu.Unlock()
		// With appends stopped, no fsync can be running or start after this one.
		_ = l.Sync() // a failure is kept in syncErr

		l.mu.Lock()
		defer l.mu.Unlock()
		l.frame = nil
		if err := l.file.Close(); err != nil {
			l.failSync(fmt.Errorf("close log: %w", err))
		}
	})
	return l.Sync()
}
