// Package client is what the commands that call a server share: requests that
// carry the token, errors that carry the server's reason, and times as people type them.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
)

// A Client calls one server.
type Client struct {
	URL, Token string
	// CAFile holds the certificates to trust, in PEM. If it is "", the system's are trusted.
	CAFile string
}

// Secret is the token without the line end that it keeps when a variable is filled from a file.
func (c Client) Secret() string { return strings.TrimSpace(c.Token) }

// TLSConfig returns the settings for an https URL.
func (c Client) TLSConfig() (*tls.Config, error) {
	if c.CAFile == "" {
		return &tls.Config{}, nil
	}
	text, err := os.ReadFile(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--tls-ca: %s holds no certificate in PEM", c.CAFile)
	}
	return &tls.Config{RootCAs: roots}, nil
}

func (c Client) httpClient() (*http.Client, error) {
	if c.CAFile == "" {
		return http.DefaultClient, nil
	}
	trust, err := c.TLSConfig()
	// The transport serves one request, so nothing would close a connection that it kept.
	return &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableKeepAlives: true}}, err
}

// Post returns the body of a successful answer, which the caller must close.
func (c Client) Post(ctx context.Context, path string, header http.Header, body []byte) (io.ReadCloser, error) {
	if !strings.HasPrefix(c.URL, "http://") && !strings.HasPrefix(c.URL, "https://") {
		return nil, errors.New("--url must begin with http:// or https://")
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(c.URL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("--url: %w", errors.Unwrap(err))
	}
	if r.Header = header; c.Secret() != "" {
		r.Header.Set("Authorization", "Bearer "+c.Secret())
	}
	place := url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host, Path: r.URL.Path}
	sender, err := c.httpClient()
	if err != nil {
		return nil, err
	}
	reply, err := sender.Do(r)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", &place, errors.Unwrap(err))
	}
	if reply.StatusCode != http.StatusOK {
		defer reply.Body.Close()
		return nil, fmt.Errorf("%s answered %s: %s", &place, reply.Status, cause(reply.Body))
	}
	return reply.Body, nil
}

// Call posts a body, and decodes the answer from JSON.
func Call[Answer any](ctx context.Context, c Client, path, contentType string, body []byte) (*Answer, error) {
	reply, err := c.Post(ctx, path, http.Header{"Content-Type": {contentType}}, body)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	var answer Answer
	if err := json.NewDecoder(reply).Decode(&answer); err != nil {
		return nil, Unreadable(path, err)
	}
	return &answer, nil
}

// Unreadable explains an error that came up in reading the answer from a path.
func Unreadable(path string, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the answer from %s broke off; the server's log may say why", path)
	}
	return fmt.Errorf("read the answer from %s: %w", path, err)
}

// cause returns the message of a failure, which is in an envelope or plain text.
func cause(body io.Reader) string {
	const maxBytes = 4 << 10
	text, _ := io.ReadAll(io.LimitReader(body, maxBytes)) // whatever arrived is the best there is
	var envelope struct{ Error string }
	_ = json.Unmarshal(text, &envelope)
	return cmp.Or(envelope.Error, strings.TrimSpace(string(text)))
}
