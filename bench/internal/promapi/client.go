package promapi

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
)

// Client talks to one server.
type Client struct {
	// Token is sent with every call that is given no other.
	Token string

	baseURL string
	http    *http.Client
}

// NewClient returns a client of the server at baseURL. It asks for no
// compression, which on loopback would only time each server's gzip.
func NewClient(baseURL string) *Client {
	return &Client{baseURL: baseURL, http: &http.Client{Transport: &http.Transport{DisableCompression: true}}}
}

// Call requests any path, with a bearer token unless that is empty, and
// returns the body of a 2xx. Any other status is an error.
func (c *Client) Call(ctx context.Context, method, path, token string) ([]byte, error) {
	var body bytes.Buffer
	err := c.copy(ctx, &body, method, path, token)
	return body.Bytes(), err
}

func (c *Client) copy(ctx context.Context, dst io.Writer, method, path, token string) error {
	req, err := http.NewRequestWithContext(ctx, method, c.baseURL+path, http.NoBody)
	if err != nil {
		return err
	}
	if token = cmp.Or(token, c.Token); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return c.do(dst, req)
}

func (c *Client) do(dst io.Writer, req *http.Request) error {
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode/100 != 2 {
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
		return fmt.Errorf("%s %s: %s: %s", req.Method, req.URL.Path, resp.Status, reason)
	}
	_, err = io.Copy(dst, resp.Body)
	return err
}

// Get copies the body at any path.
func (c *Client) Get(ctx context.Context, dst io.Writer, path string) error {
	return c.copy(ctx, dst, http.MethodGet, path, "")
}

// Fetch copies the undecoded answer to r. Timing that with io.Discard times the server.
func (c *Client) Fetch(ctx context.Context, dst io.Writer, r Request) error {
	return c.Get(ctx, dst, "/api/v1/"+r.path+"?"+r.params.Encode())
}

// Ask returns the decoded answer to r.
func (c *Client) Ask(ctx context.Context, r Request) (Answer, error) {
	var body bytes.Buffer
	if err := c.Fetch(ctx, &body, r); err != nil {
		return Answer{}, fmt.Errorf("%v: %w", r, err)
	}
	answer, err := Decode(body.Bytes())
	if err != nil {
		return Answer{}, fmt.Errorf("%v: decode %.200q: %w", r, body.Bytes(), err)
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
