// Package access decides which HTTP requests a listener lets in.
//
// Reads and writes need no credentials, so the danger is a web page that borrows
// the network position of someone's browser. It has two ways in. It can send a
// request from its own origin, which the browser marks as such. Or it can point
// its own DNS name at the server and become the same origin, but then that name
// is in the Host header. A Policy refuses both, and guards administration with
// a token.
package access

import (
	"crypto/subtle"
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
	// Hosts are further names that clients may call the server by; "*" is any name.
	Hosts []string
	// AdminToken opens the admin endpoints. If it is empty, nothing does.
	AdminToken string
}

// Guard refuses requests that a web page on another origin could have made.
func (p Policy) Guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if host := (&url.URL{Host: r.Host}).Hostname(); !p.knows(host) {
			http.Error(w, fmt.Sprintf("unknown host name %q: if it is this server's, start the server with --allow-host=%s", host, host), http.StatusForbidden)
			return
		}
		// The library lets every GET pass, but a page could learn from how long a
		// query takes. So only following a link is exempt.
		checked := http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}
		if r.Header.Get("Sec-Fetch-Dest") == "document" {
			checked.Method = r.Method
		}
		if err := origins.Check(&checked); err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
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

// RequireAdmin reports whether r carries the admin token, as a bearer token or a
// basic-auth password. If not, it has answered 401.
func (p Policy) RequireAdmin(w http.ResponseWriter, r *http.Request) bool {
	if p.AdminToken != "" && subtle.ConstantTimeCompare([]byte(credential(r)), []byte(p.AdminToken)) == 1 {
		return true
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="rollcall"`)
	http.Error(w, "this needs the token in the data folder's admin.token, as a bearer token or a basic-auth password", http.StatusUnauthorized)
	return false
}

func credential(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	_, password, _ := r.BasicAuth()
	return password
}
