package load

import (
	"context"
	"net/http"
	"slices"

	"github.com/golang/snappy"
	"github.com/klauspost/compress/zstd"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

const (
	remoteWritePath = "/api/v1/write"
	protobufType    = "application/x-protobuf"
)

func remoteWriteHeader(contentType, version string) http.Header {
	return http.Header{"Content-Type": {contentType}, "Content-Encoding": {"snappy"}, "X-Prometheus-Remote-Write-Version": {version}}
}

// Writer is the [Poster] of remote write 1.0.
type Writer struct {
	poster
	message, packed []byte
}

// NewWriter returns a writer to the server at baseURL.
func NewWriter(baseURL string) *Writer {
	w := &Writer{}
	w.poster = newPoster(baseURL+remoteWritePath, remoteWriteHeader(protobufType, "0.1.0"), func() []byte {
		w.packed, w.message = snappy.Encode(w.packed[:cap(w.packed)], w.message), w.message[:0]
		return w.packed
	})
	return w
}

// NewZstdWriter returns a writer that compresses as vmagent does, where the server lets it.
func NewZstdWriter(baseURL string) *Writer {
	w := &Writer{}
	header := http.Header{"Content-Type": {protobufType}, "Content-Encoding": {"zstd"}, "X-Victoriametrics-Remote-Write-Version": {"1"}}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
	w.poster = newPoster(baseURL+remoteWritePath, header, func() []byte {
		w.packed, w.message = encoder.EncodeAll(w.message, w.packed[:0]), w.message[:0]
		return w.packed
	})
	w.err = err
	return w
}

// AddSample queues one sample.
func (w *Writer) AddSample(ctx context.Context, labels Labels, millis int64, value float64) {
	w.Add(ctx, labels, []int64{millis}, []float64{value})
}

// Add queues samples of one series.
func (w *Writer) Add(ctx context.Context, labels Labels, times []int64, values []float64) {
	w.message = appendSeries(w.message, labels, times, values)
	w.queued(ctx, len(times))
}

// RemoteWrite is [Post] in remote write 1.0.
func RemoteWrite(ctx context.Context, baseURL string, rounds int, fill func(w *Writer, round, shard int)) error {
	return Post(ctx, func() *Writer { return NewWriter(baseURL) }, rounds, fill)
}

// Replay sends a recording by remote write, oldest samples first. It uses one
// connection, because the order in which series first arrive decides how well
// an index compresses, and sizes should be the same in every run.
func Replay(ctx context.Context, baseURL string, recording series.Set) error {
	w := NewWriter(baseURL)
	defer w.Close()
	labels := make([]Labels, len(recording))
	for i, s := range recording {
		labels[i] = EncodeLabels(s.Labels)
	}
	sent := make([]int, len(recording))
	for until, last := recording.Span(); until <= last; {
		until += RoundSpan.Milliseconds()
		for i, s := range recording {
			from := sent[i]
			sent[i], _ = slices.BinarySearch(s.Times, until)
			if to := sent[i]; to > from {
				w.Add(ctx, labels[i], s.Times[from:to], s.Values[from:to])
			}
		}
		if err := w.Flush(ctx); err != nil {
			return err
		}
	}
	return nil
}
