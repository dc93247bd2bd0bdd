package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/golang/snappy"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

const (
	// samplesPerRequest is what Prometheus sends by default.
	samplesPerRequest = 2000

	overloadPause   = 50 * time.Millisecond
	overloadRetries = 1200
)

var errOverloaded = errors.New("server overloaded")

// Writer batches samples into remote-write requests on one connection.
type Writer struct {
	url     string
	client  *http.Client
	message []byte
	packed  []byte
	samples int
	err     error
}

// NewWriter returns a writer to the server at baseURL.
func NewWriter(baseURL string) *Writer {
	return &Writer{
		url:    baseURL + "/api/v1/write",
		client: &http.Client{Transport: &http.Transport{}, Timeout: 5 * time.Minute},
	}
}

// Close drops the connection, and any samples that were not flushed.
func (w *Writer) Close() { w.client.CloseIdleConnections() }

// Add queues samples of one series and sends the request if that fills it. A
// failure is kept for Flush to report.
func (w *Writer) Add(ctx context.Context, labels Labels, times []int64, values []float64) {
	w.message = appendSeries(w.message, labels, times, values)
	if w.samples += len(times); w.samples >= samplesPerRequest {
		w.send(ctx)
	}
}

// Flush sends what is queued. Nil means that every sample so far got a 2xx.
func (w *Writer) Flush(ctx context.Context) error {
	w.send(ctx)
	return w.err
}

func (w *Writer) send(ctx context.Context) {
	if w.err == nil && w.samples > 0 {
		w.packed = snappy.Encode(w.packed[:cap(w.packed)], w.message)
		w.err = w.post(ctx)
		for try := 0; errors.Is(w.err, errOverloaded) && try < overloadRetries; try++ {
			time.Sleep(overloadPause)
			w.err = w.post(ctx)
		}
	}
	w.message, w.samples = w.message[:0], 0
}

func (w *Writer) post(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(w.packed))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/x-protobuf")
	req.Header.Set("Content-Encoding", "snappy")
	req.Header.Set("X-Prometheus-Remote-Write-Version", "0.1.0")
	resp, err := w.client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	// The status alone is the acknowledgement; the body only explains it.
	reason, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
	switch {
	case resp.StatusCode/100 == 2:
		return nil
	case resp.StatusCode == http.StatusServiceUnavailable:
		return fmt.Errorf("remote write: %w: %s", errOverloaded, reason)
	default:
		return fmt.Errorf("remote write: %s: %s", resp.Status, reason)
	}
}

// RemoteWrite sends the samples that fill adds for each round and shard.
// Shards are filled concurrently.
func RemoteWrite(ctx context.Context, baseURL string, rounds int, fill func(w *Writer, round, shard int)) error {
	var writers [Connections]*Writer
	for i := range writers {
		writers[i] = NewWriter(baseURL)
		defer writers[i].Close()
	}
	return lockstep(ctx, rounds, func(round, shard int) error {
		fill(writers[shard], round, shard)
		return writers[shard].Flush(ctx)
	})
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
