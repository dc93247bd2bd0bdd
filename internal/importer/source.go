package importer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// silenceLimit is how long a source may keep a request waiting for its next bytes.
const silenceLimit = 5 * time.Minute

var errSilent = fmt.Errorf("it sent nothing for %v", silenceLimit)

// A source is a Prometheus. It prints without its credentials.
type source struct {
	base  *url.URL
	token string
	// answered is set once it has, so that a failure to reach it is no mistyped address.
	answered bool
}

func newSource(address, token string) (*source, error) {
	base, err := url.Parse(address)
	// A password with an unescaped / ? or # would pass for part of the host and path, and be printed.
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" || base.User == nil && strings.Contains(address, "@") {
		return nil, errors.New("--from must be a URL such as http://prometheus:9090, with any user and password percent-encoded")
	}
	base.Path, base.RawPath = strings.TrimSuffix(strings.TrimSuffix(base.Path, "/"), readPath), ""
	return &source{base: base, token: token}, nil
}

func (s *source) String() string {
	return (&url.URL{Scheme: s.base.Scheme, Host: s.base.Host, Path: s.base.Path}).String()
}

// send returns a successful answer, whose body the caller must close.
func (s *source) send(ctx context.Context, method, path string, parameters url.Values, header http.Header, body io.Reader) (*http.Response, error) {
	target := s.base.JoinPath(path)
	target.RawQuery = strings.Trim(target.RawQuery+"&"+parameters.Encode(), "&")
	ctx, cancel := context.WithCancelCause(ctx)
	watched := &watchedBody{cancel: cancel, timer: time.AfterFunc(silenceLimit, func() { cancel(errSilent) })}
	request, err := http.NewRequestWithContext(ctx, method, target.String(), body)
	var reply *http.Response
	if err == nil {
		if request.Header = header; s.token != "" {
			request.Header.Set("Authorization", "Bearer "+s.token)
		}
		reply, err = http.DefaultClient.Do(request)
	}
	if watched.timer.Stop(); err != nil {
		cancel(nil)
		// The wrapper would print the user's name, which may be a token.
		return nil, transientError{fmt.Errorf("cannot reach %s: %w", s, errors.Unwrap(err))}
	}
	s.answered, watched.ReadCloser, reply.Body = true, reply.Body, watched
	if reply.StatusCode != http.StatusOK {
		defer reply.Body.Close()
		return nil, s.refusal(path, reply)
	}
	return reply, nil
}

func (s *source) refusal(path string, reply *http.Response) error {
	text, _ := io.ReadAll(io.LimitReader(reply.Body, 1<<10)) // whatever arrived is the best there is
	var envelope struct{ Error string }
	_ = json.Unmarshal(text, &envelope)
	cause := cmp.Or(envelope.Error, strings.TrimSpace(string(text)))
	if reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden {
		cause = "give a user and password in the URL, or --from-token" // Its own words might repeat them.
	}
	err := fmt.Errorf("%s%s answered %s: %s", s, path, reply.Status, cause)
	if reply.StatusCode >= http.StatusInternalServerError || reply.StatusCode == http.StatusTooManyRequests {
		return transientError{err}
	}
	return err
}

// ask returns the body of an answer from the HTTP API.
func (s *source) ask(ctx context.Context, method, path string, parameters url.Values) (io.ReadCloser, error) {
	header, body := http.Header{}, ""
	if method == http.MethodPost {
		header, body, parameters = formHeader(), parameters.Encode(), nil
	}
	reply, err := s.send(ctx, method, path, parameters, header, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

func formHeader() http.Header {
	return http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
}

// A watchedBody ends its request when a read takes too long.
type watchedBody struct {
	io.ReadCloser
	timer  *time.Timer
	cancel context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(silenceLimit)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
