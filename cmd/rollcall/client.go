package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// defaultURL is a variable so that tests stay clear of a real server.
var defaultURL = "http://127.0.0.1:9201"

// A client is the flags of the commands that call a server.
type client struct {
	URL   string `default:"${default_url}" help:"Address of the server."`
	Token string `help:"Token to send to the server."`
}

// callServer posts a request as JSON, and decodes the answer.
func callServer[Answer any](c client, path string, request any) (*Answer, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(c.URL, "http://") && !strings.HasPrefix(c.URL, "https://") {
		return nil, fmt.Errorf("--url must begin with http:// or https://, as %s does", defaultURL)
	}
	r, err := http.NewRequest(http.MethodPost, strings.TrimSuffix(c.URL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("--url: %w", err)
	}
	r.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		r.Header.Set("Authorization", "Bearer "+c.Token)
	}
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s: %s", r.URL.Redacted(), reply.Status, cause(reply.Body))
	}
	var answer Answer
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
		return nil, fmt.Errorf("read the answer of %s: %w", r.URL.Redacted(), err)
	}
	return &answer, nil
}

// cause returns the message of a failure, which is in an envelope or plain text.
func cause(body io.Reader) string {
	const maxBytes = 4 << 10
	text, _ := io.ReadAll(io.LimitReader(body, maxBytes)) // whatever arrived is the best there is
	var envelope struct{ Error string }
	_ = json.Unmarshal(text, &envelope)
	return cmp.Or(envelope.Error, strings.TrimSpace(string(text)))
}
