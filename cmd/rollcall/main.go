// Command rollcall is a Prometheus-compatible metrics backend.
//
// Run "rollcall serve" to start it; docs/command-line.md has the other commands.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/rollcall-tsdb/rollcall/api"
	"github.com/rollcall-tsdb/rollcall/internal/safetext"
)

type commands struct {
	Serve       serveCommand       `cmd:"" help:"Run the server."`
	Query       queryCommand       `cmd:"" help:"Print the result of a query."`
	Export      exportCommand      `cmd:"" help:"Write samples or rollups as JSON Lines, CSV or Parquet."`
	Import      importCommand      `cmd:"" help:"Load files, or copy the history of a Prometheus."`
	Delete      deleteCommand      `cmd:"" help:"Delete series, or a period of them."`
	Backup      backupCommand      `cmd:"" help:"Copy a running server's data to a folder or to S3."`
	Restore     restoreCommand     `cmd:"" help:"Make a data folder from a backup."`
	Verify      verifyCommand      `cmd:"" help:"Check a data folder, and mend what can be mended."`
	CheckConfig checkConfigCommand `cmd:"" help:"Check a configuration file, and show what it would do to a running server's data."`
	Version     versionCommand     `cmd:"" help:"Print the version."`
}

func main() {
	command := kong.Parse(&commands{},
		kong.Name("rollcall"),
		kong.Description("A Prometheus-compatible metrics backend."),
		kong.DefaultEnvars("ROLLCALL"),
		kong.Vars{"default_url": defaultURL},
		kong.ShortUsageOnError(),
		kong.WithHyphenPrefixedParameters(true), // as in --start -1h
	)
	if err := command.Run(); err != nil {
		command.Fatalf("%s", safetext.Lines(err.Error())) // it may quote labels
	}
}

// stopContext returns a context that ends when the user asks the process to.
func stopContext() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	return ctx, stop
}

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Printf("rollcall %s (%s, %s/%s)\n", build().Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

// build reads what the Go toolchain stamped into the binary.
func build() api.Build {
	b := api.Build{Version: "(devel)"}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return b
	}
	b.Version = cmp.Or(info.Main.Version, b.Version)
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.Revision = setting.Value
		case "vcs.time":
			b.Date = setting.Value
		}
	}
	return b
}
