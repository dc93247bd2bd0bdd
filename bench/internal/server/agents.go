package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// telegrafPlugins keeps the build to a small part of Telegraf's dependencies.
const telegrafPlugins = "custom,inputs.cpu,inputs.mem,outputs.file,outputs.http,outputs.opentsdb,serializers.json,serializers.prometheusremotewrite"

// Telegraf builds the version in bench/peers/telegraf and returns its path.
func (c Checkout) Telegraf(ctx context.Context) (string, error) {
	return c.goBuild(ctx, "telegraf", "bench/peers/telegraf", nil, "-tags", telegrafPlugins, "github.com/influxdata/telegraf/cmd/telegraf")
}

// VMAgent builds the version in bench/peers and returns its path.
func (c Checkout) VMAgent(ctx context.Context) (string, error) {
	return c.goBuild(ctx, "vmagent", peersModule, nil, "github.com/VictoriaMetrics/VictoriaMetrics/app/vmagent")
}

// VMAlert builds the version in bench/peers and returns its path.
func (c Checkout) VMAlert(ctx context.Context) (string, error) {
	return c.goBuild(ctx, "vmalert", peersModule, nil, "github.com/VictoriaMetrics/VictoriaMetrics/app/vmalert")
}

// Debian returns the program on PATH or else the one at path in a package,
// which it unpacks without installing.
func (c Checkout) Debian(ctx context.Context, program, pkg, path string) (string, error) {
	if binary, err := exec.LookPath(program); err == nil {
		return binary, nil
	}
	root := filepath.Join(c.BinDir(), "debian-"+pkg)
	return filepath.Join(root, path), unpackDebian(ctx, pkg, root)
}

// Conda returns the program on PATH or else the one in a package, which it
// installs from conda-forge if need be.
func (c Checkout) Conda(ctx context.Context, pkg, program string) (string, error) {
	prefix := filepath.Join(c.BinDir(), pkg)
	installed := filepath.Join(prefix, "bin", program)
	for _, name := range []string{program, installed} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return installed, run(ctx, "", nil, "micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", pkg)
}

// NATS builds the server that Rollcall's own tests embed, and returns its path.
func (c Checkout) NATS(ctx context.Context) (string, error) {
	return c.goBuild(ctx, "nats-server", ".", []string{"CGO_ENABLED=0"}, "github.com/nats-io/nats-server/v2")
}

// SeaweedFS returns the path of that S3 server.
func (c Checkout) SeaweedFS(ctx context.Context) (string, error) {
	return c.Conda(ctx, "seaweedfs", "weed")
}

// Collectd returns the collectd on PATH or else Debian's, which it unpacks
// without installing, and the settings with which that finds its own files.
func (c Checkout) Collectd(ctx context.Context) (binary, settings string, err error) {
	if binary, err = exec.LookPath("collectd"); err == nil {
		return binary, "", nil
	}
	root := filepath.Join(c.BinDir(), "collectd-core")
	settings = fmt.Sprintf("PluginDir %q\nTypesDB %q\n", root+"/usr/lib/collectd", root+"/usr/share/collectd/types.db")
	return root + "/usr/sbin/collectd", settings, unpackDebian(ctx, "collectd-core", root)
}

// unpackDebian makes root, whole or not at all, from a package's files, unless it exists.
func unpackDebian(ctx context.Context, name, root string) error {
	if _, err := os.Stat(root); err == nil {
		return nil
	}
	work := root + ".tmp"
	defer func() { _ = os.RemoveAll(work) }()
	if err := errors.Join(os.RemoveAll(work), os.MkdirAll(filepath.Join(work, "lists", "partial"), 0o755)); err != nil {
		return err
	}
	if run(ctx, work, nil, "apt-get", "download", name) != nil {
		// The machine's lists are missing or old. Lists of our own need no privileges.
		lists, cache := "-oDir::State::Lists="+filepath.Join(work, "lists"), "-oDir::Cache="+work
		if err := run(ctx, work, nil, "apt-get", lists, cache, "update"); err != nil {
			return err
		}
		if err := run(ctx, work, nil, "apt-get", lists, cache, "download", name); err != nil {
			return err
		}
	}
	if err := run(ctx, work, nil, "sh", "-c", "dpkg -x ./*.deb root"); err != nil {
		return err
	}
	return os.Rename(filepath.Join(work, "root"), root)
}
