package ingesttest

import (
	"bytes"
	"compress/gzip"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

// Post sends a body as curl does. Headers are names and values in turn.
func Post(h http.Handler, target, body string, headers ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, target, strings.NewReader(body))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	h.ServeHTTP(w, r)
	return w
}

// WantResponse fails the test unless an answer has the status, and the text is in its body.
func WantResponse(t testing.TB, got *httptest.ResponseRecorder, status int, text string) {
	t.Helper()
	if got.Code != status || !strings.Contains(got.Body.String(), text) {
		t.Errorf("got %d %.500q, want %d with %q", got.Code, got.Body, status, text)
	}
}

// Gzipped compresses a text.
func Gzipped(text string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // Nothing fails on a buffer.
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}
