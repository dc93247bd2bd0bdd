// Package server builds, starts, measures and stops the real programs:
// Rollcall, Prometheus and VictoriaMetrics. It also gets the agents that tests run.
//
// A [Server] is a folder, two loopback ports and, while it runs, a process. The
// folder and the ports outlive the process, so a server can be killed and
// started again under a sender that keeps writing. What the three programs do
// differently (flags, how to flush and merge, which files count as data) is in
// one driver each. A [Cluster] is several Rollcall servers with the NATS and S3
// servers that they share, each a [Process] that can be made to fail.
// CPU and memory come from /proc, so this needs Linux.
package server

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
)

// System names one of the programs.
type System string

// The systems, spelt as on the command line.
const (
	Rollcall        System = "rollcall"
	Prometheus      System = "prometheus"
	VictoriaMetrics System = "victoriametrics"
)

// driver is what differs between the systems.
type driver interface {
	args(s *Server) []string
	// flush makes all that was written visible to queries.
	flush(ctx context.Context, s *Server) error
	// compact brings the data into the form in which it is kept for good.
	compact(ctx context.Context, s *Server) error
	diskBytes(ctx context.Context, s *Server) (int64, error)
	// putLinesCounter is the series in /metrics that counts put lines, if any.
	putLinesCounter() string
}

var drivers = map[System]driver{Rollcall: rollcall{}, Prometheus: prometheus{}, VictoriaMetrics: victoriaMetrics{}}

// Server is one instance of a system.
type Server struct {
	*promapi.Client
	Process
	System System
	// Addr serves HTTP, and PutAddr takes put lines.
	Addr, PutAddr string
	// Flags are added to the command line.
	Flags []string

	driver     driver
	binary     string
	configured bool
}

// New prepares a server in dir, which must exist, without starting it.
func New(system System, binary, dir string) (*Server, error) {
	s := &Server{Process: Process{Dir: dir, name: string(system)}, System: system, driver: drivers[system], binary: binary}
	if err := ChooseAddrs(&s.Addr, &s.PutAddr); err != nil {
		return nil, err
	}
	s.Client = promapi.NewClient(s.URL())
	// Prometheus needs a configuration file even when it has nothing to say.
	return s, os.WriteFile(s.configPath(), nil, 0o600)
}

// URL is the base of the server's HTTP endpoints.
func (s *Server) URL() string { return "http://" + s.Addr }

func (s *Server) configPath() string { return filepath.Join(s.Dir, "config.yml") }

// Configure sets the configuration file for the next start or reload.
func (s *Server) Configure(yaml string) error {
	s.configured = true
	return os.WriteFile(s.configPath(), []byte(yaml), 0o600)
}

// Start runs the program and waits until it is ready.
func (s *Server) Start(ctx context.Context) error {
	if err := s.Launch(s.binary, append(s.driver.args(s), s.Flags...)...); err != nil {
		return err
	}
	return s.awaitStart(ctx, time.Millisecond, http.MethodGet, s.URL()+"/-/ready")
}

// Restart stops the program cleanly and starts it again.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start(ctx)
}

func (s *Server) post(ctx context.Context, path string) error {
	_, err := s.Call(ctx, http.MethodPost, path, "")
	return err
}
