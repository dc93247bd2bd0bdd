package main

import (
	"bufio"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func requireTrue(t *testing.T, base, claim string) {
	t.Helper()
	if _, text := post(t, base+"/api/v1/query?query="+url.QueryEscape(claim), ""); !strings.Contains(text, `"value"`) {
		t.Errorf("%s: %s", claim, text)
	}
}

func requireEntries(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != want {
		t.Errorf("%s has %v (%v), want %d entries", dir, entries, err, want)
	}
}

func TestDemoPrintsItsAddressAndLeavesNothingBehind(t *testing.T) {
	cmd, temporary := command(t, "", "serve", "--demo"), t.TempDir()
	cmd.Dir, cmd.Env = t.TempDir(), append(cmd.Env, "TMPDIR="+temporary)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	var address string
	for lines := bufio.NewScanner(stdout); address == "" && lines.Scan(); {
		_, address, _ = strings.Cut(lines.Text(), "Open ")
	}
	requireTrue(t, address, `count(up{demo="generated"} offset 30d) and unique_count(pageviews[1h], "userId")`)
	requireEntries(t, temporary, 1)

	check(t, cmd.Process.Signal(syscall.SIGINT))
	check(t, cmd.Wait())
	requireEntries(t, temporary, 0)
	requireEntries(t, cmd.Dir, 0)
}

func TestDemoKeepsItsRulesAndItsFolder(t *testing.T) {
	data, file := t.TempDir(), filepath.Join(t.TempDir(), "rollcall.yml")
	check(t, os.WriteFile(file, []byte("retention: {raw: 2d}\n"), 0o600))
	p := serve(t, data, "--demo", "--config", file)
	base := "http://" + p.ready.Listen
	requireTrue(t, base, `count(avg_over_time(up[1h] offset 30d))`)

	check(t, os.WriteFile(file, []byte("rollups: [{match: logins, kind: event, unique: [userId]}]\n"), 0o600))
	check(t, p.Process.Signal(syscall.SIGHUP))
	p.await(t, "reloaded")
	for _, metric := range []string{"logins", "pageviews"} {
		if status, text := post(t, base+"/api/v1/events?metric="+metric, `{"demo":"generated","userId":"a","url":"/new"}`); status != http.StatusNoContent {
			t.Fatalf("%d %s", status, text)
		}
		if _, text := post(t, base+"/api/v1/query?query="+url.QueryEscape(metric+`{url="/new"}`), ""); !strings.Contains(text, "/new") || strings.Contains(text, "userId") {
			t.Errorf("after the reload, no rule has folded %s", text)
		}
	}
	check(t, p.Process.Kill())
	_ = p.Wait()

	if output, err := command(t, data, "serve").CombinedOutput(); err == nil || !strings.Contains(string(output), "add --demo") {
		t.Errorf("on the demo's folder, a plain server gave %v and %q", err, output)
	}
	p = serve(t, data, "--demo")
	requireTrue(t, "http://"+p.ready.Listen, `min(count_over_time(up{demo="generated"}[30d] offset 1m)) == 30 * 24 * 120`)
}

func TestDemoRefusesRealData(t *testing.T) {
	cmd := command(t, "", "serve")
	cmd.Dir = t.TempDir()
	stderr, err := cmd.StderrPipe()
	check(t, err)
	check(t, cmd.Start())
	(&process{log: bufio.NewScanner(stderr)}).await(t, "ready")
	check(t, cmd.Process.Signal(syscall.SIGINT))
	check(t, cmd.Wait())

	output, err := command(t, filepath.Join(cmd.Dir, "data"), "serve", "--demo").CombinedOutput()
	if err == nil || !strings.Contains(string(output), "only an empty folder") {
		t.Errorf("got %v and %q", err, output)
	}
}
