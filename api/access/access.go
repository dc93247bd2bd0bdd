// Package access decides who may do what.
//
// [Policy.Guard] stands in front of a listener's handler. It puts the caller in the
// request's context. Each route and RPC then names the scope that it needs, with
// [Require], which goes by the caller's token, if any, and by what the listener
// grants to anyone. A context that no Guard has seen has no scope.
//
// Where no token is needed, the danger is a web page that borrows the network
// position of someone's browser. It has two ways in. It can send a request from its
// own origin, which the browser marks as such. Or it can point its own DNS name at
// the server and become the same origin, but then that name is in the Host header.
// Guard refuses both.
package access

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A Policy is the access rules of one listener.
type Policy struct {
	// Loopback tells that only this machine can reach the listener.
	Loopback bool
	// Anonymous tells when a caller with no token may read and write.
	Anonymous Anonymous
	// Hosts are further names that clients may call the server by; "*" is any name.
	Hosts []string
	// Keyring holds the tokens. If it is nil, there are none.
	Keyring *Keyring
}

// Anonymous is a rule for callers with no token.
type Anonymous int

// A listener admits them never, for as long as no tokens are configured, or always.
const (
	Never Anonymous = iota
	UntilTokens
	Always
)

// Guard identifies the caller, and refuses requests that a web page on another origin could have made.
func (p Policy) Guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		secret, host := credential(r), (&url.URL{Host: r.Host}).Hostname()
		identify := identifier(func() (caller, error) { return p.identify(secret, host) })
		_, err := identify()
		if err == nil {
			// The library lets every GET pass, but a page could learn from how long a
			// query takes. So only following a link is exempt.
			checked := http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}
			if r.Header.Get("Sec-Fetch-Dest") == "document" {
				checked.Method = r.Method
			}
			err = origins.Check(&checked)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, identify)))
	})
}

func (p Policy) identify(secret, host string) (caller, error) {
	keys := p.Keyring.load()
	who := caller{presented: secret != "", scopes: keys.scopesOf(secret)}
	who.known = who.scopes != 0
	open := p.Anonymous == Always || p.Anonymous == UntilTokens && !keys.configured
	// A page that rebinds a name has no token, so a caller that has one may use any name.
	if !who.known && !p.knows(host) {
		if open {
			return who, fmt.Errorf("unknown host name %q: if it is this server's, start the server with --allow-host=%s", host, host)
		}
		return who, nil
	}
	if open {
		who.scopes |= Read | Write
	}
	if p.Loopback {
		who.scopes |= Maintain
	}
	return who, nil
}

// privateSuffixes end the names of containers and cluster services. Nobody can
// register them in public DNS.
var privateSuffixes = []string{".internal", ".local", ".svc", ".home.arpa"}

// knows reports whether host is a name that an outsider's DNS cannot control, or
// one that the operator vouches for.
func (p Policy) knows(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	endsWith := func(suffix string) bool { return strings.HasSuffix(host, suffix) }
	switch {
	case host == "", host == "localhost", endsWith(".localhost"), host == "host.docker.internal":
		return true
	case !p.Loopback && (!strings.Contains(host, ".") || slices.ContainsFunc(privateSuffixes, endsWith)):
		return true
	}
	return slices.ContainsFunc(p.Hosts, func(h string) bool { return h == "*" || strings.EqualFold(h, host) })
}

func credential(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	_, password, _ := r.BasicAuth()
	return password
}
