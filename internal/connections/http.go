package connections

import (
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// HTTPServer returns a server for l's connections. It speaks HTTP/2 without TLS too, for gRPC.
func (l *Listener) HTTPServer(h http.Handler) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:           l.pace(h),
		Protocols:         &protocols,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: l.limits.Answer, WriteByteTimeout: l.limits.Answer},
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: l.limits.Header,
		ReadTimeout:       l.limits.Body, // for a body that no handler reads; each read moves it on
		IdleTimeout:       l.limits.Idle,
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				l.forget(conn)
			}
		},
	}
}

func (l *Listener) pace(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
		e := &exchange{limits: &l.limits, client: l.find(local), http2: r.ProtoMajor == 2, control: http.NewResponseController(w)}
		e.client.work()
		defer e.finish()
		if r.ContentLength != 0 {
			e.stopClock(reading)
			r = r.WithContext(r.Context()) // a copy, since net/http looks at the body afterwards
			r.Body = &pacedBody{ReadCloser: r.Body, exchange: e, stream: r.ContentLength < 0, patience: l.limits.Body}
		}
		next.ServeHTTP(pacedWriter{w, e}, r)
	})
}

// An exchange times the waits of one request and its answer.
type exchange struct {
	limits *Limits
	client *client
	http2  bool

	mu      sync.Mutex               // a handler may leave a goroutine reading
	control *http.ResponseController // nil once the handler has returned
}

// A direction sets the deadline for either reading or writing.
type direction func(*http.ResponseController, time.Time) error

var reading, writing direction = (*http.ResponseController).SetReadDeadline, (*http.ResponseController).SetWriteDeadline

func (e *exchange) setDeadline(set direction, t time.Time) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.control != nil {
		_ = set(e.control, t) // if it fails, so does the read or write
	}
}

func (e *exchange) beginWait(d direction, deadline time.Time) {
	e.setDeadline(d, deadline)
	e.client.wait()
}

func (e *exchange) endWait(d direction) {
	e.client.work()
	e.stopClock(d)
}

// stopClock is for HTTP/2, which ends a stream at its deadline even if nothing is waiting.
func (e *exchange) stopClock(d direction) {
	if e.http2 {
		e.setDeadline(d, time.Time{})
	}
}

// finish begins the wait for the client to take what is still buffered.
func (e *exchange) finish() {
	if !e.http2 { // where the timer could outlive the stream, and keep its memory
		e.setDeadline(writing, time.Now().Add(e.limits.Answer))
	}
	e.client.wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.control = nil
}

type pacedBody struct {
	io.ReadCloser
	*exchange
	stream   bool // of unknown length
	patience time.Duration
	err      error
}

func (b *pacedBody) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err // HTTP/1 now watches for a hang-up, and would take a deadline for one
	}
	if b.stream {
		b.patience = b.limits.Idle
	}
	start := time.Now()
	b.beginWait(reading, start.Add(b.patience))
	defer b.endWait(reading)
	n, b.err = b.ReadCloser.Read(p)
	b.patience = min(b.patience-time.Since(start)+time.Duration(n)*timePerByte, b.limits.Body)
	return n, b.err
}

type pacedWriter struct {
	http.ResponseWriter
	*exchange
}

func (w pacedWriter) Write(p []byte) (written int, err error) {
	if len(p) == 0 {
		return w.ResponseWriter.Write(p)
	}
	for part := range slices.Chunk(p, answerPart) {
		w.beginWait(writing, time.Now().Add(w.limits.Answer))
		n, err := w.ResponseWriter.Write(part)
		w.endWait(writing)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// FlushError is what an http.ResponseController calls.
func (w pacedWriter) FlushError() error {
	w.beginWait(writing, time.Now().Add(w.limits.Answer))
	defer w.endWait(writing)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Flush is what gRPC calls.
func (w pacedWriter) Flush() { _ = w.FlushError() }

func (w pacedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
