package access

import (
	"errors"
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
		if got := admits(Policy{Loopback: true, Anonymous: UntilTokens, Hosts: hosts}, r); got != want.onLoopback {
			t.Errorf("%q on loopback: admitted is %v", host, got)
		}
		if got := admits(Policy{Anonymous: Always, Hosts: hosts}, r); got != want.elsewhere {
			t.Errorf("%q off loopback: admitted is %v", host, got)
		}
		if !admits(Policy{Anonymous: Always, Hosts: []string{"*"}}, r) {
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

// granted returns the scopes that Require lets r have.
func granted(p Policy, r *http.Request) (scopes Scope) {
	p.Guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		for _, s := range []Scope{Read, Write, Admin, Maintain} {
			if Require(r.Context(), s) == nil {
				scopes |= s
			}
		}
	})).ServeHTTP(httptest.NewRecorder(), r)
	return scopes
}

func keyring(tokens ...Token) *Keyring {
	k := new(Keyring)
	k.Set("secret", tokens)
	return k
}

func TestATokenIsABearerTokenOrAPassword(t *testing.T) {
	for authorization, want := range map[string]Scope{
		"Bearer secret":          everything,
		"bearer secret":          everything,
		"Basic YW55OnNlY3JldA==": everything, // any:secret
		"Basic c2VjcmV0Og==":     0,          // secret:
		"Bearer secre":           0,
		"Bearer ":                0,
		"":                       0,
	} {
		p := Policy{Keyring: keyring(Token{"", Admin})}
		if got := granted(p, request(http.MethodPost, "localhost", "Authorization", authorization)); got != want {
			t.Errorf("%q: got scopes %04b, want %04b", authorization, got, want)
		}
	}
}

func TestScopesComeFromTheTokenAndTheListener(t *testing.T) {
	none, some := keyring(), keyring(Token{"r", Read}, Token{"w", Write}, Token{"a", Admin})
	for _, c := range []struct {
		policy      Policy
		host, token string
		want        Scope
	}{
		{Policy{Loopback: true, Anonymous: UntilTokens, Keyring: none}, "localhost", "", Read | Write | Maintain},
		{Policy{Loopback: true, Anonymous: UntilTokens, Keyring: none}, "localhost", "wrong", Read | Write | Maintain},
		{Policy{Loopback: true, Anonymous: UntilTokens, Keyring: some}, "localhost", "", Maintain},
		{Policy{Loopback: true, Anonymous: UntilTokens, Keyring: some}, "page.example", "", 0},
		{Policy{Keyring: none}, "localhost", "", 0},
		{Policy{Keyring: some}, "metrics.example", "r", Read},
		{Policy{Keyring: some}, "metrics.example", "w", Write},
		{Policy{Keyring: some}, "metrics.example", "a", everything},
		{Policy{Anonymous: Always, Keyring: some}, "localhost", "", Read | Write},
		{Policy{Anonymous: Always, Keyring: some}, "page.example", "wrong", 0},
	} {
		if got := granted(c.policy, request(http.MethodPost, c.host, "Authorization", "Bearer "+c.token)); got != c.want {
			t.Errorf("%+v: got scopes %04b", c, got)
		}
	}
	if err := Require(t.Context(), Read); !errors.Is(err, ErrUnauthenticated) {
		t.Errorf("with no guard: %v", err)
	}
}
