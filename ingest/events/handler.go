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
	"net/url"
	"sync"
	"time"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/ingest/events/rows"
	"github.com/rollcall-tsdb/rollcall/ingest/internal/request"
)

var (
	dateOrders   = map[string]rows.DateOrder{"": 0, "dmy": rows.DayFirst, "mdy": rows.MonthFirst}
	decimalMarks = map[string]rows.DecimalMark{"": 0, "point": rows.DecimalPoint, "comma": rows.DecimalComma}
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
		switch result, err := req.store(r); {
		case err != nil:
			http.Error(w, err.Error(), req.writer.Fail(w.Header(), err))
		case result.Refused > 0 && !ingest.AllowsPartial(r):
			http.Error(w, result.Refusals(), http.StatusBadRequest)
		default:
			w.WriteHeader(http.StatusNoContent)
		}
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
	metric, opts, err := parseQuery(r.URL.Query())
	if err != nil {
		return ingest.Result{}, err
	}
	opts.Now, opts.Mention = time.Now(), req.in.Mention
	if err := req.decode(bytes.NewReader(body), metric, opts); err != nil {
		return ingest.Result{}, err
	}
	request.Once(req.writer, r, "events/"+metric)
	return req.commit()
}

func parseQuery(query url.Values) (metric string, opts rows.Options, err error) {
	dates, knownDates := dateOrders[query.Get("dates")]
	mark, knownMark := decimalMarks[query.Get("decimal")]
	switch metric = query.Get("metric"); {
	case metric == "":
		err = fmt.Errorf("%w: name the metric in the URL, as in ?metric=pageviews", ingest.ErrMalformed)
	case !knownDates:
		err = fmt.Errorf("%w: dates must be dmy or mdy", ingest.ErrMalformed)
	case !knownMark:
		err = fmt.Errorf("%w: decimal must be point or comma", ingest.ErrMalformed)
	}
	return metric, rows.Options{TimeField: query.Get("time"), ValueField: query.Get("value"), Dates: dates, Decimal: mark}, err
}
