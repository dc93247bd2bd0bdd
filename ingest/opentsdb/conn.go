package opentsdb

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/rollcall-tsdb/rollcall/internal/pause"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

const (
	// minBufferBytes is all that a slow sender's connection ever holds.
	minBufferBytes = 4 << 10
	// quietTime is the pause after which a sender is taken to have nothing on its way.
	quietTime = 200 * time.Millisecond
	// drainTime is how long a sender that never pauses is still read at shutdown.
	drainTime = 2 * time.Second
	// replyTimeout is lost at most once, to a sender that lets replies fill the socket.
	replyTimeout = time.Second

	minRetryDelay = 10 * time.Millisecond
	maxRetryDelay = time.Second
)

// lineConn serves one connection that sends lines.
type lineConn struct {
	server   *Server
	conn     net.Conn
	buffer   []byte // read, and not yet run
	skipping bool   // inside a line that was too long
	replies  []byte // not yet sent
	muted    bool
	drainEnd time.Time
}

// serve runs lines until the sender or the server is done.
func (c *lineConn) serve() {
	defer c.sendReplies()
	for c.runCompleteLines() {
		switch err := c.read(); {
		case errors.Is(err, io.EOF):
			// Only after an orderly close is a last line without its line feed taken as whole.
			c.run(c.buffer)
			return
		case errors.Is(err, os.ErrDeadlineExceeded) && c.drainEnd.IsZero():
			c.sendReplies()
		case err != nil:
			return
		}
	}
}

// read adds to the buffer. It gives up at a pause if replies wait or the server is stopping.
func (c *lineConn) read() error {
	var deadline time.Time
	if len(c.replies) > 0 {
		deadline = time.Now().Add(quietTime)
	}
	_ = c.conn.SetReadDeadline(deadline) // If it fails, so does the read.
	// Checked second, or the line above could undo the deadline by which Shutdown wakes us.
	if c.server.stopping.Err() != nil {
		now := time.Now()
		if c.drainEnd.IsZero() {
			c.drainEnd = now.Add(drainTime)
		} else if now.After(c.drainEnd) {
			return context.DeadlineExceeded
		}
		_ = c.conn.SetReadDeadline(now.Add(quietTime))
	}
	n, err := c.conn.Read(c.buffer[len(c.buffer):cap(c.buffer)])
	c.buffer = c.buffer[:len(c.buffer)+n]
	if n > 0 {
		return nil // An error comes again with the next read.
	}
	return err
}

// runCompleteLines leaves only an unfinished line in the buffer, with room
// after it. It reports whether the connection goes on.
func (c *lineConn) runCompleteLines() bool {
	data := c.buffer
	if c.skipping {
		var ended bool
		_, data, ended = bytes.Cut(data, []byte{'\n'})
		c.skipping = !ended
	}
	end := bytes.LastIndexByte(data, '\n') + 1
	if end == 0 && len(data) == maxLineBytes {
		end, c.skipping = len(data), true
	}
	if !c.run(data[:end]) {
		return false
	}
	if size := cap(c.buffer); len(c.buffer) == size && size < maxLineBytes {
		c.buffer = make([]byte, 0, min(4*size, maxLineBytes))
	}
	c.buffer = append(c.buffer[:0], data[end:]...)
	return true
}

// run stores lines, and reports whether the connection goes on. While storage
// is unavailable nothing is read, so TCP holds the sender back.
func (c *lineConn) run(lines []byte) bool {
	if len(lines) == 0 {
		return true
	}
	for delay := minRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		out, err := c.try(lines)
		if err == nil {
			if out.awaited {
				c.sendReplies()
			}
			return !out.hangUp
		}
		if !errors.Is(err, tsdb.ErrUnavailable) || !pause.For(c.server.aborted, delay) {
			c.server.logger.Error("Closing a connection whose put lines could not be stored", "remote", c.conn.RemoteAddr(), "err", err)
			return false
		}
	}
}

// try runs lines once, and moves their replies to the connection.
func (c *lineConn) try(lines []byte) (outcome, error) {
	it := c.server.interpreters.Get().(*interpreter)
	defer c.server.interpreters.Put(it)
	if err := it.run(lines); err != nil {
		return outcome{}, err
	}
	if !c.muted && (it.awaited || len(c.replies) < maxReplyBytes) {
		c.replies = append(c.replies, it.replies...)
	}
	return outcome{awaited: it.awaited, hangUp: it.hangUp}, nil
}

// sendReplies is called only when the sender has paused or asked something.
// Telegraf never reads, and closes straight after its last line; a reply before
// then would make its kernel reset the connection and drop the lines not yet sent.
func (c *lineConn) sendReplies() {
	if len(c.replies) == 0 {
		return
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(replyTimeout)) // If it fails, so does the write.
	_, err := c.conn.Write(c.replies)
	c.replies, c.muted = nil, err != nil
}
