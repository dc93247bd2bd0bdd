package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestVerifyMendsRollupsAndFailsWhereSamplesAreLost(t *testing.T) {
	data := t.TempDir()
	verify := func(succeeds bool, want string, args ...string) {
		t.Helper()
		out, err := command(t, data, append([]string{"verify"}, args...)...).CombinedOutput()
		if (err == nil) != succeeds || !strings.Contains(string(out), want) {
			t.Fatalf("got %v: %s\nwant %q", err, out, want)
		}
	}
	damageNewest := func(pattern string) {
		names, err := filepath.Glob(filepath.Join(data, pattern))
		check(t, err)
		content, err := os.ReadFile(names[len(names)-1])
		check(t, err)
		content[3] ^= 1
		check(t, os.WriteFile(names[len(names)-1], content, 0o600))
	}
	verify(false, "not a data folder")
	verify(false, "no such file", filepath.Join(data, "missing"))

	p := serve(t, data)
	for i, request := range [...][2]string{{"/api/put", `{"metric":"a","timestamp":1700000000,"value":1}`}, {"/v1/admin/compact", ""}} {
		if status, text := post(t, fmt.Sprintf("http://%s%s", p.ready.Listen, request[0]), request[1]); status >= http.StatusMultipleChoices {
			t.Fatalf("request %d gives %d: %s", i, status, text)
		}
	}
	verify(false, "another server is using")
	check(t, p.Process.Signal(syscall.SIGTERM))
	p.await(t, "stopped")

	verify(true, "The data is whole")
	damageNewest("*.roll")
	verify(true, "Mended, with no sample lost")
	damageNewest("*.raw")
	verify(false, "Data is missing between 2023-11-14T22:13:20Z and")
}
