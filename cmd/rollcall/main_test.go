package main

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// asCommand makes the test binary run as rollcall itself.
const asCommand = "RUN_AS_ROLLCALL=1"

func TestMain(m *testing.M) {
	if name, value, _ := strings.Cut(asCommand, "="); os.Getenv(name) == value {
		defaultURL = os.Getenv("DEFAULT_URL")
		main()
		return
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func command(t *testing.T, data string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = []string{
		asCommand, "ROLLCALL_DATA=" + data, "ROLLCALL_LOG_FORMAT=json",
		"ROLLCALL_LISTEN=127.0.0.1:0", "ROLLCALL_OPENTSDB_LISTEN=127.0.0.1:0",
	}
	return cmd
}

type logLine struct {
	Msg, Err, Listen string
	OpenTSDBListen   string `json:"opentsdb_listen"`
}

type process struct {
	*exec.Cmd
	log   *bufio.Scanner
	ready logLine
}

func serve(t *testing.T, data string, flags ...string) *process {
	t.Helper()
	p := &process{Cmd: command(t, data, append([]string{"serve"}, flags...)...)}
	stderr, err := p.StderrPipe()
	check(t, err)
	check(t, p.Start())
	t.Cleanup(func() { _ = p.Wait() }) // the end of the test's context has killed it
	p.log = bufio.NewScanner(stderr)
	p.ready = p.await(t, "ready")
	return p
}

func (p *process) await(t *testing.T, message string) logLine {
	t.Helper()
	for p.log.Scan() {
		var line logLine
		if err := json.Unmarshal(p.log.Bytes(), &line); err != nil {
			t.Fatalf("the log has %q", p.log.Text())
		}
		if strings.HasPrefix(line.Msg, message) {
			return line
		}
	}
	t.Fatalf("the log ended without %q", message)
	return logLine{}
}

func post(t *testing.T, url, body string) (int, string) {
	t.Helper()
	reply, err := http.Post(url, "application/json", strings.NewReader(body))
	check(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	check(t, err)
	return reply.StatusCode, string(text)
}

func TestAcknowledgedWritesOutliveEveryKindOfStop(t *testing.T) {
	for _, stop := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(stop.String(), func(t *testing.T) {
			data := filepath.Join(t.TempDir(), "new")
			p := serve(t, data)
			check(t, p.Process.Signal(syscall.SIGHUP))
			p.await(t, "reloaded")
			if status, text := post(t, "http://"+p.ready.OpenTSDBListen+"/api/put", `{"metric":"m","timestamp":100,"value":42}`); status != http.StatusNoContent {
				t.Fatalf("put: %d %s", status, text)
			}
			check(t, p.Process.Signal(stop))
			if err := p.Wait(); (err != nil) != (stop == syscall.SIGKILL) {
				t.Fatalf("the exit was %v", p.ProcessState)
			}

			p = serve(t, data, "--opentsdb-listen=")
			if _, text := post(t, "http://"+p.ready.Listen+"/api/v1/query?query=m&time=100", ""); !strings.Contains(text, `[100,"42"]`) {
				t.Errorf("after the restart: %s", text)
			}
			if p.ready.OpenTSDBListen != "" {
				t.Errorf("the OpenTSDB port is open on %s", p.ready.OpenTSDBListen)
			}
		})
	}
}

func TestMistakesEndTheCommandWithTheirCause(t *testing.T) {
	file := filepath.Join(t.TempDir(), "rollcall.yml")
	check(t, os.WriteFile(file, []byte("retention:\n  row: 30d\n"), 0o600))
	for flag, cause := range map[string]string{
		"--config=" + file: `rollcall.yml: line 2: unknown key "row"`,
		"--listen=:0":      "--allow-anonymous",
		"--log-level=loud": "loud",
		"--data=" + file:   "rollcall.yml",
	} {
		if output, err := command(t, t.TempDir(), "serve", flag).CombinedOutput(); err == nil || !strings.Contains(string(output), cause) {
			t.Errorf("%s: got %v and %q, want %q", flag, err, output, cause)
		}
	}
}

func TestVersionNamesTheProgram(t *testing.T) {
	if output, err := command(t, "", "version").Output(); err != nil || !strings.HasPrefix(string(output), "rollcall ") {
		t.Errorf("got %v and %q", err, output)
	}
}
