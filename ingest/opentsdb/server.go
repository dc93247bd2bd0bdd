// Package opentsdb receives OpenTSDB's put lines and its /api/put.
//
// As in OpenTSDB, one port speaks both, and a connection's first byte tells
// which. Lines are handled a read at a time: all that are complete are run,
// committed without waiting for the disk, and only then dropped from the
// buffer, so a commit that fails can be tried again. A series' spelling is the
// text of its metric and tags, which is parsed only when its hash is unknown.
package opentsdb

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/internal/pause"
)

const (
	// backlogTime lets Shutdown accept the connections that the kernel already has.
	backlogTime = 50 * time.Millisecond
	// tlsHandshake is the first byte that a TLS client sends.
	tlsHandshake = 0x16
)

// Server serves the OpenTSDB port.
type Server struct {
	// TLS, if it is set before Serve, lets senders use TLS beside plain text.
	TLS *tls.Config

	in           *ingest.Ingester
	version      string
	logger       *slog.Logger
	interpreters sync.Pool

	stopping, aborted context.Context // Shutdown has begun; it has run out of time
	stop, abort       context.CancelFunc
	mu                sync.Mutex // orders the start of Serve and of Shutdown
	running           sync.WaitGroup

	open, stored, refused atomic.Int64 // for the stats command
}

// NewServer returns a Server that gives version in reply to that command.
func NewServer(in *ingest.Ingester, version string, logger *slog.Logger) *Server {
	s := &Server{in: in, version: version, logger: cmp.Or(logger, slog.New(slog.DiscardHandler))}
	s.interpreters.New = func() any { return newInterpreter(s) }
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.aborted, s.abort = context.WithCancel(context.Background())
	return s
}

// Serve takes put lines from l, and gives connections that speak HTTP to web.
// It closes l, and returns nil if Shutdown was the reason.
func (s *Server) Serve(l net.Listener, web *http.Server) error {
	defer l.Close()
	s.mu.Lock()
	if s.stopping.Err() != nil {
		s.mu.Unlock()
		return nil
	}
	s.running.Add(1)
	s.mu.Unlock()
	defer s.running.Done()

	toWeb := newHandoff(l.Addr())
	defer s.serveHTTP(toWeb, web)()
	defer context.AfterFunc(s.stopping, func() {
		pause.For(s.aborted, backlogTime)
		_ = l.Close()
	})()
	for {
		conn, err := l.Accept()
		switch {
		case err == nil:
			s.running.Go(func() { s.serveConn(conn, toWeb) })
		case s.stopping.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // Such as running out of file descriptors, which passes.
			s.logger.Warn("Could not accept a connection on the OpenTSDB port", "err", err)
			pause.For(s.stopping, maxRetryDelay)
		}
	}
}

// serveHTTP serves l in the background. The function it returns lets the
// requests in progress finish.
func (s *Server) serveHTTP(l net.Listener, server *http.Server) (finish func()) {
	s.running.Go(func() { _ = server.Serve(l) }) // A handoff fails only by being closed.
	return func() {
		if server.Shutdown(s.aborted) != nil {
			_ = server.Close()
		}
	}
}

func (s *Server) serveConn(conn net.Conn, web *handoff) {
	c := &lineConn{server: s, conn: conn, buffer: make([]byte, 0, minBufferBytes)}
	defer context.AfterFunc(s.aborted, func() { _ = conn.Close() })()
	defer context.AfterFunc(s.stopping, func() { _ = conn.SetReadDeadline(time.Now().Add(quietTime)) })()

	err := c.read()
	if err == nil && c.buffer[0] == tlsHandshake && s.TLS != nil {
		c.conn = tls.Server(&replayConn{Conn: conn, unread: bytes.Clone(c.buffer)}, s.TLS)
		c.buffer = c.buffer[:0]
		err = c.read()
	}
	switch {
	case err != nil:
	case 'A' <= c.buffer[0] && c.buffer[0] <= 'Z':
		web.give(&replayConn{Conn: c.conn, unread: c.buffer})
		return
	case c.buffer[0] < ' ' && c.buffer[0] != '\n' && !isSpace(c.buffer[0]):
		// TLS or STUN, in whose handshakes a web page could plant lines.
	default:
		s.open.Add(1)
		defer s.open.Add(-1)
		c.serve()
	}
	_ = c.conn.Close()
}

// Shutdown stops accepting, stores the lines that have arrived and finishes the
// requests in progress. If ctx ends first it cuts them off and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	inTime := context.AfterFunc(ctx, s.abort)
	s.running.Wait()
	if !inTime() {
		return ctx.Err()
	}
	return nil
}
