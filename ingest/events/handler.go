// Package events takes in things that happened, one a row, as JSON Lines, a
// JSON array or CSV. Package rows reads them; this one adds the metric's name,
// gives them to an [ingest.Writer] and answers over HTTP.
//
// A request is one batch. A bad row is refused alone and named by its line. An
// input that cannot be followed to its end stores nothing.
package events

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/request"
)

// eventsRequest is the memory that one request needs, kept for the next.
type eventsRequest struct {
	*decoder
	in   *ingest.Ingester
	body request.Body
}

// Handler serves POST /api/v1/events. It answers once the events are durable.
func Handler(in *ingest.Ingester) http.Handler {
	pool := sync.Pool{New: func() any { return &eventsRequest{decoder: newDecoder(in), in: in} }}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		req := pool.Get().(*eventsRequest)
		result, err := req.store(r)
		req.writer.Answer(w, r, result, err)
		if req.body.WorthKeeping() {
			pool.Put(req)
		}
	})
}

func (req *eventsRequest) store(r *http.Request) (ingest.Result, error) {
	// The body is never a form, whatever its Content-Type says.
	body, err := req.body.Read(r)
	if err != nil {
		return ingest.Result{}, err
	}
	query := r.URL.Query()
	metric := query.Get("metric")
	if metric == "" {
		return ingest.Result{}, fmt.Errorf("%w: name the metric in the URL, as in ?metric=pageviews", ingest.ErrMalformed)
	}
	opts, err := Fields{query.Get("time"), query.Get("value"), query.Get("dates"), query.Get("decimal")}.options(req.in, time.Now())
	if err != nil {
		return ingest.Result{}, fmt.Errorf("%w: %w", ingest.ErrMalformed, err)
	}
	if err := req.decode(bytes.NewReader(body), metric, opts); err != nil {
		return ingest.Result{}, err
	}
	request.Once(req.writer, r, "events/"+metric)
	return req.writer.Commit()
}
