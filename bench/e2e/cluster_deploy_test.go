package e2e

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	policy "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

// cluster returns the folder with the cluster's files, whose secrets it makes.
func (d deployment) cluster(t *testing.T) deployment {
	t.Helper()
	output(t, "/", d.path("make-secrets"), "cluster")
	return deployment(d.path("cluster"))
}

// A container is what Compose or Kubernetes would start.
type container struct {
	server.Process
	// host is what the others call it.
	host, image string
	// command is empty where the image's own runs.
	command, args []string
	env           map[string]string
	// mount fills a sandbox, with edit applied to each file.
	mount func(edit func(string) string) sandbox
	// probes are ports with paths.
	probes []string
}

// A stage runs containers as processes. Each port of each becomes a free one on loopback.
type stage struct {
	containers []*container
	addrs      map[string]string
}

func (s *stage) addr(t *testing.T, host, port string) string {
	t.Helper()
	if !slices.ContainsFunc(s.containers, func(c *container) bool { return c.host == host }) {
		t.Fatalf("nothing is called %q", host)
	}
	key := net.JoinHostPort(host, port)
	if s.addrs[key] == "" {
		s.addrs[key] = unusedAddr(t)
	}
	return s.addrs[key]
}

var stagedAddress = regexp.MustCompile(`(?:([\w.-]*)(:))?\b([468]222|920[12]|1?[89]333|1?8080|1?8888)\b`)

// rewire moves the addresses and the ports in a container's text to loopback.
func (s *stage) rewire(t *testing.T, c *container, text string) string {
	text = stagedAddress.ReplaceAllStringFunc(text, func(match string) string {
		parts := stagedAddress.FindStringSubmatch(match)
		switch host, isAddress, port := parts[1], parts[2] != "", parts[3]; {
		case !isAddress:
			return portOf(s.addr(t, c.host, port))
		case host == "" || net.ParseIP(host) != nil:
			return s.addr(t, c.host, port)
		default:
			return s.addr(t, host, port)
		}
	})
	return strings.ReplaceAll(text, "0.0.0.0", "127.0.0.1")
}

func (s *stage) launch(t *testing.T, c *container, programs server.ClusterBinaries) {
	// Paths start in the sandbox, which is the working folder.
	edit := func(text string) string {
		return regexp.MustCompile(`(^|=)/`).ReplaceAllString(s.rewire(t, c, text), "$1./")
	}
	c.Dir, c.Env = c.mount(edit).root, []string{"PATH=" + filepath.Dir(programs.SeaweedFS) + ":" + os.Getenv("PATH")}
	for name, value := range c.env {
		c.Env = append(c.Env, name+"="+edit(value))
	}
	var words []string
	for _, word := range slices.Concat(c.command, c.args) {
		words = append(words, edit(word))
	}
	if c.isA("nats") {
		words = slices.Insert(words, 0, programs.NATS)
	} else if c.isA("rollcall") {
		words = slices.Insert(words, 0, programs.Rollcall)
	}
	must(t, c.Launch(words[0], words[1:]...))
	t.Cleanup(func() {
		if c.Kill(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", c.host, c.LogTail())
		}
		for key, addr := range s.addrs {
			if c.isA("seaweedfs") && strings.HasPrefix(key, c.host+":") {
				server.RemoveSeaweedSockets(addr)
			}
		}
	})
}

func (c *container) isA(program string) bool {
	return strings.HasPrefix(filepath.Base(c.image), program)
}

