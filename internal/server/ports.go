package server

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"

	"github.com/rollcall-tsdb/rollcall/api"
	"github.com/rollcall-tsdb/rollcall/api/access"
	"github.com/rollcall-tsdb/rollcall/ingest/opentsdb"
	"github.com/rollcall-tsdb/rollcall/internal/connections"
)

// A port is a listener with the access rules that follow from its address.
type port struct {
	listener *connections.Listener
	policy   access.Policy
}

func (s *Server) listen() (err error) {
	o := s.opts
	s.mainPort, err = s.bind(o.Listen, o.AllowAnonymous || len(o.Config.Tokens) > 0,
		"put tokens in the configuration, or to let anyone read and write, add --allow-anonymous")
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if !s.mainPort.policy.Loopback && !o.AllowAnonymous {
		s.mainPort.policy.Anonymous = access.Never // also after a reload that revokes the last token
	}
	if o.OpenTSDBListen == "" {
		return nil
	}
	s.putPort, err = s.bind(o.OpenTSDBListen, o.OpenTSDBAllowAnonymous,
		"put lines cannot carry a token, so to let anyone send them, add --opentsdb-allow-anonymous")
	if err != nil {
		return fmt.Errorf("--opentsdb-listen: %w", err)
	}
	return nil
}

// bind listens on address, which must be loopback unless more is allowed.
func (s *Server) bind(address string, allowed bool, remedy string) (*port, error) {
	// Binding the resolved address makes sure that it is the one that was checked.
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	// A name that cannot be had is empty, which adds nothing.
	listenName, _, _ := net.SplitHostPort(address)
	machineName, _ := os.Hostname()
	policy := access.Policy{
		Loopback:  resolved.IP.IsLoopback(),
		Anonymous: access.UntilTokens,
		Hosts:     append([]string{listenName, machineName}, s.opts.AllowHosts...),
		Keyring:   &s.secrets.keyring,
	}
	if !policy.Loopback && !allowed {
		return nil, fmt.Errorf("%q is not a loopback address, so other machines could connect; %s", address, remedy)
	}
	if s.opts.AllowAnonymous {
		policy.Anonymous = access.Always
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, err
	}
	return &port{connections.Limit(listener, connections.DefaultLimits(s.opts.Memory), s.opts.Logger), policy}, nil
}

func (s *Server) serveHTTP(h http.Handler) {
	s.http = s.httpServer(s.mainPort, h)
	var l net.Listener = s.mainPort.listener
	if secure := s.secrets.tlsConfig("h2", "http/1.1"); secure != nil {
		l = tls.NewListener(l, secure)
	}
	s.serve(l, func() error { return api.Serve(s.http, l) })
}

func (s *Server) serveOpenTSDB() {
	s.openTSDB = opentsdb.NewServer(s.ingester, s.opts.Build.Version, s.opts.Logger)
	s.openTSDB.TLS = s.secrets.tlsConfig()
	l, web := s.putPort.listener.ForAnyProtocol(), s.httpServer(s.putPort, s.routes.OpenTSDBHandler())
	s.serve(l, func() error { return s.openTSDB.Serve(l, web) })
}

func (s *Server) httpServer(p *port, h http.Handler) *http.Server {
	server := p.listener.HTTPServer(p.policy.Guard(s.gate.admit(s.intake.Admit(h, "/v1/imports"))))
	server.ErrorLog = slog.NewLogLogger(s.opts.Logger.Handler(), slog.LevelWarn)
	return server
}

// serve runs an accept loop. Run hears of its end only if that comes before the stop.
func (s *Server) serve(l net.Listener, accept func() error) {
	go func() { s.failed <- fmt.Errorf("serve %s: %w", l.Addr(), accept()) }()
}
