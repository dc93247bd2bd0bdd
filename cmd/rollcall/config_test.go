package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (p *process) url() string { return "http://" + p.ready.Listen }

func (p *process) get(t *testing.T, path string) string {
	t.Helper()
	reply, err := http.Get(p.url() + path)
	check(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	check(t, err)
	return string(text)
}

// visit writes a sample in the first hour of 1970.
func (p *process) visit(t *testing.T, metric, path, user string) {
	t.Helper()
	body := `{"metric":"` + metric + `","timestamp":100,"value":1,"tags":{"path":"` + path + `","user":"` + user + `"}}`
	if status, text := post(t, p.url()+"/api/put", body); status != http.StatusNoContent {
		t.Fatalf("put: %d %s", status, text)
	}
}

func expectText(t *testing.T, got string, fragments ...string) {
	t.Helper()
	for _, want := range fragments {
		if !strings.Contains(got, want) {
			t.Errorf("got %.2000s\nwant %q in it", got, want)
		}
	}
}

func TestSIGHUPLoadsAGoodFileAndNoOther(t *testing.T) {
	file := writeFile(t, filepath.Join(t.TempDir(), "rollcall.yml"), "")
	p := serve(t, t.TempDir(), "--config", file)
	reload := func(text, outcome string) logLine {
		writeFile(t, file, text)
		check(t, p.Process.Signal(syscall.SIGHUP))
		return p.await(t, outcome)
	}
	const rule = "rollups: [{match: visits, kind: event, unique: [user]}]\n"
	reload(rule, "reloaded")
	p.visit(t, "visits", "/", "ann")

	expectText(t, reload("rollups: []\nquery:\n  timeuot: 1s\n", "reload failed").Err, `rollcall.yml: line 3: unknown key "timeuot"`)
	expectText(t, p.get(t, "/metrics"), "\nrollcall_config_last_reload_successful 0\n")
	p.visit(t, "visits", "/", "bob")
	expectText(t, p.get(t, "/api/v1/labels"), `["__name__","path"]`)
	expectText(t, p.get(t, "/v1/rollups"), `"estimate":"2"`)

	reload(rule, "reloaded")
	expectText(t, p.get(t, "/metrics"), "\nrollcall_config_last_reload_successful 1\n")
}

// checkConfig runs the command on a file with the given text, and says whether it succeeded.
func checkConfig(t *testing.T, text string, env []string, flags ...string) (output string, ok bool) {
	t.Helper()
	cmd := command(t, "", append([]string{"check-config", "rollcall.yml"}, flags...)...)
	cmd.Dir, cmd.Env = t.TempDir(), append(cmd.Env, env...)
	writeFile(t, filepath.Join(cmd.Dir, "rollcall.yml"), text)
	printed, err := cmd.CombinedOutput()
	return string(printed), err == nil
}

func TestCheckConfigShowsWhatAFileWouldDo(t *testing.T) {
	p := serve(t, t.TempDir())
	for _, user := range []string{"ann", "bob", "cyd"} {
		p.visit(t, "visits", "/", user)
		p.visit(t, "visits", "/shop", user)
	}
	p.visit(t, "visits", "/admin", "ann")
	p.visit(t, "page.loads", "/", "ann")
	const file = `
rollups:
  - {match: 'visits{path="/admin"}', kind: counter, keep: []}
  - {match: visits, kind: event, unique: [user], id: eventId}
  - {match: prices, kind: latest, version: revision}
retention:
  raw: 30d
  overrides: [{match: '{"page.loads"}', rollups: 1y}]
`
	const want = `rollcall.yml is valid.
The server holds 8 series. Nothing on it has been changed.

Rule 1: visits{path="/admin"} (counter)
  1 series now, 1 after
    LABEL  DISTINCT VALUES  WOULD BE
    path   1                dropped
    user   1                dropped

Rule 2: visits (event)
  6 series now, 2 after
    LABEL    DISTINCT VALUES  WOULD BE
    user     3                sketched
    path     2                kept
    eventId  0                dropped
  an earlier rule takes 1 series of those that match

Rule 3: prices (latest)
  would fold no stored series

Retention of page.loads: raw 30d, rollups 1y
  applies to 1 series
  would drop raw samples of 1 series, from 1970-01-01T00:00:00Z to 1970-01-01T01:00:00Z
  would drop rollups of 1 series, from 1970-01-01T00:00:00Z to 1970-01-01T01:00:00Z
  1 series would be gone entirely

Retention of all other series: raw 30d, rollups for ever
  applies to 7 series
  would drop raw samples of 7 series, from 1970-01-01T00:00:00Z to 1970-01-01T01:00:00Z
  would drop no rollups
`
	for _, variable := range []string{"ROLLCALL_URL=", "DEFAULT_URL="} {
		if got, ok := checkConfig(t, file, []string{variable + p.url()}); !ok || got != want {
			t.Errorf("with %s: success is %v, with\n%s\nwant\n%s", variable, ok, got, want)
		}
	}
}

func TestCheckConfigComparesSketchKeys(t *testing.T) {
	data := t.TempDir()
	p := serve(t, data)
	if output, ok := checkConfig(t, "sketch_key_file: "+filepath.Join(data, "sketch.key"), nil, "--url", p.url()); !ok {
		t.Errorf("with the server's own key: %s", output)
	}
	other := writeFile(t, filepath.Join(t.TempDir(), "other.key"), "the secret of another store")
	if output, ok := checkConfig(t, "sketch_key_file: "+other, nil, "--url", p.url()); ok || !strings.Contains(output, "would refuse") {
		t.Errorf("with another key: success is %v, with %s", ok, output)
	}
}

func TestCheckConfigNeedsOnlyAServerThatWasAskedFor(t *testing.T) {
	guarded := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "got "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	defer guarded.Close()
	stopped := httptest.NewServer(nil)
	stopped.Close()
	for _, c := range []struct {
		file, env, want string
		ok              bool
	}{
		{"", "DEFAULT_URL=" + stopped.URL, "No server is running at " + stopped.URL, true},
		{"\nlimits: 3", "DEFAULT_URL=" + stopped.URL, "rollcall.yml: line 2", false},
		{"sketch_key_file: missing.key", "DEFAULT_URL=" + stopped.URL, "missing.key", false},
		{"", "ROLLCALL_URL=" + stopped.URL, "connection refused", false},
		{"", "ROLLCALL_URL=" + stopped.Listener.Addr().String(), "must begin with http://", false},
		{"", "DEFAULT_URL=" + guarded.URL, "401 Unauthorized: got Bearer sesame", false},
	} {
		if output, ok := checkConfig(t, c.file, []string{c.env, "ROLLCALL_TOKEN=sesame"}); ok != c.ok || !strings.Contains(output, c.want) {
			t.Errorf("%q with %s: success is %v, with %s; want %q", c.file, c.env, ok, output, c.want)
		}
	}
}
