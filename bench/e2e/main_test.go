package e2e

import (
	"context"
	"errors"
	"flag"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

var (
	prebuilt = flag.String("rollcall", "", "absolute path of a binary to test instead of building one")
	checkout server.Checkout
	binaries = map[server.System]string{}
)

func TestMain(m *testing.M) {
	flag.Parse()
	binaries[server.Rollcall] = *prebuilt
	var err error
	if checkout, err = server.FindCheckout(context.Background()); err != nil {
		log.Fatal(err)
	}
	m.Run()
	// go test cannot see that the product's source is an input, and would replay
	// an old pass. It does not cache a test that opened a file just changed.
	if err := errors.Join(os.MkdirAll(checkout.BinDir(), 0o755), os.WriteFile(stampPath(), nil, 0o644)); err != nil {
		log.Fatal(err)
	}
}

func stampPath() string { return filepath.Join(checkout.BinDir(), "tested") }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func binaryOf(t *testing.T, system server.System) string {
	t.Helper()
	_, _ = os.ReadFile(stampPath()) // Only the attempt matters; see TestMain.
	if binaries[system] == "" {
		binary, err := checkout.Build(t.Context(), system)
		must(t, err)
		binaries[system] = binary
	}
	return binaries[system]
}

// prepare returns a server that is not started yet and ends with the test.
func prepare(t *testing.T, system server.System) *server.Server {
	t.Helper()
	s, err := server.New(system, binaryOf(t, system), t.TempDir())
	must(t, err)
	t.Cleanup(func() {
		s.Kill()
		if t.Failed() {
			t.Logf("the log of %s ends:\n%s", system, s.LogTail())
		}
	})
	return s
}

func start(t *testing.T, system server.System) *server.Server {
	t.Helper()
	s := prepare(t, system)
	must(t, s.Start(t.Context()))
	return s
}

func startWith(t *testing.T, system server.System, recording series.Set) *server.Server {
	t.Helper()
	s := start(t, system)
	must(t, load.Replay(t.Context(), s.URL(), recording))
	return s
}

func dataFile(t *testing.T, name string) string {
	t.Helper()
	path := checkout.DataFile(name)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("this test needs real data: %v", err)
	}
	return path
}

func hostRecording(t *testing.T) series.Set {
	t.Helper()
	recording, err := series.ReadFile(dataFile(t, "docker-host.jsonl.gz"))
	must(t, err)
	return recording
}

func inEveryState(t *testing.T, rollcall *server.Server, check func(*testing.T)) {
	t.Helper()
	t.Run("as written", check)
	must(t, rollcall.Compact(t.Context()))
	t.Run("compacted", check)
	must(t, rollcall.Restart(t.Context()))
	t.Run("restarted", check)
}

func ask(t *testing.T, s *server.Server, request promapi.Request) promapi.Answer {
	t.Helper()
	answer, err := s.Ask(t.Context(), request)
	must(t, err)
	return answer
}

// expectation is a request with the answer that Prometheus gave.
type expectation struct {
	request promapi.Request
	answer  promapi.Answer
	near    promapi.Tolerance
}

func requireAnswers(t *testing.T, rollcall *server.Server, expected []expectation) {
	t.Helper()
	inEveryState(t, rollcall, func(t *testing.T) {
		for _, e := range expected {
			got, err := rollcall.Ask(t.Context(), e.request)
			if err != nil {
				t.Error(err)
			} else if err := promapi.Diff(got, e.answer, e.near); err != nil {
				t.Errorf("%v: %v", e.request, err)
			}
		}
	})
}
