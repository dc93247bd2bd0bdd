// Command release makes the archives of a release, and their checksums.
//
//	git tag v0.1.0 && go run ./internal/release
//
// Run it at the root of a clean checkout. The version is the one that Go stamps
// into the binary: the commit's tag, or else a pseudo-version. Nothing depends on
// the clock or the user, so one commit and one Go version always give the same bytes.
package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

// shipped are the files that go with the binary. The rest of deploy/ builds an image, and so needs the source.
var shipped = []string{
	"LICENSE", "README.md", "docs", "grafana", ":!grafana/generate",
	"deploy/alerts.yml", "deploy/make-secrets", "deploy/rollcall.yml", "deploy/senders", "deploy/systemd", "deploy/vmalert",
}

type release struct {
	Out       string   `default:"dist" help:"Folder for the archives and SHA256SUMS."`
	Platforms []string `default:"linux/amd64,linux/arm64,darwin/amd64,darwin/arm64" help:"What to build for."`
	Trimpath  bool     `default:"true" negatable:"" help:"Keep this machine's paths out of the binary. Without it, a trial reuses the build cache."`
}

func main() {
	command := kong.Parse(&release{}, kong.Name("release"), kong.Description("Make the archives of a release."))
	command.FatalIfErrorf(command.Run())
}

func (r *release) Run() error {
	if changes, err := output(nil, "git", "status", "--porcelain"); err != nil || changes != "" {
		return errors.Join(errors.New("a release is made from a clean checkout:\n"+changes), err)
	}
	// Nothing is written until all is built: a new file in the checkout would mark the later binaries as dirty.
	var files []file
	var sums []byte
	for _, platform := range r.Platforms {
		name, archive, err := r.archive(platform)
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		fmt.Println(name)
		files = append(files, file{name: name, content: archive})
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
	}
	err := os.MkdirAll(r.Out, 0o755)
	for _, f := range append(files, file{name: "SHA256SUMS", content: sums}) {
		err = cmp.Or(err, os.WriteFile(filepath.Join(r.Out, f.name), f.content, 0o644))
	}
	return err
}

func (r *release) archive(platform string) (name string, archive []byte, err error) {
	goos, goarch, ok := strings.Cut(platform, "/")
	if !ok {
		return "", nil, errors.New("a platform is written as linux/amd64")
	}
	env := []string{"CGO_ENABLED=0", "GOOS=" + goos, "GOARCH=" + goarch}
	binary, err := r.build(env)
	if err != nil {
		return "", nil, err
	}
	version, committed, err := stamp(binary)
	if err != nil {
		return "", nil, err
	}
	notices, err := licenses(env)
	if err != nil {
		return "", nil, err
	}
	files, err := trackedFiles()
	if err != nil {
		return "", nil, err
	}
	folder := fmt.Sprintf("rollcall-%s-%s-%s", version, goos, goarch)
	archive, err = pack(folder, committed, append(files, file{"rollcall", true, binary}, file{"THIRD_PARTY_LICENSES", false, notices}))
	return folder + ".tar.gz", archive, err
}

const mainPackage = "./cmd/rollcall"

func (r *release) build(env []string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "rollcall-release")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "rollcall")
	if _, err := output(env, "go", "build", "-buildvcs=true", fmt.Sprint("-trimpath=", r.Trimpath), "-ldflags=-s -w", "-o", path, mainPackage); err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// stamp returns the version that a binary will report, and the time of its commit.
func stamp(binary []byte) (string, time.Time, error) {
	info, err := buildinfo.Read(bytes.NewReader(binary))
	if err != nil {
		return "", time.Time{}, err
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.time" {
			committed, err := time.Parse(time.RFC3339, setting.Value)
			return info.Main.Version, committed, err
		}
	}
	return "", time.Time{}, errors.New("the binary has no version: Go stamps one only in a clone, whose .git is a folder")
}

// output runs a program with env added to the environment, and returns what it printed.
func output(env []string, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), env...), os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w", cmd, err)
	}
	return strings.TrimSpace(string(printed)), nil
}
