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

const peersModule = "bench/peers"

// Build brings a system's binary up to date and returns its path. The peers'
// versions are those of the module in bench/peers.
func (c Checkout) Build(ctx context.Context, system System) (string, error) {
	switch name := string(system); system {
	case Prometheus:
		return c.goBuild(ctx, name, peersModule, nil, "-tags", "remove_all_sd", "github.com/prometheus/prometheus/cmd/prometheus")
	case VictoriaMetrics:
		// With cgo, as it is released: it then compresses with the C zstd.
		return c.goBuild(ctx, name, peersModule, []string{"CGO_ENABLED=1"}, "github.com/VictoriaMetrics/VictoriaMetrics/app/victoria-metrics")
	default:
		return c.goBuild(ctx, name, ".", []string{"CGO_ENABLED=0"}, "./cmd/rollcall")
	}
}

func (c Checkout) goBuild(ctx context.Context, name, module string, env []string, args ...string) (string, error) {
	binary := filepath.Join(c.BinDir(), name)
	args = append([]string{"build", "-buildvcs=false", "-o", binary}, args...)
	return binary, run(ctx, filepath.Join(string(c), module), env, "go", args...)
}

// run runs a program in dir, with env added to the environment.
func run(ctx context.Context, dir string, env []string, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}
