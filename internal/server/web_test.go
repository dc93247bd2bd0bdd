package server

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
)

// What the page does in a browser is tested in the web folder.
func TestThePageAndItsFilesNeedNoToken(t *testing.T) {
	s := start(t, threeTokens)
	page := s.send(http.MethodGet, "/", nil).expect(http.StatusOK, "<title>Rollcall</title>")
	if policy := page.header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
	links := regexp.MustCompile(`(?:src|href)="(.*?)"`).FindAllStringSubmatch(page.body, -1)
	if len(links) != 3 {
		t.Fatalf("the page links to %q, want its icon, style and script", links)
	}
	for _, link := range links {
		file := s.send(http.MethodGet, "/"+link[1], nil).expect(http.StatusOK)
		s.send(http.MethodGet, "/"+link[1], nil, "If-None-Match", file.header.Get("ETag")).expect(http.StatusNotModified)
	}
	if script := s.send(http.MethodGet, "/static/app.js", nil, "Accept-Encoding", "gzip"); script.header.Get("Content-Encoding") != "gzip" {
		t.Errorf("the script is sent with %v", script.header)
	}
	s.send(http.MethodGet, "/static/licenses.txt", nil).expect(http.StatusOK, "uplot", "codemirror-promql")
	for _, missing := range []string{"/nothing", "/static/", "/static/index.html", "http://" + s.OpenTSDBAddr() + "/"} {
		s.send(http.MethodGet, missing, nil).expect(http.StatusNotFound)
	}
}

func TestOnlyAPersonIsAskedForAPassword(t *testing.T) {
	s := start(t, threeTokens)
	for want, headers := range map[string][]string{"Basic": nil, "Bearer": {"X-Requested-With", "fetch"}} {
		got := s.send(http.MethodGet, "/v1/status", nil, headers...).expect(http.StatusUnauthorized).header.Get("WWW-Authenticate")
		if !strings.HasPrefix(got, want) {
			t.Errorf("with %q the challenge is %q, want %s", headers, got, want)
		}
	}
}
