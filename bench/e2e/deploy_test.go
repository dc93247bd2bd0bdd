package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// A sandbox stands in for a container or a machine, since the tests have no
// Docker, Kubernetes or systemd: a folder for its root, and a free port for 9201.
type sandbox struct{ root, addr string }

func newSandbox(t *testing.T) sandbox { return sandbox{t.TempDir(), unusedAddr(t)} }

func (s sandbox) mount(t *testing.T, target, content string) {
	t.Helper()
	path := filepath.Join(s.root, target)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o400))
}

// volume makes a folder as a new file system has it.
func (s sandbox) volume(t *testing.T, target string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Join(s.root, target, "lost+found"), 0o700))
}

// inside moves the paths and the port of arguments or variables into the sandbox.
func (s sandbox) inside(words ...string) (moved []string) {
	for _, word := range words {
		moved = append(moved, strings.NewReplacer("=/", "="+s.root+"/", "9201", portOf(s.addr)).Replace(word))
	}
	return moved
}

// serve runs Rollcall, and checks that it does its job for the deployment's
// tokens, for nobody else, and with its data on the volume.
func (s sandbox) serve(t *testing.T, d deployment, volume string, env, args []string) *promapi.Client {
	t.Helper()
	launch(t, s.root, "sh", slices.Concat([]string{"-c", `exec env "$@" 2>log`, "sh"}, s.inside(env...), []string{binaryOf(t, server.Rollcall)}, s.inside(args...))...)
	base, client := "http://"+s.addr, awaitReady(t, s.addr)
	write, read, compact := base+"/api/put", base+"/api/v1/query?query=deployed", base+"/v1/admin/compact"
	point := fmt.Appendf(nil, `{"metric":"deployed","timestamp":%d,"value":42}`, time.Now().Unix())
	as := func(scope string) []string { return []string{"Authorization", "Bearer " + d.token(t, scope)} }
	for _, target := range []string{write, read, compact} {
		requireStatus(t, http.StatusUnauthorized, target, nil)
	}
	requireStatus(t, http.StatusForbidden, write, point, as("read")...)
	requireStatus(t, http.StatusForbidden, read, nil, as("write")...)
	requireStatus(t, http.StatusNoContent, write, point, as("write")...)
	requireStatus(t, http.StatusOK, compact, nil, as("admin")...)
	if got := requireStatus(t, http.StatusOK, read, nil, as("read")...); !strings.Contains(got.body, `"42"`) {
		t.Errorf("the sample is not in %v", got)
	}
	_, err := os.Stat(filepath.Join(s.root, volume, "admin.token"))
	must(t, err)
	if log := output(t, s.root, "cat", "log"); !strings.Contains(log, "ready") || strings.Contains(log, ":4242") {
		t.Errorf("the port for put lines, which takes no token, is open:\n%s", log)
	}
	client.Token = d.token(t, "read")
	return client
}

func awaitReady(t *testing.T, addr string) *promapi.Client {
	t.Helper()
	client := promapi.NewClient("http://" + addr)
	eventually(t, func() error {
		_, err := client.Call(t.Context(), http.MethodGet, "/-/ready", "")
		return err
	})
	return client
}

// settings returns the values of the lines of a Dockerfile or a unit that begin with key.
func settings(text, key string) (values []string) {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, key); ok {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

// image is what the Dockerfile says of its containers.
type image struct {
	command      []string
	user, volume string
}

func (d deployment) image(t *testing.T) image {
	t.Helper()
	dockerfile := d.read(t, "Dockerfile")
	i := image{user: settings(dockerfile, "USER ")[0], volume: settings(dockerfile, "VOLUME ")[0]}
	must(t, json.Unmarshal([]byte(settings(dockerfile, "CMD ")[0]), &i.command))
	return i
}

func TestSecretsAreRandomPrivateKeptAndNeverCommitted(t *testing.T) {
	d := newDeployment(t)
	token := d.token(t, "read")
	if len(token) != 32 || token == d.token(t, "write") || token == newDeployment(t).token(t, "read") {
		t.Errorf("%q is not a secret of its own", token)
	}
	if output(t, "/", d.path("make-secrets")); d.token(t, "read") != token {
		t.Error("a second run changed a token")
	}
	output(t, string(d), "git", "init", "-q")
	d.cluster(t)
	for _, name := range []string{"secrets", ".env", "cluster/secrets", "cluster/.env"} {
		info, err := os.Stat(d.path(name))
		if must(t, err); info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
		output(t, string(d), "git", "check-ignore", name)
		if !slices.Contains(strings.Fields(d.read(t, "Dockerfile.dockerignore")), "deploy/"+name) {
			t.Errorf("%s would be copied into the image's build", name)
		}
	}
}

func TestTheImageIsNotRootAndDoesNotStartWithoutTokens(t *testing.T) {
	d, s := newDeployment(t), newSandbox(t)
	if user := d.image(t).user; !regexp.MustCompile(`^[1-9]\d*:[1-9]\d*$`).MatchString(user) {
		t.Errorf("the user is %q; Kubernetes needs a number other than 0", user)
	}
	s.mount(t, "/etc/rollcall/rollcall.yml", "")
	said, err := exec.CommandContext(t.Context(), binaryOf(t, server.Rollcall), s.inside(d.image(t).command...)...).CombinedOutput()
	if err == nil || !strings.Contains(string(said), "put tokens in the configuration") {
		t.Errorf("got %v: %s", err, said)
	}
}

func TestTheSystemdUnit(t *testing.T) {
	d, s := newDeployment(t), newSandbox(t)
	unit := d.read(t, "systemd/rollcall.service", "/usr/local/bin/rollcall", binaryOf(t, server.Rollcall))
	for _, name := range []string{"rollcall.yml", "secrets/read.token", "secrets/write.token", "secrets/admin.token"} {
		s.mount(t, "/etc/rollcall/"+name, d.read(t, name))
	}
	s.serve(t, d, "/var/lib/"+settings(unit, "StateDirectory=")[0], settings(unit, "Environment="), strings.Fields(settings(unit, "ExecStart=")[0])[1:])

	analyze, err := exec.LookPath("systemd-analyze")
	needs(t, "systemd-analyze", err)
	s.mount(t, "rollcall.service", unit)
	must(t, os.Chmod(filepath.Join(s.root, "rollcall.service"), 0o644))
	// A misspelt key is only a warning.
	if said := output(t, s.root, "sh", "-c", analyze+" verify ./rollcall.service 2>&1 | grep rollcall || true"); said != "" {
		t.Error(said)
	}
	output(t, s.root, analyze, "security", "--offline=true", "--threshold=20", "./rollcall.service")
}

// composeService is a service as "docker compose config" resolves it.
type composeService struct {
	Build               struct{ Context, Dockerfile string }
	Image               string
	Entrypoint, Command []string
	Networks            map[string]struct{ Aliases []string }
	Environment         map[string]string
	Ports               []struct {
		HostIP string `json:"host_ip"`
	}
	Volumes, Secrets []struct{ Type, Source, Target string }
}

type composeProject struct {
	Services map[string]composeService
	Secrets  map[string]struct{ File string }
}

// compose resolves the file, whose ports must be published on loopback only.
func (d deployment) compose(t *testing.T) (project composeProject) {
	t.Helper()
	resolved := output(t, d.path(".."), condaProgram(t, "docker-compose", "docker-compose"), "-f", d.path("compose.yaml"), "config", "--format=json")
	must(t, json.Unmarshal([]byte(resolved), &project))
	for name, service := range project.Services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s is published at %q", name, port.HostIP)
			}
		}
	}
	return project
}

