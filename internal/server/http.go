package server

import (
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"
)

const (
	maxHeaderBytes = 1 << 20
	headerTimeout  = 10 * time.Second
	idleTimeout    = 10 * time.Minute // longer than clients' own, so that they close first
	// A body of known length may fall stallTimeout behind a pace of one byte in timePerByte.
	stallTimeout = 30 * time.Second
	timePerByte  = time.Millisecond
	// pingAfter is the silence after which an HTTP/2 client must show that it is there.
	pingAfter = time.Minute
)

// newHTTPServer speaks HTTP/2 without TLS too, for gRPC.
func newHTTPServer(h http.Handler, logger *slog.Logger) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:           h,
		Protocols:         &protocols,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: pingAfter, WriteByteTimeout: stallTimeout},
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       stallTimeout, // for a body that no handler reads; cutOffStalls moves it on
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
}

// cutOffStalls lets a body take any time, for as long as it keeps coming. Only the
// time that the handler spends waiting for it counts.
func cutOffStalls(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			body := &pacedBody{ReadCloser: r.Body, control: http.NewResponseController(w), stream: r.ContentLength < 0, http2: r.ProtoMajor == 2, patience: stallTimeout}
			defer body.detach()
			body.rest()
			r.Body = body // r is Guard's copy
		}
		next.ServeHTTP(w, r)
	})
}

type pacedBody struct {
	io.ReadCloser
	stream   bool // of unknown length, so it may be idle between messages
	http2    bool
	patience time.Duration

	mu      sync.Mutex // a handler may leave a goroutine reading
	control *http.ResponseController
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if b.stream {
		b.patience = idleTimeout
	}
	start := time.Now()
	b.setDeadline(start.Add(b.patience))
	n, err := b.ReadCloser.Read(p)
	b.patience = min(b.patience-time.Since(start)+time.Duration(n)*timePerByte, stallTimeout)
	if b.rest(); err != nil {
		b.detach() // HTTP/1 now watches the connection for a hang-up, and would take a deadline for one
	}
	return n, err
}

// rest stops the clock between reads. HTTP/2 ends a body at its deadline even if nobody is reading.
func (b *pacedBody) rest() {
	if b.http2 {
		b.setDeadline(time.Time{})
	}
}

func (b *pacedBody) setDeadline(t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.control != nil {
		_ = b.control.SetReadDeadline(t) // if it fails, so does the read
	}
}

func (b *pacedBody) detach() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.control = nil
}
