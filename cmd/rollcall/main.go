// Command rollcall is a Prometheus-compatible metrics backend.
//
// Run "rollcall serve" to start it; docs/configuration.md has the details.
package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"

	"github.com/rollcall-tsdb/rollcall/api"
)

type commands struct {
	Serve       serveCommand       `cmd:"" help:"Run the server."`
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
	)
	command.FatalIfErrorf(command.Run())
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