// requireCluster starts the containers all at once. They must become one store, of which no part lets a stranger in.
func requireCluster(t *testing.T, d deployment, containers []*container) {
	programs := clusterBinaries(t)
	t.Parallel()
	s := &stage{containers, map[string]string{}}
	for _, c := range containers {
		s.launch(t, c, programs)
	}
	var nodes []string
	for _, c := range containers {
		for _, probe := range c.probes {
			eventually(t, func() error {
				_, err := promapi.NewClient("http://"+s.rewire(t, c, probe)).Call(t.Context(), http.MethodGet, "", "")
				return err
			})
		}
		if c.isA("rollcall") {
			nodes = append(nodes, s.addr(t, c.host, "9201"))
			awaitReady(t, nodes[len(nodes)-1])
			if strings.Contains(c.Log(), "sync") {
				t.Errorf("%s is not sure that NATS syncs each write", c.host)
			}
		}
	}
	if len(nodes) != 3 {
		t.Fatalf("there are %d nodes", len(nodes))
	}
	requireOneStore(t, d, nodes)

	if _, err := promapi.NewClient("http://"+s.addr(t, "s3", "8333")).Call(t.Context(), http.MethodGet, "/rollcall/cluster/cluster.json", ""); !strings.Contains(fmt.Sprint(err), "403") {
		t.Errorf("S3 answers a request without a key with %v", err)
	}
	for _, port := range []string{"4222", "6222"} {
		requireNATSWantsAToken(t, s.addr(t, "nats-0.nats", port))
	}
}

func requireOneStore(t *testing.T, d deployment, nodes []string) {
	t.Helper()
	as := func(scope string) []string { return []string{"Authorization", "Bearer " + d.token(t, scope)} }
	for i, addr := range nodes {
		target, event := "http://"+addr+"/api/v1/events?metric=deployed", fmt.Appendf(nil, `{"node":%d}`, i)
		requireStatus(t, http.StatusUnauthorized, target, event)
		requireStatus(t, http.StatusNoContent, target, event, as("write")...)
	}
	for _, addr := range nodes {
		client := promapi.NewClient("http://" + addr)
		client.Token = d.token(t, "read")
		// Shards may still be on their way to the node that came last.
		eventually(t, func() error {
			if _, err := client.Call(t.Context(), http.MethodPost, "/v1/admin/compact", d.token(t, "admin")); err != nil {
				return err
			}
			answer, err := client.Ask(t.Context(), promapi.Instant("count_over_time(deployed[1h])", time.Now()))
			if err == nil && len(answer.Series) != len(nodes) {
				t.Errorf("the node at %s has %v", addr, answer.Series)
			}
			return err
		})
	}
}

func requireNATSWantsAToken(t *testing.T, addr string) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	_, err = conn.Write([]byte("CONNECT {}\r\nPING\r\n"))
	must(t, err)
	// It hangs up on a stranger.
	if said, err := io.ReadAll(conn); !strings.Contains(string(said), "Authorization Violation") {
		t.Errorf("NATS answers a client without the token with %q (%v)", said, err)
	}
}

func TestTheClustersComposeFile(t *testing.T) {
	root := newDeployment(t)
	d := root.cluster(t)
	project := d.compose(t)
	var containers []*container
	for name, service := range project.Services {
		c := &container{host: name, image: cmp.Or(service.Image, "rollcall"), command: service.Entrypoint, args: service.Command, env: service.Environment}
		c.mount = func(edit func(string) string) sandbox { return project.sandbox(t, name, edit) }
		if storage, shared := service.Networks["storage"]; !shared {
			t.Errorf("%s cannot reach the others", name)
		} else if len(storage.Aliases) > 0 {
			c.host = storage.Aliases[0]
		}
		if c.isA("rollcall") {
			if c.args = root.image(t).command; filepath.Join(service.Build.Context, service.Build.Dockerfile) != root.path("Dockerfile") {
				t.Errorf("the image is built from %v", service.Build)
			}
		}
		containers = append(containers, c)
	}
	requireCluster(t, d, containers)
}

