// Package remoteread serves Prometheus's remote read protocol.
//
// A request is a list of queries, each a time range and matchers. The client
// chooses the form of the answer: one message of samples, which is built in memory
// and so has a size limit, or a stream of frames of compressed chunks, which has none.
package remoteread

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

const (
	maxRequestBytes = 4 << 20 // compressed or not
	maxConcurrent   = 10      // further requests wait
)

// errBadRequest marks what is the client's to mend.
var errBadRequest = errors.New("bad read request")

// Options configures a Handler.
type Options struct {
	// MaxSampleBytes limits an answer of samples, before compression.
	MaxSampleBytes int
	// NewClaim gives the memory for such an answer.
	NewClaim func() *view.Claim
	Logger   *slog.Logger
}

// An Opener returns a querier of the samples from mint to maxt, as they were written.
type Opener func(ctx context.Context, mint, maxt int64) (storage.Querier, error)

type handler struct {
	Options
	open  Opener
	slots chan struct{}
}

// Handler answers read requests.
func Handler(open Opener, opts Options) http.Handler {
	return &handler{Options: opts, open: open, slots: make(chan struct{}, maxConcurrent)}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out := &output{ResponseWriter: w}
	err := h.serve(out, r)
	if err == nil {
		return
	}
	status := http.StatusBadRequest
	if errors.Is(err, tsdb.ErrUnavailable) {
		status = http.StatusServiceUnavailable
	} else if !errors.Is(err, errBadRequest) && !errors.Is(err, tsdb.ErrBadMatcher) && !errors.Is(err, view.ErrTooLarge) && r.Context().Err() == nil {
		status = http.StatusInternalServerError
		h.Logger.Error("remote read failed", "err", err)
	}
	if out.started {
		// A stream has no end marker, so only a broken connection shows that it is incomplete.
		panic(http.ErrAbortHandler)
	}
	http.Error(w, err.Error(), status)
}

func (h *handler) serve(out *output, r *http.Request) error {
	request, err := decode(http.MaxBytesReader(out.ResponseWriter, r.Body, maxRequestBytes))
	if err != nil {
		return fmt.Errorf("%w: %w", errBadRequest, err)
	}
	ctx := r.Context()
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if len(request.AcceptedResponseTypes) == 0 {
		return h.sendSamples(ctx, out, request.Queries)
	}
	for _, accepted := range request.AcceptedResponseTypes {
		switch accepted {
		case prompb.ReadRequest_SAMPLES:
			return h.sendSamples(ctx, out, request.Queries)
		case prompb.ReadRequest_STREAMED_XOR_CHUNKS:
			return h.sendChunks(ctx, out, request.Queries)
		}
	}
	return fmt.Errorf("%w: none of the response types %v is supported", errBadRequest, request.AcceptedResponseTypes)
}

func decode(body io.Reader) (*prompb.ReadRequest, error) {
	compressed, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	if size, err := snappy.DecodedLen(compressed); err == nil && size > maxRequestBytes {
		return nil, fmt.Errorf("it decodes to %d bytes, over the limit of %d", size, maxRequestBytes)
	}
	message, err := snappy.Decode(nil, compressed)
	if err != nil {
		return nil, err
	}
	var request prompb.ReadRequest
	return &request, request.Unmarshal(message)
}

// eachSeries calls visit for the series that q selects, in the order of their labels.
func (h *handler) eachSeries(ctx context.Context, q *prompb.Query, visit func(storage.Series) error) error {
	matchers, err := toMatchers(q.Matchers)
	if err != nil {
		return fmt.Errorf("%w: %w", errBadRequest, err)
	}
	querier, err := h.open(ctx, q.StartTimestampMs, q.EndTimestampMs)
	if err != nil {
		return err
	}
	defer querier.Close()
	set := querier.Select(ctx, true, nil, matchers...)
	for set.Next() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := visit(wireSeries{Series: set.At(), ctx: ctx}); err != nil {
			return err
		}
	}
	return set.Err()
}

var matchTypes = map[prompb.LabelMatcher_Type]labels.MatchType{
	prompb.LabelMatcher_EQ:  labels.MatchEqual,
	prompb.LabelMatcher_NEQ: labels.MatchNotEqual,
	prompb.LabelMatcher_RE:  labels.MatchRegexp,
	prompb.LabelMatcher_NRE: labels.MatchNotRegexp,
}

func toMatchers(sent []*prompb.LabelMatcher) ([]*labels.Matcher, error) {
	matchers := make([]*labels.Matcher, len(sent))
	for i, m := range sent {
		matchType, known := matchTypes[m.Type]
		if !known {
			return nil, fmt.Errorf("unknown matcher type %d", m.Type)
		}
		var err error
		if matchers[i], err = labels.NewMatcher(matchType, m.Name, m.Value); err != nil {
			return nil, err
		}
	}
	return matchers, nil
}

// output knows whether it is too late for a status.
type output struct {
	http.ResponseWriter
	started bool
}

func (o *output) Write(p []byte) (int, error) {
	o.started = true
	return o.ResponseWriter.Write(p)
}
