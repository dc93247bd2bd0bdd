package api

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"sync"
)

// net/http sends an answer of over 4 KiB in two writes, and so wakes the client
// twice. For a label look-up that is a quarter of the time, so such writes are gathered.

// Serve is server.Serve, on connections that send each short answer in one write.
func Serve(server *http.Server, l net.Listener) error {
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, gatherKey{}, c) }
	return server.Serve(gatherListener{l})
}

type gatherKey struct{}

type gatherListener struct{ net.Listener }

func (l gatherListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if tcp, ok := c.(*net.TCPConn); ok {
		return &gatherConn{TCPConn: tcp}, err
	}
	return c, err
}

type gatherConn struct {
	*net.TCPConn
	gathered *bytes.Buffer // nil unless gathering
}

func (c *gatherConn) Write(p []byte) (int, error) {
	if c.gathered != nil {
		return c.gathered.Write(p)
	}
	return c.TCPConn.Write(p)
}

var gatherBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// writeWhole sends a response's header and its whole body.
func writeWhole(w http.ResponseWriter, r *http.Request, body []byte) (int, error) {
	c, ok := r.Context().Value(gatherKey{}).(*gatherConn)
	if !ok || r.ProtoMajor != 1 {
		return w.Write(body)
	}
	gathered := gatherBuffers.Get().(*bytes.Buffer)
	defer gatherBuffers.Put(gathered)
	gathered.Reset()
	c.gathered = gathered
	n, err := w.Write(body)
	if err == nil {
		err = http.NewResponseController(w).Flush()
	}
	c.gathered = nil
	if err == nil {
		_, err = c.TCPConn.Write(gathered.Bytes())
	}
	if err != nil {
		// The server thinks that all went well, and would wait for another request.
		_ = c.Close()
	}
	return n, err
}
