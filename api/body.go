package api

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/rollcall-tsdb/rollcall/api/promjson"
)

var compressors = sync.Pool{New: func() any {
	zw, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for an unknown level
	return zw
}}

// A body takes the output of a promjson.Writer. A first write short of that
// writer's buffer is the whole answer, which would take longer to compress than
// to send. A longer answer is streamed, with gzip if the client accepts it.
type body struct {
	w          http.ResponseWriter
	r          *http.Request
	stream     io.Writer
	compressor *gzip.Writer
}

func newBody(w http.ResponseWriter, r *http.Request) *body {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Vary", "Accept-Encoding")
	return &body{w: w, r: r}
}

func (b *body) Write(p []byte) (int, error) {
	if b.stream == nil {
		b.stream = b.w
		if len(p) < promjson.BufferSize {
			b.w.Header().Set("Content-Length", strconv.Itoa(len(p)))
			return writeWhole(b.w, b.r, p)
		}
		if acceptsGzip(b.r.Header.Get("Accept-Encoding")) {
			b.w.Header().Set("Content-Encoding", "gzip")
			b.compressor = compressors.Get().(*gzip.Writer)
			b.compressor.Reset(b.w)
			b.stream = b.compressor
		}
	}
	return b.stream.Write(p)
}

func (b *body) close() {
	if b.compressor != nil {
		b.compressor.Close() // fails only if the client has left
		compressors.Put(b.compressor)
	}
}

func acceptsGzip(acceptEncoding string) bool {
	for choice := range strings.SplitSeq(acceptEncoding, ",") {
		name, weight, _ := strings.Cut(choice, ";")
		if strings.EqualFold(strings.TrimSpace(name), "gzip") {
			q, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
			return err != nil || q > 0
		}
	}
	return false
}
