package access

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func request(method, host string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, "/", nil)
	r.Host = host
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func admits(p Policy, r *http.Request) (reached bool) {
	p.Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached = true })).ServeHTTP(httptest.NewRecorder(), r)
	return reached
}

func TestOnlyNamesThatOutsidersCannotControlAreAdmitted(t *testing.T) {
	for host, want := range map[string]struct{ onLoopback, elsewhere bool }{
		"127.0.0.1:9201":                 {true, true},
		"[::1]:9201":                     {true, true},
		"LocalHost.:9201":                {true, true},
		"":                               {true, true},
		"host.docker.internal:9201":      {true, true},
		"Metrics.example.com":            {true, true},
		"rollcall:9201":                  {false, true},
		"rollcall.ops.svc.cluster.local": {false, true},
		"page.example:9201":              {false, false},
		"localhost.page.example":         {false, false},
		"127.0.0.1.page.example":         {false, false},
	} {
		r, hosts := request(http.MethodGet, host), []string{"metrics.example.com"}
		if got := admits(Policy{Loopback: true, Hosts: hosts}, r); got != want.onLoopback {
			t.Errorf("%q on loopback: admitted is %v", host, got)
		}
		if got := admits(Policy{Hosts: hosts}, r); got != want.elsewhere {
			t.Errorf("%q off loopback: admitted is %v", host, got)
		}
		if !admits(Policy{Hosts: []string{"*"}}, r) {
			t.Errorf("%q is refused under *", host)
		}
	}
}

func TestOtherOriginsCanOnlyLinkToTheServer(t *testing.T) {
	for _, c := range []struct {
		method  string
		headers []string
		want    bool
	}{
		{http.MethodPost, nil, true},
		{http.MethodPost, []string{"Origin", "http://localhost:9201"}, true},
		{http.MethodPost, []string{"Sec-Fetch-Site", "same-origin"}, true},
		{http.MethodGet, []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}, true},
		{http.MethodPost, []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"}, false},
		{http.MethodGet, []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "script"}, false},
		{http.MethodGet, []string{"Origin", "http://page.example"}, false},
		{http.MethodPost, []string{"Origin", "http://localhost:3000"}, false},
		{http.MethodPost, []string{"Origin", "null"}, false},
	} {
		if got := admits(Policy{Loopback: true}, request(c.method, "localhost:9201", c.headers...)); got != c.want {
			t.Errorf("%s with %q: admitted is %v", c.method, c.headers, got)
		}
	}
}

func TestAdminNeedsTheToken(t *testing.T) {
	for _, c := range []struct {
		token, authorization string
		want                 bool
	}{
		{"secret", "Bearer secret", true},
		{"secret", "bearer secret", true},
		{"secret", "Basic YW55OnNlY3JldA==", true}, // any:secret
		{"secret", "Basic c2VjcmV0Og==", false},    // secret:
		{"secret", "Bearer secre", false},
		{"secret", "", false},
		{"", "", false},
	} {
		w := httptest.NewRecorder()
		got := Policy{AdminToken: c.token}.RequireAdmin(w, request(http.MethodPost, "localhost", "Authorization", c.authorization))
		if got != c.want || (w.Code == http.StatusUnauthorized) == c.want {
			t.Errorf("%+v: got %v and status %d", c, got, w.Code)
		}
	}
}
