package promapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// Client talks to one server.
type Client struct {
	baseURL string
	http    *http.Client
}

// NewClient returns a client of the server at baseURL. It asks for no
// compression, which on loopback would only time each server's gzip.
func NewClient(baseURL string) *Client {
	return &Client{baseURL, &http.Client{Transport: &http.Transport{DisableCompression: true}}}
}

// Call requests any path, with a bearer token unless that is empty, and
// returns the body of a 2xx. Any other status is an error.
func (c *Client) Call(ctx context.Context, method, path, token string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.baseURL+path, http.NoBody)
	if err != nil {
		return nil, err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %.1024s", method, req.URL.Path, resp.Status, body)
	}
	return body, err
}

// Fetch returns the undecoded answer to r, so that timing it times the server.
func (c *Client) Fetch(ctx context.Context, r Request) ([]byte, error) {
	return c.Call(ctx, http.MethodGet, "/api/v1/"+r.path+"?"+r.params.Encode(), "")
}

// Ask returns the decoded answer to r.
func (c *Client) Ask(ctx context.Context, r Request) (Answer, error) {
	body, err := c.Fetch(ctx, r)
	if err != nil {
		return Answer{}, fmt.Errorf("%v: %w", r, err)
	}
	answer, err := decode(body)
	if err != nil {
		return Answer{}, fmt.Errorf("%v: decode %.200q: %w", r, body, err)
	}
	return answer, nil
}

// Export returns every raw sample from first to last, both in milliseconds and
// included. It asks for a metric at a time to stay within servers' limits.
func (c *Client) Export(ctx context.Context, first, last int64) (series.Set, error) {
	// A whole second of margin, since some servers cut a query's time to seconds.
	start, end := time.UnixMilli(first).Add(-time.Second), time.UnixMilli(last).Add(time.Second)
	names, err := c.Ask(ctx, LabelValues(series.NameLabel, start, end))
	if err != nil {
		return nil, err
	}
	var all series.Set
	for _, name := range names.Strings {
		raw, err := c.Ask(ctx, Instant(fmt.Sprintf("{__name__=%q}[%dms]", name, end.Sub(start).Milliseconds()), end))
		if err != nil {
			return nil, err
		}
		all = append(all, raw.Series...)
	}
	return all, nil
}
