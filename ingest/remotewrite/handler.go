// Package remotewrite receives Prometheus remote write 1.0 and 2.0.
//
// A request is inflated into a pooled buffer and its protobuf is walked in
// place. In 1.0 a series' label fields are its spelling, hashed as they lie.
// In 2.0 labels are references into a table that differs from request to
// request, so each symbol is hashed once and a series by its symbols' hashes.
//
// A body that is not valid protobuf stores nothing. Within a valid one, a bad
// series, sample, exemplar or piece of metadata is refused alone.
package remotewrite

import (
	"bytes"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/rollcall-tsdb/rollcall/ingest"
)

const (
	protobufType = "application/x-protobuf"
	messageV1    = "prometheus.WriteRequest"
	messageV2    = "io.prometheus.write.v2.Request"
	// Telegraf sends its snappy body under this type unless told otherwise.
	telegrafType = "text/plain; charset=utf-8"
)

// request is the memory that one request needs, kept for the next.
type request struct {
	*decoder
	body     bytes.Buffer
	inflated []byte
}

type handler struct{ v1, v2 sync.Pool }

// Handler serves POST /api/v1/write.
func Handler(in *ingest.Ingester) http.Handler {
	h := &handler{}
	h.v1.New = func() any { return &request{decoder: newDecoderV1(in)} }
	h.v2.New = func() any { return &request{decoder: newDecoderV2(in)} }
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	isV2, err := negotiate(r.Header)
	pool := &h.v1
	if isV2 {
		pool = &h.v2
	}
	req := pool.Get().(*request)
	var result ingest.Result
	if err == nil {
		result, err = req.store(r)
	}
	if isV2 {
		const prefix = "X-Prometheus-Remote-Write-"
		w.Header().Set(prefix+"Samples-Written", strconv.Itoa(result.Samples))
		w.Header().Set(prefix+"Histograms-Written", strconv.Itoa(result.Histograms))
		w.Header().Set(prefix+"Exemplars-Written", strconv.Itoa(result.Exemplars))
	}
	req.writer.Answer(w, r, result, err)
	if max(req.body.Cap(), cap(req.inflated), req.expanded) <= ingest.MaxPooledBytes {
		pool.Put(req)
	}
}

// negotiate chooses the message by Content-Type alone, as the specification says.
func negotiate(header http.Header) (isV2 bool, err error) {
	switch contentType := header.Get("Content-Type"); contentType {
	case "", protobufType, telegrafType:
	default:
		mediaType, params, err := mime.ParseMediaType(contentType)
		message := params["proto"]
		if err != nil || mediaType != protobufType || (message != "" && message != messageV1 && message != messageV2) {
			return false, fmt.Errorf("%w: Content-Type is %.100q; want %s, with no proto or with proto=%s or proto=%s",
				ingest.ErrUnsupported, contentType, protobufType, messageV1, messageV2)
		}
		isV2 = message == messageV2
	}
	switch encoding := header.Get("Content-Encoding"); strings.ToLower(encoding) {
	case "", "snappy", "zstd":
		return isV2, nil
	default:
		return isV2, fmt.Errorf("%w: Content-Encoding is %.100q; want snappy or zstd", ingest.ErrUnsupported, encoding)
	}
}

func (req *request) store(r *http.Request) (ingest.Result, error) {
	err := ingest.ReadBody(&req.body, r)
	if err == nil {
		req.inflated, err = inflate(r.Context(), req.inflated, req.body.Bytes())
	}
	if err == nil {
		err = req.decode(req.inflated)
	}
	if err != nil {
		return ingest.Result{}, err
	}
	// vmagent may send a request again in another compression.
	req.writer.Once(req.inflated)
	if key := r.Header.Get("Idempotency-Key"); key != "" {
		req.writer.Once([]byte(r.URL.Path), []byte(key))
	}
	return req.writer.Commit()
}
