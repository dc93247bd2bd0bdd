package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// firstMinute runs a binary as a newcomer would, with only its addresses changed, in an empty folder.
func firstMinute(t *testing.T, binary, version string) {
	t.Helper()
	dir, addr := t.TempDir(), unusedAddr(t)
	if got := output(t, dir, binary, "version"); !strings.HasPrefix(got, "rollcall "+version+" (") {
		t.Errorf("got %q, want the version %s", got, version)
	}
	launch(t, dir, binary, "serve", "--listen", addr, "--opentsdb-listen", "127.0.0.1:0")
	client := awaitReady(t, addr)
	requireStatus(t, http.StatusNoContent, "http://"+addr+"/api/v1/events?metric=pageviews", []byte(`[{"userId":"a"},{"userId":"b"},{"userId":"a"}]`))
	if got := output(t, dir, binary, "query", `unique_count(pageviews[1h], "userId")`, "--url", "http://"+addr, "--format=csv"); !strings.HasSuffix(got, ",2\n") {
		t.Errorf("got %q, want 2 visitors", got)
	}
	for path, want := range map[string]string{"/": `src="static/app.js"`, "/static/app.js": "unique_count"} {
		if got, err := client.Call(t.Context(), http.MethodGet, path, ""); err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%s: got %.200q, %v; want %s in it", path, got, err, want)
		}
	}
}

// Both are of the last commit, without the changes that are not yet in one.
func TestTheBinaryWorksAsUsersGetIt(t *testing.T) {
	_, err := os.Stat(filepath.Join(string(checkout), ".git"))
	needs(t, "a Git checkout", err)
	const version = "v0.99.0"
	clone := t.TempDir()
	output(t, clone, "git", "clone", "-q", "--no-tags", "-c", "advice.detachedHead=false", string(checkout), ".")
	output(t, clone, "git", "tag", version)
	t.Setenv("CGO_ENABLED", "0") // As the other builds have it, whose compiled dependencies these share.

	t.Run("go install in a fresh clone", func(t *testing.T) {
		bin := t.TempDir()
		output(t, clone, "env", "GOBIN="+bin, "go", "install", "-buildvcs=true", "./cmd/rollcall")
		firstMinute(t, filepath.Join(bin, "rollcall"), version)
	})

	t.Run("a release archive", func(t *testing.T) {
		output(t, clone, "deploy/make-secrets")
		output(t, clone, "go", "run", "./internal/release", "--no-trimpath", "--platforms", runtime.GOOS+"/"+runtime.GOARCH)
		dist, name := filepath.Join(clone, "dist"), fmt.Sprintf("rollcall-%s-%s-%s", version, runtime.GOOS, runtime.GOARCH)
		output(t, dist, "sha256sum", "--check", "--strict", "SHA256SUMS")
		if listed := output(t, dist, "tar", "-xvzf", name+".tar.gz"); strings.Contains(listed, "/secrets/") || strings.Contains(listed, ".env") {
			t.Errorf("secrets are shipped:\n%s", listed)
		}
		unpacked := filepath.Join(dist, name)
		output(t, unpacked, "grep", "-q", "Apache License", "LICENSE")
		output(t, unpacked, "grep", "-q", "^==== github.com/prometheus/prometheus@.*: NOTICE", "THIRD_PARTY_LICENSES")
		output(t, unpacked, "grep", "-qi", "uplot", "THIRD_PARTY_LICENSES")
		output(t, unpacked, "deploy/make-secrets")
		firstMinute(t, filepath.Join(unpacked, "rollcall"), version)
	})

	t.Run("no release of uncommitted changes", func(t *testing.T) {
		must(t, os.WriteFile(filepath.Join(clone, "README.md"), nil, 0o644))
		cmd := exec.CommandContext(t.Context(), "go", "run", "-C", clone, "./internal/release")
		if said, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(said), "README.md") {
			t.Errorf("got %v: %s", err, said)
		}
	})
}
