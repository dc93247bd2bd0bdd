package e2e

import (
	"context"
	_ "embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/manual"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

//go:embed testdata/reader.sh
var readersTerminal string

// manualPages returns the text of the README and of each page, by its path in the repository.
func manualPages(t *testing.T) map[string]string {
	t.Helper()
	repository := os.DirFS(string(checkout))
	names, err := fs.Glob(repository, "docs/*.md")
	must(t, err)
	pages := map[string]string{}
	for _, name := range append(names, "README.md") {
		text, err := fs.ReadFile(repository, name)
		must(t, err)
		pages[name] = string(text)
	}
	return pages
}

// readersPath returns a folder with the only programs that examples can call,
// so that one with sudo or docker fails instead of changing the machine.
func readersPath(t *testing.T) string {
	t.Helper()
	nc, err := checkout.Debian(t.Context(), "nc", "netcat-traditional", "bin/nc.traditional")
	needs(t, "nc on PATH, or Debian's packages", err)
	programs := map[string]string{
		"rollcall": binaryOf(t, server.Rollcall), "promtool": promtool(t), "nc": nc,
		"grpcurl": condaProgram(t, "grpcurl", "grpcurl"), "duckdb": condaProgram(t, "duckdb-cli", "duckdb"),
	}
	for name := range strings.FieldsSeq("cat chmod cp curl date dirname grep gzip head jq ln mkdir od openssl rm sleep tr wc") {
		programs[name], err = exec.LookPath(name)
		needs(t, name, err)
	}
	dir := t.TempDir()
	for name, program := range programs {
		must(t, os.Symlink(program, filepath.Join(dir, name)))
	}
	return dir
}

// Package manual says how each kind of block is tried, and how to excuse one.
func TestTheManualsExamplesWork(t *testing.T) {
	programs := readersPath(t)
	up := series.Series{Labels: series.Labels{series.NameLabel: "up", "job": "old"}}
	up.Append(time.Now().Add(-6*time.Minute).UnixMilli(), 1)
	prometheus := startWith(t, server.Prometheus, series.Set{up})

	// The month is generated once, and each page gets a copy to change.
	demo, month := prepare(t, server.Rollcall), t.TempDir()
	demo.Flags = []string{"--demo"}
	must(t, demo.Start(t.Context()))
	must(t, demo.Stop())
	must(t, os.CopyFS(month, os.DirFS(filepath.Join(demo.Dir, "data"))))
	must(t, demo.Start(t.Context()))

	for name, page := range manualPages(t) {
		t.Run(path.Base(name), func(t *testing.T) {
			addr, putAddr := unusedAddr(t), unusedAddr(t)
			setting := manual.Setting{Repository: os.DirFS(string(checkout)), Port: portOf(addr), PutPort: portOf(putAddr), PrometheusPort: portOf(prometheus.Addr)}
			script, err := setting.Script(name, page)
			if err != nil {
				t.Error(err)
			}
			if script == "" {
				return
			}
			dir := filepath.Dir(string(newDeployment(t)))
			must(t, os.CopyFS(filepath.Join(dir, "demo"), os.DirFS(month)))
			follow(t, dir, readersTerminal+script, "PATH="+programs, "HOME="+dir, "TMPDIR="+dir,
				"ROLLCALL_URL=http://"+addr, "ROLLCALL_LISTEN="+addr, "ROLLCALL_OPENTSDB_LISTEN="+putAddr,
				"DEMO_URL="+demo.URL(), fmt.Sprint("ABOUT_THE_DEMO=", strings.Contains(page, "serve --demo")))
		})
	}
}

// follow runs a script with no variables but env.
func follow(t *testing.T, dir, script string, env ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", "-c", script)
	cmd.Dir, cmd.Env = dir, env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // With the server that it started.
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v, after:\n%s", err, said[max(0, len(said)-2000):])
	}
}

// anchors returns the names that GitHub gives to a page's headings.
func anchors(page string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := manualPages(t)
	for name, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(page, -1) {
			target := name
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			if _, err := os.Stat(filepath.Join(string(checkout), target)); err != nil || link[2] != "" && !slices.Contains(anchors(pages[target]), link[2]) {
				t.Errorf("%s: %s leads nowhere", name, link[0][1:])
			}
		}
	}
}
