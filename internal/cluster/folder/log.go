package folder

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// A log is one that has not been removed. Its fields are under the folder's mu.
type log struct {
	// first is the sequence of its first message, or 0.
	first uint64
	// replayed has the bytes of a log that Take found.
	replayed *spool
}

func (l *log) dropReplayed() error {
	if l == nil || l.replayed == nil {
		return nil
	}
	err := l.replayed.remove()
	l.replayed = nil
	return err
}

// replay copies the logs that begin in the stream, from a message on, to the disk.
func (f *Folder) replay(first uint64) error {
	type copying struct {
		*bufio.Writer
		size uint64
	}
	copies := map[string]*copying{}
	err := f.stream.read(f.ctx, first, func(sequence uint64, m message) error {
		if m.name != "" && m.offset == 0 {
			s, err := f.opts.Cache.newSpool()
			if err != nil {
				return err
			}
			_ = f.logs[m.name].dropReplayed() // at worst it takes space until the next start
			f.logs[m.name], copies[m.name] = &log{sequence, s}, &copying{Writer: bufio.NewWriterSize(s, 64<<10)}
		}
		c := copies[m.name]
		if c == nil {
			return nil // a marker, or the end of a log that has been removed
		}
		if m.offset != c.size {
			return fmt.Errorf("%w: message %d continues %s at offset %d, not %d", ErrLost, sequence, m.name, m.offset, c.size)
		}
		c.size += uint64(len(m.data))
		_, err := c.Write(m.data)
		return err
	})
	for _, c := range copies {
		if err == nil {
			err = c.Flush()
		}
	}
	return err
}

func (f *Folder) mapLog(name string) (vfs.Mapping, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch l := f.logs[name]; {
	case l == nil:
		return nil, missing(name)
	case l.replayed == nil:
		return nil, fmt.Errorf("read %s, which is being written: %w", name, errors.ErrUnsupported)
	default:
		mapping, err := l.replayed.mapped()
		return mapping, unavailable(err)
	}
}

func (f *Folder) removeLog(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.logs[name]
	if l == nil {
		return missing(name)
	}
	if delete(f.logs, name); l.first > 0 {
		f.tidySoon()
	}
	return l.dropReplayed()
}

// createLog needs no request: a log that never gets a byte is not worth finding.
func (f *Folder) createLog(name string) (vfs.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.logs[name].dropReplayed(); err != nil {
		return nil, err
	}
	f.logs[name] = new(log)
	return &logWriter{folder: f, name: name, log: f.logs[name]}, nil
}

// A logWriter gathers what is written until it is synced.
type logWriter struct {
	folder *Folder
	name   string
	log    *log

	// These are under the stream's appendMu.
	offset  uint64
	sending []byte

	mu      sync.Mutex
	pending []byte
}

func (w *logWriter) Write(p []byte) (int, error) {
	if err := w.folder.Err(); err != nil {
		return 0, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pending = append(w.pending, p...)
	return len(p), nil
}

func (w *logWriter) Sync() error {
	f, s := w.folder, w.folder.stream
	s.appendMu.Lock()
	defer s.appendMu.Unlock()
	if err := f.Err(); err != nil {
		return err
	}
	w.mu.Lock()
	w.sending, w.pending = w.pending, w.sending[:0]
	w.mu.Unlock()
	for data := range slices.Chunk(w.sending, s.maxData) {
		if err := s.append(f.ctx, message{f.epoch, w.name, w.offset, data}); err != nil {
			return f.fail(fmt.Errorf("append to %s: %w", f.opts.Stream, err))
		}
		// In one step, or a directory could give up the log's first message.
		f.mu.Lock()
		if sequence := s.last.Add(1); w.offset == 0 {
			w.log.first = sequence
		}
		f.mu.Unlock()
		w.offset += uint64(len(data))
	}
	return nil
}

func (w *logWriter) Close() error { return nil }
