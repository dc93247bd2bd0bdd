package server

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
)

// A Process is a program with a folder, which outlives each of its runs.
type Process struct {
	// Dir holds the data folder, the configuration file and the log.
	Dir string
	// Detach lets the process outlive this one. Set it before Start.
	Detach bool
	// Env, if set, replaces the environment.
	Env []string

	name   string
	cmd    *exec.Cmd
	exited chan struct{}
}

// chosenAddrs keeps a port from being given out again while its server is down.
var chosenAddrs sync.Map

// ChooseAddrs sets each to an address on loopback that nothing listens on. The
// ports lie below those that the kernel hands out, so they stay free across a restart.
func ChooseAddrs(addrs ...*string) (err error) {
	for tries := 0; len(addrs) > 0; tries++ {
		if tries == 1000 {
			return fmt.Errorf("find a free port: %w", err)
		}
		addr := fmt.Sprint("127.0.0.1:", 20_000+rand.IntN(12_000))
		if _, taken := chosenAddrs.LoadOrStore(addr, true); taken {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", addr); err == nil {
			_ = listener.Close() // Nothing has connected.
			*addrs[0], addrs = addr, addrs[1:]
		}
	}
	return nil
}

func (p *Process) dataDir() string { return filepath.Join(p.Dir, "data") }
func (p *Process) logPath() string { return filepath.Join(p.Dir, "log") }

// Name tells the process from the others of a cluster.
func (p *Process) Name() string { return p.name }

// PID identifies the process that was started last.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Launch runs a program in Dir, and does not wait for it.
func (p *Process) Launch(binary string, args ...string) error {
	log, err := os.OpenFile(p.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.Dir, p.Env, log, log
	// In a group of its own, an interrupt at the terminal reaches only us.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if p.Detach {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // The outcome stays in cmd.ProcessState.
		close(exited)
	}()
	return nil
}

// awaitStart polls until a request gets a 2xx, and kills the process if it never does.
func (p *Process) awaitStart(ctx context.Context, every time.Duration, method, url string) error {
	client := promapi.NewClient(url)
	err := p.Await(ctx, url, every, func(ctx context.Context) (bool, error) {
		_, err := client.Call(ctx, method, "", "")
		return err == nil, nil
	})
	if err != nil {
		p.Kill()
	}
	return err
}

// Stop asks for a clean stop, and fails unless the program exits with 0.
func (p *Process) Stop() error {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop %s: %w", p.name, err)
	}
	select {
	case <-p.exited:
	case <-time.After(2 * time.Minute):
		p.Kill()
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("stop %s: %v", p.name, p.cmd.ProcessState)
	}
	return nil
}

// Kill sends SIGKILL, if the program runs, and waits until it is gone.
func (p *Process) Kill() {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill() // It fails only if the process has ended.
		<-p.exited
	}
}

// Pause freezes the process, with its connections open, until Resume.
func (p *Process) Pause() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Resume lets a paused process go on.
func (p *Process) Resume() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

// Wipe kills the process and removes its data.
func (p *Process) Wipe() error {
	p.Kill()
	return os.RemoveAll(p.dataDir())
}

// Log returns what the program has printed in all its runs.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// LogTail returns the end of Log.
func (p *Process) LogTail() string {
	log := p.Log()
	return log[max(0, len(log)-4096):]
}

// Await polls done until it is true or fails, the program exits, or a quarter
// of an hour has passed.
func (p *Process) Await(ctx context.Context, what string, every time.Duration, done func(context.Context) (bool, error)) error {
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
			case <-p.exited:
				err = errors.New(p.cmd.ProcessState.String())
			}
		}
		return fmt.Errorf("%s: waiting for %s: %w", p.name, what, err)
	}
}
