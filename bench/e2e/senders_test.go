package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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

// A deployment is a folder with a copy of deploy/, in which the secrets have
// been made. The tests run its files with other addresses, paths and intervals.
type deployment string

func newDeployment(t *testing.T) deployment {
	t.Helper()
	root := t.TempDir()
	output(t, string(checkout), "sh", "-c", `tar -c --exclude=secrets deploy | tar -x -C "$0" && ln -s "$PWD/grafana" "$0"`, root)
	output(t, root, "deploy/make-secrets")
	return deployment(filepath.Join(root, "deploy"))
}

func (d deployment) path(name string) string { return filepath.Join(string(d), name) }

func (d deployment) token(t *testing.T, scope string) string {
	t.Helper()
	return d.read(t, "secrets/"+scope+".token")
}

// read returns a file's text, with each old text replaced by the new one that follows it.
func (d deployment) read(t *testing.T, name string, oldAndNew ...string) string {
	t.Helper()
	text, err := os.ReadFile(d.path(name))
	must(t, err)
	for pair := range slices.Chunk(oldAndNew, 2) {
		if !strings.Contains(string(text), pair[0]) {
			t.Fatalf("%s no longer has %q", name, pair[0])
		}
	}
	return strings.NewReplacer(oldAndNew...).Replace(string(text))
}

// folder returns a new folder with the secrets, the alerts and these files, whose names and texts alternate.
func (d deployment) folder(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	d.furnish(t, dir)
	for file := range slices.Chunk(files, 2) {
		must(t, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600))
	}
	return dir
}

// furnish gives a folder what the configurations expect beside them.
func (d deployment) furnish(t *testing.T, dir string) {
	t.Helper()
	for _, name := range []string{"secrets", "alerts.yml"} {
		must(t, os.Symlink(d.path(name), filepath.Join(dir, name)))
	}
}

// startRollcall starts a server with rollcall.yml, and so with tokens.
func (d deployment) startRollcall(t *testing.T) *server.Server {
	t.Helper()
	s := prepare(t, server.Rollcall)
	d.furnish(t, s.Dir)
	s.Token = d.token(t, "admin")
	must(t, s.Configure(d.read(t, "rollcall.yml")))
	must(t, s.Start(t.Context()))
	return s
}

func portOf(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

// unusedAddr returns an address on loopback that nothing listens on.
func unusedAddr(t *testing.T) (addr string) {
	t.Helper()
	must(t, server.ChooseAddrs(&addr))
	return addr
}

// toolsFirst is a PATH for scripts that call the programs which the tests build.
func toolsFirst() string { return "PATH=" + checkout.BinDir() + ":" + os.Getenv("PATH") }

// needs skips the test for want of a program, but fails it in CI.
func needs(t *testing.T, what string, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("this test needs %s: %v", what, err)
	}
	must(t, err)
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
