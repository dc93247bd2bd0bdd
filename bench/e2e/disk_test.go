package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

func dataFolder(rollcall *server.Server) string { return filepath.Join(rollcall.Dir, "data") }

// inOwnMounts runs the test again in a process that has a mount namespace of its own, so
// that no mount can outlive it. It reports whether this is that process.
func inOwnMounts(t *testing.T) bool {
	t.Helper()
	const marker = "ROLLCALL_TEST_OWN_MOUNTS=1"
	if slices.Contains(os.Environ(), marker) {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$", "-rollcall="+binaryOf(t, server.Rollcall), fmt.Sprint("-seed=", *seed))
	cmd.Env = append(os.Environ(), marker)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER,
		Unshareflags: syscall.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:    syscall.SIGKILL,
	}
	output, err := cmd.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		t.Fatalf("%s", output)
	}
	if err != nil || bytes.Contains(output, []byte("--- SKIP")) {
		t.Skipf("this test needs to mount a tmpfs in a user namespace, which is not allowed here: %v\n%s", err, output)
	}
	return false
}

// fillDisk makes a file that takes all the room that is left.
func fillDisk(t *testing.T, path string) {
	t.Helper()
	if err := os.WriteFile(path, make([]byte, volumeBytes), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
}

const volumeBytes = 64 << 20

// A meter writes samples that do not compress, and remembers those that got a 2xx.
type meter struct {
	rollcall     *server.Server
	rng          *rand.Rand
	now          time.Time
	acknowledged series.Set
}

func (m *meter) write(t *testing.T) reply {
	t.Helper()
	m.now = m.now.Add(time.Minute)
	batch, points := make(series.Set, 200), make([]string, 200)
	for i := range batch {
		batch[i].Labels = series.Labels{series.NameLabel: "reading", "n": fmt.Sprint(i)}
		batch[i].Append(m.now.UnixMilli(), m.rng.NormFloat64())
		points[i] = fmt.Sprintf(`{"metric": "reading", "timestamp": %d, "value": %v, "tags": {"n": "%d"}}`, m.now.UnixMilli(), batch[i].Values[0], i)
	}
	got, err := exchange(t.Context(), m.rollcall.URL()+"/api/put", []byte("["+strings.Join(points, ",")+"]"))
	switch must(t, err); {
	case got.status == http.StatusNoContent:
		m.acknowledged = append(m.acknowledged, batch...)
	case got.status != http.StatusServiceUnavailable || got.header.Get("Retry-After") == "":
		t.Fatalf("a write got %v, want 204 or a 503 with Retry-After", got)
	}
	return got
}

// writeUntil writes until it gets a status.
func (m *meter) writeUntil(t *testing.T, status int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	must(t, m.rollcall.Await(ctx, fmt.Sprint("a ", status), time.Millisecond, func(context.Context) (bool, error) { return m.write(t).status == status, nil }))
}

func (m *meter) requireAll(t *testing.T) {
	t.Helper()
	if lost := m.acknowledged.Missing(ask(t, m.rollcall, promapi.Instant("reading[60d]", time.Now())).Series); lost > 0 {
		t.Fatalf("%d of %d acknowledged samples are lost or changed", lost, m.acknowledged.Samples())
	}
}

func (m *meter) delete(t *testing.T, n string) {
	t.Helper()
	token, err := os.ReadFile(filepath.Join(dataFolder(m.rollcall), "admin.token"))
	must(t, err)
	target := m.rollcall.URL() + "/api/v1/admin/tsdb/delete_series?" + url.Values{"match[]": {`{n="` + n + `"}`}}.Encode()
	requireStatus(t, http.StatusNoContent, target, nil, "Authorization", "Bearer "+strings.TrimSpace(string(token)))
	m.acknowledged = slices.DeleteFunc(m.acknowledged, func(s series.Series) bool { return s.Labels["n"] == n })
}

// https://github.com/prometheus/prometheus/issues/13027
func TestAFullDiskStopsOnlyWritesAndOnlyWhileItIsFull(t *testing.T) {
	if t.Logf("-seed %d", *seed); !inOwnMounts(t) {
		return
	}
	rollcall := prepare(t, server.Rollcall)
	volume := dataFolder(rollcall)
	must(t, os.Mkdir(volume, 0o700))
	if err := syscall.Mount("tmpfs", volume, "tmpfs", 0, fmt.Sprint("size=", volumeBytes)); err != nil {
		t.Skipf("mount: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(volume, syscall.MNT_DETACH)) })
	must(t, rollcall.Start(t.Context()))
	m := &meter{rollcall: rollcall, rng: rand.New(rand.NewPCG(*seed, 0)), now: time.Now().AddDate(0, 0, -30)}
	m.writeUntil(t, http.StatusNoContent)
	must(t, rollcall.Compact(t.Context()))

	ballast := filepath.Join(volume, "ballast")
	for n, whileFull := range []func(){
		func() {},
		func() { must(t, rollcall.Restart(t.Context())) },
		func() { rollcall.Kill(); must(t, rollcall.Start(t.Context())) },
	} {
		for range 20 {
			m.writeUntil(t, http.StatusNoContent)
		}
		fillDisk(t, ballast)
		m.writeUntil(t, http.StatusServiceUnavailable)
		whileFull()
		m.writeUntil(t, http.StatusServiceUnavailable)
		m.requireAll(t)
		m.delete(t, fmt.Sprint(n))
		if left := ask(t, rollcall, promapi.Instant(fmt.Sprintf(`reading{n="%d"}[60d]`, n), time.Now())); !left.Empty() {
			t.Errorf("%d deleted samples are still there", left.Series.Samples())
		}
		must(t, os.Remove(ballast))
		m.writeUntil(t, http.StatusNoContent)
	}
	inEveryState(t, rollcall, m.requireAll)
}
