package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// manualSection returns the text under a heading of the page on sending data.
func manualSection(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(string(checkout), "docs", "sending-data.md"))
	must(t, err)
	_, rest, found := strings.Cut(string(page), "# "+heading+"\n")
	if !found {
		t.Fatalf("the manual has no heading %q", heading)
	}
	section, _, _ := strings.Cut(rest, "\n#")
	return section
}

// documentedSetup returns the block of code under a heading, with the ports of
// these addresses in place of the default ones.
func documentedSetup(t *testing.T, heading, addr, putAddr string) string {
	t.Helper()
	_, fenced, _ := strings.Cut(manualSection(t, heading), "```")
	_, code, _ := strings.Cut(fenced, "\n")
	code, _, _ = strings.Cut(code, "```")
	port := func(addr string) string {
		_, port, err := net.SplitHostPort(addr)
		must(t, err)
		return port
	}
	setup := strings.NewReplacer("9201", port(addr), "4242", port(putAddr)).Replace(code)
	if setup == code {
		t.Fatalf("the set-up under %q names neither port:\n%s", heading, code)
	}
	return setup
}

// watchWrites returns an address that passes requests on to Rollcall unchanged.
// The test fails unless each has this type and encoding, and gets a 204 or,
// during a restart, a 503.
func watchWrites(t *testing.T, rollcall *server.Server, contentType, encoding string) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: rollcall.Addr})
	proxy.ModifyResponse = func(resp *http.Response) error {
		sent := resp.Request.Header
		refused := resp.StatusCode != http.StatusNoContent && resp.StatusCode != http.StatusServiceUnavailable
		if refused || sent.Get("Content-Type") != contentType || sent.Get("Content-Encoding") != encoding {
			t.Errorf("got %s for %v; want 204 for type %q and encoding %q", resp.Status, sent, contentType, encoding)
		}
		return nil
	}
	watcher := httptest.NewServer(proxy)
	t.Cleanup(watcher.Close)
	return watcher.Listener.Addr().String()
}

// launch runs an agent in dir until the function that it returns is called or
// the test ends. It then asks for a clean stop, and waits.
func launch(t *testing.T, dir, binary string, args ...string) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var output strings.Builder
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 20*time.Second
	stop = sync.OnceFunc(func() {
		cancel()
		_ = cmd.Wait() // What it sent is the outcome.
	})
	must(t, cmd.Start())
	t.Cleanup(func() {
		if stop(); t.Failed() {
			t.Logf("%s printed:\n%s", filepath.Base(binary), &output)
		}
	})
	return stop
}

// configure returns a new folder with one file in it.
func configure(t *testing.T, name, content string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	return dir
}

// eventually fails with check's last error unless it passes within half a minute.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	err := check()
	for deadline := time.Now().Add(30 * time.Second); err != nil && time.Now().Before(deadline); err = check() {
		time.Sleep(100 * time.Millisecond)
	}
	must(t, err)
}

// awaitSamples waits until a series has a few samples.
func awaitSamples(t *testing.T, s *server.Server, selector string) {
	t.Helper()
	awaitAnswer(t, s, fmt.Sprintf("count_over_time(%s[1h]) >= 3", selector))
}
