package e2e

import (
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

const s3Identities = `{"identities":[{"name":"test","credentials":[{"accessKey":"test","secretKey":"testsecret"}],"actions":["Admin","Read","Write","List"]}]}`

// startS3 runs SeaweedFS on loopback, with a bucket called backups, and returns its endpoint.
func startS3(t *testing.T) string {
	t.Helper()
	weed, dir := condaProgram(t, "seaweedfs", "weed"), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(s3Identities), 0o600))
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0",
		"-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
	}
	addrs := map[string]string{}
	var listeners []net.Listener
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		for _, flag := range []string{part + ".port", part + ".port.grpc"} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			must(t, err)
			addrs[flag], listeners = listener.Addr().String(), append(listeners, listener)
			args = append(args, "-"+flag+"="+strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
		}
		// It cannot be told where to put this one.
		_, port, _ := net.SplitHostPort(addrs[part+".port.grpc"])
		t.Cleanup(func() { os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + port + ".sock") })
	}
	for _, listener := range listeners {
		listener.Close()
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	defer log.Close()
	cmd := exec.CommandContext(t.Context(), weed, args...)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = dir, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context has killed it

	// A bucket is a folder of the filer's, which needs no signature.
	for _, step := range [][2]string{
		{http.MethodPost, addrs["filer.port"] + "/buckets/backups/"}, {http.MethodGet, addrs["s3.port"] + "/status"}, {http.MethodGet, addrs["master.port"] + "/dir/assign"},
	} {
		for deadline := time.Now().Add(time.Minute); !answers(t, step[0], "http://"+step[1]); time.Sleep(100 * time.Millisecond) {
			if time.Now().After(deadline) {
				said, _ := os.ReadFile(log.Name())
				t.Fatalf("SeaweedFS does not answer %s:\n%s", step, said)
			}
		}
	}
	return "http://" + addrs["s3.port"]
}

func answers(t *testing.T, method, url string) bool {
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	must(t, err)
	reply, err := http.DefaultClient.Do(request)
	return err == nil && reply.Body.Close() == nil && reply.StatusCode < 300
}

func TestBackupsGoToS3AndComeBack(t *testing.T) {
	const place = "s3://backups/site/a"
	endpoint := startS3(t)
	// Noise does not compress, so this block is uploaded in parts.
	noise, random := series.Series{Labels: series.Labels{series.NameLabel: "noise"}}, rand.New(rand.NewPCG(1, 2))
	for i := range int64(2_600_000) {
		noise.Append(1427155200001+i, random.NormFloat64())
	}
	s := start(t, server.Rollcall)
	for lo := 0; lo < len(noise.Times); lo += 200_000 {
		part := series.Series{Labels: noise.Labels, Times: noise.Times[lo : lo+200_000], Values: noise.Values[lo : lo+200_000]}
		must(t, load.Replay(t.Context(), s.URL(), series.Set{part}))
	}
	must(t, s.Compact(t.Context()))
	token, err := os.ReadFile(filepath.Join(s.Dir, "data", "admin.token"))
	must(t, err)
	// Nothing of the machine's own AWS settings reaches the commands.
	env := []string{
		"HOME=" + t.TempDir(), "AWS_ENDPOINT_URL=" + endpoint, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=testsecret",
		"ROLLCALL_URL=" + s.URL(), "ROLLCALL_TOKEN=" + strings.TrimSpace(string(token)),
	}
	run := func(want string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), binaries[server.Rollcall], args...)
		cmd.Env = env
		said, err := cmd.CombinedOutput()
		if !strings.Contains(string(said), want) || (err != nil) != strings.Contains(string(said), "error:") {
			t.Fatalf("%s: %v: %s\nwant %q", args, err, said, want)
		}
		return string(said)
	}
	run("there is no backup", "restore", place, "--data", t.TempDir())
	run("error:", "backup", "s3://absent")
	run("MiB.\n", "backup", place)
	must(t, load.Replay(t.Context(), s.URL(), series.Set{{Labels: series.Labels{series.NameLabel: "late"}, Times: []int64{1000}, Values: []float64{1}}}))
	if said := run("Removed 1 older", "backup", place, "--check", "--keep", "1"); strings.Contains(said, "MiB.\n") {
		t.Errorf("the second backup copied the old block again: %s", said)
	}
	if list := run("sketch key", "backup", place, "--list", "--s3-endpoint", endpoint); strings.Count(list, "\n") != 2 {
		t.Errorf("after pruning:\n%s", list)
	}

	restored := prepare(t, server.Rollcall)
	run("Restored", "restore", place, "--data", filepath.Join(restored.Dir, "data"))
	must(t, restored.Start(t.Context()))
	export := func(from *server.Server) string {
		return run(`"late"`, "export", "noise", "late", "--url", from.URL(), "--token=")
	}
	if export(restored) != export(s) {
		t.Error("the restored server exports something else")
	}
	env = append(env, "AWS_SECRET_ACCESS_KEY=wrong")
	run("signature", "backup", place)
}
