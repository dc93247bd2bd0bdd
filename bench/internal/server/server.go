// Package server builds, starts, measures and stops the real programs:
// Rollcall, Prometheus and VictoriaMetrics. It also gets the agents that tests run.
//
// A [Server] is a folder, two loopback ports and, while it runs, a process. The
// folder and the ports outlive the process, so a server can be killed and
// started again under a sender that keeps writing. What the three programs do
// differently (flags, how to flush and merge, which files count as data) is in
// one driver each. CPU and memory come from /proc, so this needs Linux.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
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
	System System
	// Addr serves HTTP, and PutAddr takes put lines.
	Addr, PutAddr string
	// Dir holds the data folder, the configuration file and the log.
	Dir string
	// Detach lets the process outlive this one. Set it before Start.
	Detach bool
	// Flags are added to the command line.
	Flags []string

	driver     driver
	binary     string
	configured bool
	cmd        *exec.Cmd
	exited     chan struct{}
}

// New prepares a server in dir, which must exist, without starting it.
func New(system System, binary, dir string) (*Server, error) {
	s := &Server{System: system, Dir: dir, driver: drivers[system], binary: binary}
	for _, addr := range []*string{&s.Addr, &s.PutAddr} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		// Held until both are chosen, so that they differ.
		defer func() { _ = listener.Close() }()
		*addr = listener.Addr().String()
	}
	s.Client = promapi.NewClient(s.URL())
	// Prometheus needs a configuration file even when it has nothing to say.
	return s, os.WriteFile(s.configPath(), nil, 0o600)
}

// URL is the base of the server's HTTP endpoints.
func (s *Server) URL() string { return "http://" + s.Addr }

// PID identifies the process that was started last.
func (s *Server) PID() int { return s.cmd.Process.Pid }

func (s *Server) dataDir() string    { return filepath.Join(s.Dir, "data") }
func (s *Server) configPath() string { return filepath.Join(s.Dir, "config.yml") }
func (s *Server) logPath() string    { return filepath.Join(s.Dir, "log") }

// Configure sets the configuration file for the next start or reload.
func (s *Server) Configure(yaml string) error {
	s.configured = true
	return os.WriteFile(s.configPath(), []byte(yaml), 0o600)
}

// Start runs the program and waits until it is ready.
func (s *Server) Start(ctx context.Context) error {
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(s.binary, append(s.driver.args(s), s.Flags...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.Dir, log, log
	// In a group of its own, an interrupt at the terminal reaches only us.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if s.Detach {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // The outcome stays in cmd.ProcessState.
		close(exited)
	}()
	err = s.Await(ctx, "readiness", 5*time.Millisecond, func(ctx context.Context) (bool, error) {
		_, err := s.Call(ctx, http.MethodGet, "/-/ready", "")
		return err == nil, nil
	})
	if err != nil {
		s.Kill()
	}
	return err
}

// Stop asks for a clean stop, and fails unless the program exits with 0.
func (s *Server) Stop() error {
	if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop %s: %w", s.System, err)
	}
	select {
	case <-s.exited:
	case <-time.After(2 * time.Minute):
		s.Kill()
	}
	if !s.cmd.ProcessState.Success() {
		return fmt.Errorf("stop %s: %v", s.System, s.cmd.ProcessState)
	}
	return nil
}

// Kill sends SIGKILL, if the program runs, and waits until it is gone.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill() // It fails only if the process has ended.
		<-s.exited
	}
}

// Restart stops the program cleanly and starts it again.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.Start(ctx)
}

// LogTail returns the end of what the program has printed.
func (s *Server) LogTail() string {
	log, err := os.ReadFile(s.logPath())
	if err != nil {
		return err.Error()
	}
	return string(log[max(0, len(log)-4096):])
}

// Await polls done until it is true or fails, the program exits, or a quarter
// of an hour has passed.
func (s *Server) Await(ctx context.Context, what string, every time.Duration, done func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	for {
		ok, err := done(ctx)
		if ok && err == nil {
			return nil
		}
		if err == nil {
			select {
			case <-time.After(every):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			case <-s.exited:
				err = errors.New(s.cmd.ProcessState.String())
			}
		}
		return fmt.Errorf("%s: waiting for %s: %w", s.System, what, err)
	}
}

func (s *Server) post(ctx context.Context, path string) error {
	_, err := s.Call(ctx, http.MethodPost, path, "")
	return err
}
