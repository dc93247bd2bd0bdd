package server

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Checkout is the root of the Rollcall repository.
type Checkout string

// FindCheckout locates the repository from anywhere in the bench module.
func FindCheckout(ctx context.Context) (Checkout, error) {
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("go env GOMOD: %w", err)
	}
	module := filepath.Dir(strings.TrimSpace(string(goMod)))
	if _, err := os.Stat(filepath.Join(module, "peers", "go.mod")); err != nil {
		return "", fmt.Errorf("not in the bench module (try go run -C bench): %w", err)
	}
	return Checkout(filepath.Dir(module)), nil
}

// DataFile returns the path of a file of real data. These are kept beside the
// repository, so it may be missing.
func (c Checkout) DataFile(name string) string {
	return filepath.Join(string(c), "..", "shared", "data", name)
}

// BinDir is where Build puts the programs.
func (c Checkout) BinDir() string { return filepath.Join(string(c), "bench", "bin") }

// Build brings a system's binary up to date and returns its path. The peers'
// versions are those of the module in bench/peers.
func (c Checkout) Build(ctx context.Context, system System) (string, error) {
	binary := filepath.Join(c.BinDir(), string(system))
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", binary)
	cmd.Dir = filepath.Join(string(c), "bench", "peers")
	switch system {
	case Rollcall:
		cmd.Dir, cmd.Env = string(c), append(os.Environ(), "CGO_ENABLED=0")
		cmd.Args = append(cmd.Args, "./cmd/rollcall")
	case Prometheus:
		cmd.Args = append(cmd.Args, "-tags", "remove_all_sd", "github.com/prometheus/prometheus/cmd/prometheus")
	case VictoriaMetrics:
		// With cgo, as it is released: it then compresses with the C zstd.
		cmd.Args = append(cmd.Args, "github.com/VictoriaMetrics/VictoriaMetrics/app/victoria-metrics")
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", system, err, output)
	}
	return binary, nil
}