func TestTheClustersKubernetesManifests(t *testing.T) {
	d := newDeployment(t).cluster(t)
	m := d.kustomize(t)
	nodes, nats, s3 := objectNamed[*apps.Deployment](t, m, "rollcall").Spec, objectNamed[*apps.StatefulSet](t, m, "nats").Spec, objectNamed[*apps.StatefulSet](t, m, "s3").Spec
	containers := []*container{m.container(t, "s3-0", "s3", s3.Template.Spec, s3.VolumeClaimTemplates)}
	for i := range *nats.Replicas {
		pod := fmt.Sprint("nats-", i)
		containers = append(containers, m.container(t, pod, pod+"."+nats.ServiceName, nats.Template.Spec, nats.VolumeClaimTemplates))
	}
	for i := range *nodes.Replicas {
		pod := fmt.Sprint("rollcall-", i)
		containers = append(containers, m.container(t, pod, pod, nodes.Template.Spec, nil))
	}

	for name, pod := range map[string]core.PodTemplateSpec{"rollcall": nodes.Template, "nats": nats.Template, "s3": s3.Template} {
		service := objectNamed[*core.Service](t, m, name).Spec
		if port := service.Ports[0]; port.Port != portNamed(t, pod.Spec, port.TargetPort.String()) {
			t.Errorf("the service %s changes the port", name)
		}
		selectors := []labels.Set{service.Selector}
		if name != "s3" {
			selectors = append(selectors, objectNamed[*policy.PodDisruptionBudget](t, m, name).Spec.Selector.MatchLabels)
		}
		if name != "rollcall" {
			guard := objectNamed[*networking.NetworkPolicy](t, m, name).Spec
			selectors = append(selectors, guard.PodSelector.MatchLabels)
			if fromNodes := guard.Ingress[0]; !maps.Equal(fromNodes.From[0].PodSelector.MatchLabels, nodes.Template.Labels) ||
				portNamed(t, pod.Spec, fromNodes.Ports[0].Port.String()) != service.Ports[0].Port {
				t.Errorf("the nodes may not reach %s", name)
			}
		}
		for _, selector := range selectors {
			if !selector.AsSelector().Matches(labels.Set(pod.Labels)) {
				t.Errorf("%v does not select %s", selector, name)
			}
		}
	}
	requireCluster(t, d, containers)
}

func portNamed(t *testing.T, pod core.PodSpec, name string) int32 {
	t.Helper()
	ports := pod.Containers[0].Ports
	i := slices.IndexFunc(ports, func(p core.ContainerPort) bool { return p.Name == name })
	if i < 0 {
		t.Fatalf("%s has no port %q", pod.Containers[0].Name, name)
	}
	return ports[i].ContainerPort
}

// container does as the kubelet would.
func (m manifests) container(t *testing.T, name, host string, pod core.PodSpec, claims []core.PersistentVolumeClaim) *container {
	spec := pod.Containers[0]
	c := &container{host: host, image: spec.Image, command: spec.Command, env: map[string]string{}}
	c.mount = func(edit func(string) string) sandbox {
		s, _ := m.sandbox(t, pod, claims, edit)
		return s
	}
	expand := func(text string) string {
		for name, value := range c.env {
			text = strings.ReplaceAll(text, "$("+name+")", value)
		}
		return text
	}
	for _, v := range spec.Env {
		switch from := v.ValueFrom; {
		case from == nil:
			c.env[v.Name] = expand(v.Value)
		case from.SecretKeyRef != nil:
			c.env[v.Name] = string(objectNamed[*core.Secret](t, m, from.SecretKeyRef.Name).Data[from.SecretKeyRef.Key])
		case from.FieldRef.FieldPath == "metadata.name":
			c.env[v.Name] = name
		}
	}
	for _, arg := range spec.Args {
		c.args = append(c.args, expand(arg))
	}
	for _, probe := range []*core.Probe{spec.ReadinessProbe, spec.LivenessProbe} {
		if probe != nil {
			c.probes = append(c.probes, fmt.Sprint(":", portNamed(t, pod, probe.HTTPGet.Port.String()), probe.HTTPGet.Path))
		}
	}
	return c
}
