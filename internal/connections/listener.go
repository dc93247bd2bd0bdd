package connections

import (
	"cmp"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// A Listener keeps to a number of connections. Serve it with its own
// [Listener.HTTPServer], or through [Listener.ForAnyProtocol].
type Listener struct {
	*net.TCPListener
	limits  Limits
	logger  *slog.Logger
	logFull rate.Sometimes

	mu sync.Mutex
	// A connection has one local Addr, by which it is known under TLS and in a request's context.
	open map[net.Addr]*client
}

// Limit puts limits on the clients of l.
func Limit(l *net.TCPListener, limits Limits, logger *slog.Logger) *Listener {
	return &Listener{TCPListener: l, limits: limits, logger: logger, logFull: rate.Sometimes{Interval: time.Minute}, open: map[net.Addr]*client{}}
}

// A client is the state of a connection.
type client struct {
	conn  *net.TCPConn
	jobs  atomic.Int32 // that are not waiting for the client
	since atomic.Int64 // when one last began to wait or ended, as time since the epoch
}

var epoch = time.Now()

func (c *client) work() { c.jobs.Add(1) }

func (c *client) wait() {
	c.since.Store(int64(time.Since(epoch)))
	c.jobs.Add(-1)
}

// Accept returns a *net.TCPConn.
func (l *Listener) Accept() (net.Conn, error) {
	c, err := l.accept()
	if err != nil {
		return nil, err
	}
	return c.conn, nil
}

func (l *Listener) accept() (*client, error) {
	for {
		conn, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		c := &client{conn: conn}
		c.since.Store(int64(time.Since(epoch)))
		loser := l.add(c)
		if loser != nil {
			loser.conn.Close()
			l.logFull.Do(func() {
				l.logger.Warn("the port is full, so each new connection closes the one that has been silent longest",
					"listen", l.Addr(), "connections", l.limits.Connections)
			})
		}
		if loser != c {
			return c, nil
		}
	}
}

// add returns the client that has to go, if any. That is c itself if all others are being worked for.
func (l *Listener) add(c *client) (loser *client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[c.conn.LocalAddr()] = c
	if len(l.open) <= l.limits.Connections {
		return nil
	}
	// Maps are walked in random order, so this takes the worst of a sample, in a time that does not grow.
	const sample = 256
	seen := 0
	for _, other := range l.open {
		if other == c || other.jobs.Load() > 0 {
			continue
		}
		if loser == nil || other.since.Load() < loser.since.Load() {
			loser = other
		}
		if seen++; seen == sample {
			break
		}
	}
	loser = cmp.Or(loser, c)
	delete(l.open, loser.conn.LocalAddr())
	return loser
}

func (l *Listener) find(local net.Addr) *client {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.open[local]; c != nil {
		return c
	}
	return new(client) // it has just been closed
}

func (l *Listener) forget(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, conn.LocalAddr())
}

// ForAnyProtocol returns l with connections that tell it when they are waiting to read, or closed.
func (l *Listener) ForAnyProtocol() net.Listener { return watchedListener{l} }

type watchedListener struct{ *Listener }

func (l watchedListener) Accept() (net.Conn, error) {
	c, err := l.accept()
	if err != nil {
		return nil, err
	}
	c.work()
	return watchedConn{c.conn, c, l.Listener}, nil
}

type watchedConn struct {
	*net.TCPConn
	client   *client
	listener *Listener
}

func (c watchedConn) Read(p []byte) (int, error) {
	c.client.wait()
	defer c.client.work()
	return c.TCPConn.Read(p)
}

func (c watchedConn) Close() error {
	c.listener.forget(c)
	return c.TCPConn.Close()
}
