package server

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/rollcall-tsdb/rollcall/api/rollcallv1"
	"github.com/rollcall-tsdb/rollcall/internal/client"
	"github.com/rollcall-tsdb/rollcall/internal/dial"
)

const threeTokens = `tokens:
  - {token: sesame-read, scopes: [read]}
  - {token: sesame-write, scopes: [write]}
  - {token: sesame-admin, scopes: [admin]}
`

func startWithOptions(t *testing.T, opts Options) *instance {
	t.Helper()
	s := &instance{t: t, client: &http.Client{Transport: &http.Transport{}}}
	s.launch(opts)
	return s
}

// viaLoopback is the URL of a port that listens on every address.
func viaLoopback(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return "http://127.0.0.1:" + port
}

func bearer(token string) []string { return []string{"Authorization", "Bearer " + token} }

func saveFile(t *testing.T, path string, text []byte) {
	t.Helper()
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestEachRouteNeedsItsScope(t *testing.T) {
	opts := options(t, threeTokens)
	opts.Listen, opts.OpenTSDBListen, opts.OpenTSDBAllowAnonymous = ":0", ":0", true
	s := startWithOptions(t, opts)
	main, put := viaLoopback(s.Addr()), viaLoopback(s.OpenTSDBAddr())
	for scope, routes := range map[string][]string{
		"read": {
			"GET /api/v1/query", "POST /api/v1/query_range", "GET /api/v1/labels", "GET /api/v1/label/a/values", "GET /api/v1/series", "GET /api/v1/metadata",
			"GET /api/v1/status/tsdb", "POST /api/v1/read", "GET /v1/rollups", "GET /v1/query", "GET /v1/partitions", "GET /v1/status", "GET /metrics",
		},
		"write": {
			"POST /api/v1/write", "POST /api/v1/events", "POST /api/put", "POST /v1/rollups", "POST /v1/write", "POST /v1/imports",
			"POST " + put + "/api/put", "POST " + put + "/api/metadata/put",
		},
		"admin": {
			"POST /v1/admin/compact", "POST /v1/admin/compact?expire=now", "POST /v1/admin/dry-run", "POST /v1/admin/delete",
			"POST /api/v1/admin/tsdb/delete_series", "POST /v1/imports?replace=true", "GET /debug/pprof/cmdline",
		},
	} {
		for _, route := range routes {
			method, target, _ := strings.Cut(route, " ")
			if strings.HasPrefix(target, "/") {
				target = main + target
			}
			if r := s.send(method, target, nil).expect(http.StatusUnauthorized); r.header.Get("WWW-Authenticate") == "" {
				t.Errorf("%s does not ask for a token", route)
			}
			s.send(method, target, nil, bearer("sesame")...).expect(http.StatusUnauthorized)
			for _, held := range []string{"read", "write", "admin"} {
				r := s.send(method, strings.Replace(target, "//", "//anyone:sesame-"+held+"@", 1), nil)
				admitted := r.status < http.StatusUnauthorized || r.status == http.StatusUnprocessableEntity
				if want := held == scope || held == "admin"; admitted != want || !want && r.status != http.StatusForbidden || strings.Contains(r.body, "sesame") {
					t.Errorf("%s with the scope %s: %d %s", route, held, r.status, r.body)
				}
			}
		}
	}
	for _, probe := range []string{"/-/ready", "/-/healthy"} {
		s.send(http.MethodGet, main+probe, nil, "Host", "metrics.example").expect(http.StatusOK)
	}
	s.converse("put line 100 1\n")
	s.send(http.MethodGet, main+"/api/v1/label/__name__/values", nil, append(bearer("sesame-read"), "Host", "metrics.example")...).expectData(`["line"]`)

	for token, want := range map[string]codes.Code{"": codes.Unauthenticated, "sesame-write": codes.PermissionDenied, "sesame-admin\n": codes.OK} {
		conn := must(dial.Server(client.Client{URL: main, Token: token}))
		if _, err := rollcallv1.NewAdminServiceClient(conn).Compact(t.Context(), &rollcallv1.CompactRequest{}); status.Code(err) != want {
			t.Errorf("gRPC with %q: got %v, want %v", token, err, want)
		}
		conn.Close()
	}

	must(client.Client{URL: main, Token: "sesame-read\n"}.Post(t.Context(), "/api/v1/labels", http.Header{}, nil)).Close()

	s.mustReload("") // revoking every token opens nothing
	s.send(http.MethodGet, main+"/api/v1/labels", nil, bearer("sesame-read")...).expect(http.StatusUnauthorized)
	s.send(http.MethodGet, main+"/api/v1/labels", nil, bearer(s.token())...).expect(http.StatusOK)
}

func TestAnonymousCallersOffLoopbackCannotAdminister(t *testing.T) {
	opts := options(t, threeTokens)
	opts.Listen, opts.AllowAnonymous = ":0", true
	s := startWithOptions(t, opts)
	main := viaLoopback(s.Addr())
	s.send(http.MethodPost, main+"/api/put", putPoint).expect(http.StatusNoContent)
	s.send(http.MethodGet, main+"/api/v1/labels", nil).expectData(`["__name__","a"]`)
	for _, path := range []string{"/v1/admin/compact", "/v1/admin/dry-run"} {
		s.send(http.MethodPost, main+path, []byte("{}")).expect(http.StatusUnauthorized)
		s.send(http.MethodPost, main+path, []byte("{}"), bearer("sesame-admin")...).expect(http.StatusOK)
	}
}

func TestTokensCloseLoopbackTooAndFollowReloads(t *testing.T) {
	var log bytes.Buffer
	opts := options(t, "")
	opts.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s, file := startWithOptions(t, opts), filepath.Join(t.TempDir(), "reader.token")
	configuration := "tokens: [{scopes: [read], file: " + strconv.Quote(file) + "}]"
	expectReaders := func(readers ...string) {
		t.Helper()
		for _, token := range []string{"", "sesame-1", "sesame-2", "sesame-admin"} {
			if got := s.send(http.MethodGet, "/api/v1/labels", nil, bearer(token)...).status == http.StatusOK; got != slices.Contains(readers, token) {
				t.Errorf("%q may read: %v", token, got)
			}
		}
	}
	saveFile(t, file, []byte("sesame-1\n"))
	s.mustReload(configuration)
	expectReaders("sesame-1")
	s.send(http.MethodPost, "/api/put", putPoint).expect(http.StatusUnauthorized)
	s.send(http.MethodPost, "/v1/admin/dry-run", []byte("{}")).expect(http.StatusUnauthorized)
	s.compact()

	saveFile(t, file, nil)
	if s.reloadText(configuration) == nil {
		t.Error("an empty token was loaded")
	}
	expectReaders("sesame-1")

	saveFile(t, file, []byte("sesame-2"))
	saveFile(t, filepath.Join(opts.DataDir, "admin.token"), []byte("sesame-admin"))
	s.mustReload(configuration)
	expectReaders("sesame-2", "sesame-admin")
	metrics := s.send(http.MethodGet, "/metrics", nil, bearer("sesame-2")...).expect(http.StatusOK).body

	s.mustReload("")
	expectReaders("", "sesame-1", "sesame-2", "sesame-admin")
	if s.shutDown(); strings.Contains(log.String()+metrics, "sesame") {
		t.Errorf("a token is in the log or the metrics:\n%s", &log)
	}
}

func TestStreamsEndWithTheirToken(t *testing.T) {
	s := start(t, threeTokens)
	conn, ctx := s.stockConn(), metadata.AppendToOutgoingContext(t.Context(), bearer("sesame-admin")...)
	writes := must(rollcallv1.NewWriteServiceClient(conn).WriteStream(ctx))
	write := func(name string) error {
		_ = writes.Send(&rollcallv1.WriteRequest{Series: list(pbSeries(longAgo, 1, name))})
		_, err := writes.Recv()
		return err
	}
	s.mustReload(threeTokens)
	expectCode(t, write("before"), codes.OK, "")

	// Once more has been sent than a connection buffers, the server is reading it.
	body, sender := io.Pipe()
	go func() {
		must(io.WriteString(sender, "put imported 1600000000 1 a=b\n"+strings.Repeat("#"+strings.Repeat(" ", 1023)+"\n", 16<<10)))
		s.mustReload("tokens: [{token: sesame-other, scopes: [admin]}]")
		sender.Close()
	}()
	reply, err := s.client.Post("http://anyone:sesame-admin@"+s.Addr()+"/v1/imports", "", body)
	if err != nil {
		t.Fatal(err)
	}
	if reply.Body.Close(); reply.StatusCode != http.StatusUnauthorized {
		t.Errorf("the import got %s", reply.Status)
	}
	expectCode(t, write("after"), codes.Unauthenticated, "token")
	s.send(http.MethodGet, "/api/v1/label/__name__/values", nil, bearer("sesame-other")...).expectData(`["before"]`)
}

// issueCertificate writes a new self-signed certificate, and returns a client that trusts it alone.
func issueCertificate(t *testing.T, opts Options) client.Client {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))})
	trusting := client.Client{CAFile: filepath.Join(t.TempDir(), "ca.pem")}
	saveFile(t, trusting.CAFile, certificate)
	saveFile(t, opts.TLSCert, certificate)
	saveFile(t, opts.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}))
	return trusting
}