// sandbox has what a service mounts, with edit applied to each file.
func (p composeProject) sandbox(t *testing.T, name string, edit func(string) string) sandbox {
	t.Helper()
	s := newSandbox(t)
	bind := func(source, target string) {
		must(t, filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := os.ReadFile(path)
			s.mount(t, target+strings.TrimPrefix(path, source), edit(string(text)))
			return err
		}))
	}
	for _, v := range p.Services[name].Volumes {
		if v.Type == "bind" {
			bind(v.Source, v.Target)
		} else {
			s.volume(t, v.Target)
		}
	}
	for _, secret := range p.Services[name].Secrets {
		bind(p.Secrets[secret.Source].File, secret.Target)
	}
	return s
}

func TestComposesServicesWorkTogether(t *testing.T) {
	d, prometheus := newDeployment(t), binaryOf(t, server.Prometheus)
	telegraf, err := checkout.Telegraf(t.Context())
	must(t, err)
	project := d.compose(t)
	if build := project.Services["rollcall"].Build; filepath.Join(build.Context, build.Dockerfile) != d.path("Dockerfile") {
		t.Errorf("the image is built from %v", build)
	}

	rollcall := project.sandbox(t, "rollcall", strings.Clone)
	client := rollcall.serve(t, d, d.image(t).volume, nil, d.image(t).command)
	edit := strings.NewReplacer("rollcall:9201", rollcall.addr, "127.0.0.1:9090", unusedAddr(t), ": 15s", ": 1s", ": 5s", ": 200ms", `"10s"`, `"1s"`)
	s := project.sandbox(t, "prometheus", edit.Replace)
	args := strings.Fields(edit.Replace(strings.Join(project.Services["prometheus"].Command, " ")))
	launch(t, s.root, prometheus, append(s.inside(args...), "--scrape.discovery-reload-interval=100ms")...)
	s = project.sandbox(t, "telegraf", edit.Replace)
	launch(t, s.root, "env", "ROLLCALL_TOKEN="+project.Services["telegraf"].Environment["ROLLCALL_TOKEN"], telegraf, "--config=etc/telegraf/telegraf.conf")
	for _, expr := range []string{`up{job="rollcall"} == 1`, `up{job="prometheus"} == 1`, "mem_total"} {
		eventually(t, func() error {
			answer, err := client.Ask(t.Context(), promapi.Instant(expr, time.Now()))
			if err == nil && answer.Empty() {
				return fmt.Errorf("%s has no answer", expr)
			}
			return err
		})
	}

	// Grafana cannot be run, so this does what its provisioning says.
	s = project.sandbox(t, "grafana", edit.Replace)
	provisioned := func(kind, key string) string {
		text := output(t, s.root, "cat", "etc/grafana/provisioning/"+kind+"/rollcall.yml")
		_, value, _ := strings.Cut(text, " "+key+": ")
		value, _, _ = strings.Cut(value, "\n")
		return edit.Replace(os.Expand(value, func(name string) string { return project.Services["grafana"].Environment[name] }))
	}
	if got := provisioned("datasources", "url"); got != "http://"+rollcall.addr {
		t.Fatalf("Grafana would ask %q", got)
	}
	requireStatus(t, http.StatusOK, "http://"+rollcall.addr+"/api/v1/query?query=1", nil, "Authorization", provisioned("datasources", "httpHeaderValue1"))
	output(t, s.root, "ls", "."+provisioned("dashboards", "path")+"/health.json")
}
