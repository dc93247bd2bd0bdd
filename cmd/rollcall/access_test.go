package main

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestCommandsSendTheirTokenAndShowNone(t *testing.T) {
	dir := t.TempDir()
	reader := writeFile(t, filepath.Join(dir, "reader.token"), "sesame-old\n")
	file := writeFile(t, filepath.Join(dir, "rollcall.yml"), "tokens: [{file: reader.token, scopes: [read]}, {token: sesame-admin, scopes: [admin]}]")
	p := serve(t, t.TempDir(), "--config", file)
	writeFile(t, reader, "sesame-new\n")
	check(t, p.Process.Signal(syscall.SIGHUP))
	p.await(t, "reloaded")

	withPassword := strings.Replace(p.url(), "//", "//anyone:sesame-old@", 1)
	for _, c := range []struct {
		token, want string
		args        []string
	}{
		{"sesame-new", "42", []string{"query", "6 * 7"}},
		{"", "needs a token with the scope read", []string{"query", "6 * 7"}},
		{"sesame-old", "not one of this server's", []string{"query", "6 * 7"}},
		{"", "not one of this server's", []string{"query", "6 * 7", "--url", withPassword}},
		{"sesame-new", "holds no certificate", []string{"query", "6 * 7", "--tls-ca", reader}},
		{"sesame-admin", "The server holds 0 series", []string{"check-config", file}},
		{"sesame-admin", "--token", []string{"query", "--help"}},
	} {
		cmd := command(t, "", c.args...)
		cmd.Env = append(cmd.Env, "ROLLCALL_URL="+p.url(), "ROLLCALL_TOKEN="+c.token)
		if output, _ := cmd.CombinedOutput(); !strings.Contains(string(output), c.want) || strings.Contains(string(output), "sesame") {
			t.Errorf("%q with the token %q: got %s\nwant %q, and no token", c.args, c.token, output, c.want)
		}
	}
	admin := *p
	admin.ready.Listen = "anyone:sesame-admin@" + p.ready.Listen
	if line := admin.get(t, "/debug/pprof/cmdline"); !strings.Contains(line, file) || strings.Contains(line, "sesame") {
		t.Errorf("the command line is %q", line)
	}
}
