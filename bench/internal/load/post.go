package load

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// samplesPerRequest is what Prometheus sends by default.
	samplesPerRequest = 2000

	overloadPause   = 50 * time.Millisecond
	overloadRetries = 1200
)

var errOverloaded = errors.New("server overloaded")

// A Poster batches samples into requests on one connection. A failure is
// kept for Flush to report.
type Poster interface {
	// Flush sends what is queued. Nil means that every sample so far got a 2xx.
	Flush(ctx context.Context) error
	// Close drops the connection, and any samples that were not flushed.
	Close()
}

// Post sends the samples that fill adds for each round and shard. Shards are
// filled concurrently.
func Post[W Poster](ctx context.Context, newWriter func() W, rounds int, fill func(w W, round, shard int)) error {
	var writers [Connections]W
	for i := range writers {
		writers[i] = newWriter()
		defer writers[i].Close()
	}
	return lockstep(ctx, rounds, func(round, shard int) error {
		fill(writers[shard], round, shard)
		return writers[shard].Flush(ctx)
	})
}

// poster is what the formats share of a Poster.
type poster struct {
	// PerRequest, if set, is how many samples fill a request.
	PerRequest int

	// takeBody returns the queued samples as a request, and empties the queue.
	takeBody func() []byte
	deliver  func(ctx context.Context, body []byte) error
	hangUp   func()
	samples  int
	err      error
}

func newPoster(url string, header http.Header, takeBody func() []byte) poster {
	client := &http.Client{Transport: &http.Transport{}, Timeout: 5 * time.Minute}
	deliver := func(ctx context.Context, body []byte) error {
		return post(ctx, client, url, header, bytes.NewReader(body))
	}
	return poster{takeBody: takeBody, deliver: deliver, hangUp: client.CloseIdleConnections}
}

func (p *poster) Close() { p.hangUp() }

func (p *poster) Flush(ctx context.Context) error {
	p.send(ctx)
	return p.err
}

// queued counts samples, and sends the request if they fill it.
func (p *poster) queued(ctx context.Context, samples int) {
	if p.samples += samples; p.samples >= cmp.Or(p.PerRequest, samplesPerRequest) {
		p.send(ctx)
	}
}

func (p *poster) send(ctx context.Context) {
	if p.samples == 0 {
		return
	}
	body := p.takeBody()
	if p.samples = 0; p.err != nil {
		return
	}
	p.err = p.deliver(ctx, body)
	for try := 0; errors.Is(p.err, errOverloaded) && try < overloadRetries; try++ {
		time.Sleep(overloadPause)
		p.err = p.deliver(ctx, body)
	}
}

func post(ctx context.Context, client *http.Client, url string, header http.Header, body io.Reader) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		return err
	}
	req.Header = header
	resp, err := client.Do(req)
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
		return fmt.Errorf("%s: %w: %s", req.URL.Path, errOverloaded, reason)
	default:
		return fmt.Errorf("%s: %s: %s", req.URL.Path, resp.Status, reason)
	}
}