func TestTLSServesEveryProtocolAndFollowsReloads(t *testing.T) {
	opts := options(t, "")
	opts.TLSCert, opts.TLSKey = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	expectRefusal(t, opts, "cert.pem")
	first := issueCertificate(t, opts)
	s := startWithOptions(t, opts)
	trusts := func(c client.Client) bool {
		c.URL = "https://" + s.Addr()
		body, err := c.Post(t.Context(), "/api/v1/labels", http.Header{}, nil)
		if _, distrust := errors.AsType[*tls.CertificateVerificationError](err); distrust {
			return false
		}
		return must(body, err).Close() == nil
	}
	if !trusts(first) || trusts(client.Client{}) {
		t.Error("only a client that has the certificate should trust the server")
	}
	s.send(http.MethodGet, "/api/v1/labels", nil).expect(http.StatusBadRequest, "HTTPS")

	trust := must(first.TLSConfig())
	conn := must(dial.Server(client.Client{URL: "https://" + s.Addr(), CAFile: first.CAFile}))
	must(grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}))
	conn.Close()
	plain := must(dial.Server(client.Client{URL: "http://" + s.Addr()}))
	defer plain.Close()
	if _, err := grpc_health_v1.NewHealthClient(plain).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}); !strings.Contains(fmt.Sprint(dial.Explain(err)), "https://") {
		t.Errorf("without TLS: %v", err)
	}

	lines := must(tls.Dial("tcp", s.OpenTSDBAddr(), trust))
	defer lines.Close()
	must(io.WriteString(lines, "put secure 100 1\nexit\n"))
	must(io.ReadAll(lines))
	s.converse("put plain 100 1\n")
	s.client.Transport = &http.Transport{TLSClientConfig: trust}
	s.send(http.MethodPost, "https://"+s.OpenTSDBAddr()+"/api/put", putPoint).expect(http.StatusNoContent)
	s.send(http.MethodGet, "https://"+s.Addr()+"/api/v1/label/__name__/values", nil).expectData(`["m","plain","secure"]`)

	second := issueCertificate(t, opts)
	s.mustReload("")
	saveFile(t, opts.TLSKey, nil)
	if s.reloadText("") == nil || trusts(first) || !trusts(second) {
		t.Error("the server should have the last certificate that came with its key")
	}
}
