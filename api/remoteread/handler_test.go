package remoteread

import (
	"bytes"
	"context"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"github.com/prometheus/prometheus/util/annotations"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// oneSeries is a store of one series, followed by an error if it has one.
type oneSeries struct {
	storage.Querier
	samples chunkenc.Iterator
	err     error
	taken   bool
}

func (s *oneSeries) Select(context.Context, bool, *storage.SelectHints, ...*labels.Matcher) storage.SeriesSet {
	return s
}

func (s *oneSeries) Next() bool {
	first := !s.taken
	s.taken = true
	return first
}

func (s *oneSeries) At() storage.Series {
	return &storage.SeriesEntry{SampleIteratorFn: func(chunkenc.Iterator) chunkenc.Iterator { return s.samples }}
}

func (s *oneSeries) Err() error                      { return s.err }
func (*oneSeries) Warnings() annotations.Annotations { return nil }

func (s *oneSeries) serve(ctx context.Context, t *testing.T, form prompb.ReadRequest_ResponseType) *httptest.ResponseRecorder {
	t.Helper()
	request := prompb.ReadRequest{Queries: []*prompb.Query{{}}, AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{form}}
	message, err := request.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	s.Querier = storage.NoopQuerier()
	db := storage.QueryableFunc(func(int64, int64) (storage.Querier, error) { return s, nil })
	w := httptest.NewRecorder()
	open := func(_ context.Context, mint, maxt int64) (storage.Querier, error) { return db.Querier(mint, maxt) }
	Handler(open, Options{MaxSampleBytes: math.MaxInt, NewClaim: (&view.Pool{Limit: math.MaxInt}).NewClaim, Logger: slog.New(slog.DiscardHandler)}).
		ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", bytes.NewReader(snappy.Encode(nil, message))))
	return w
}

// watched calls a function at each sample.
type watched struct {
	chunkenc.Iterator
	onNext func()
}

func (it watched) Next() chunkenc.ValueType {
	it.onNext()
	return it.Iterator.Next()
}

func TestReadingStopsWithinASeriesWhenTheClientLeaves(t *testing.T) {
	const length = 10 * samplesBetweenChecks
	for _, form := range []prompb.ReadRequest_ResponseType{prompb.ReadRequest_SAMPLES, prompb.ReadRequest_STREAMED_XOR_CHUNKS} {
		ctx, leave := context.WithCancel(t.Context())
		read := 0
		store := &oneSeries{samples: watched{chunkenc.MockSeriesIterator(nil, make([]int64, length), make([]float64, length)), func() {
			read++
			leave()
		}}}
		if w := store.serve(ctx, t, form); w.Code == http.StatusOK || read > samplesBetweenChecks {
			t.Errorf("%v: status %d after %d samples", form, w.Code, read)
		}
	}
}

func TestAFailedReadIsNeverTakenForAWholeAnswer(t *testing.T) {
	failing := func(samples int) *oneSeries {
		return &oneSeries{samples: chunkenc.MockSeriesIterator(nil, make([]int64, samples), make([]float64, samples)), err: tsdb.ErrCorrupt}
	}
	for _, form := range []prompb.ReadRequest_ResponseType{prompb.ReadRequest_SAMPLES, prompb.ReadRequest_STREAMED_XOR_CHUNKS} {
		if w := failing(1).serve(t.Context(), t, form); w.Code != http.StatusInternalServerError {
			t.Errorf("%v: status %d", form, w.Code)
		}
	}
	defer func() {
		if recover() == nil {
			t.Error("the stream ended as if it were complete")
		}
	}()
	// A sample takes two bits at least, so some of these have been sent.
	failing(4*sentBytes).serve(t.Context(), t, prompb.ReadRequest_STREAMED_XOR_CHUNKS)
}

func TestStartTimesDoNotChangeTheChunkEncoding(t *testing.T) {
	store := &oneSeries{samples: chunkenc.MockSeriesIterator([]int64{1}, []int64{2}, []float64{3})}
	body := store.serve(t.Context(), t, prompb.ReadRequest_STREAMED_XOR_CHUNKS).Body.Bytes()
	var frame prompb.ChunkedReadResponse
	const header = 1 + 4 // a short length and the checksum
	if err := frame.Unmarshal(body[header:]); err != nil || frame.ChunkedSeries[0].Chunks[0].Type != prompb.Chunk_XOR {
		t.Errorf("got %v, %v", &frame, err)
	}
}
