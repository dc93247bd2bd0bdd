package e2e

import (
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-tsdb/rollcall/bench/internal/load"
	"github.com/rollcall-tsdb/rollcall/bench/internal/series"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

func seaweedFS(t *testing.T) string {
	t.Helper()
	weed, err := checkout.SeaweedFS(t.Context())
	needs(t, "SeaweedFS, or micromamba to install it", err)
	return weed
}

func startS3(t *testing.T) *server.S3 {
	t.Helper()
	s3, err := server.NewS3(seaweedFS(t), t.TempDir())
	must(t, err)
	t.Cleanup(s3.Close)
	if err := s3.Start(t.Context()); err != nil {
		t.Fatalf("%v\n%s", err, s3.LogTail())
	}
	return s3
}

func TestBackupsGoToS3AndComeBack(t *testing.T) {
	const place = "s3://" + server.Bucket + "/site/a"
	s3 := startS3(t)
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
	token, err := s.AdminToken()
	must(t, err)
	env := append(s3.ClientEnv(), "ROLLCALL_URL="+s.URL(), "ROLLCALL_TOKEN="+token)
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
	if list := run("sketch key", "backup", place, "--list", "--s3-endpoint", s3.Endpoint()); strings.Count(list, "\n") != 2 {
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
