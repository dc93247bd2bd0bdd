package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/rollcall-tsdb/rollcall/internal/config"
	"github.com/rollcall-tsdb/rollcall/internal/server"
)

type serveCommand struct {
	Data                   string      `placeholder:"DIR" help:"Folder for the data. The default is ./data, or with --demo a temporary one."`
	Demo                   bool        `help:"Add a generated month of host metrics and page views, and keep it live."`
	Listen                 string      `default:"127.0.0.1:9201" help:"Address of the HTTP API."`
	OpenTSDBListen         string      `name:"opentsdb-listen" default:"127.0.0.1:4242" help:"Address for OpenTSDB put lines and /api/put; empty for none."`
	Config                 string      `placeholder:"FILE" help:"YAML file with retention, rollup rules, limits and tokens. SIGHUP reloads it."`
	Budget                 memoryFlags `embed:""`
	AllowAnonymous         bool        `help:"Let anyone who can reach --listen read and write with no token, also from other machines."`
	OpenTSDBAllowAnonymous bool        `name:"opentsdb-allow-anonymous" help:"Let --opentsdb-listen be an address that other machines can reach. They can then send put lines."`
	TLSCert                string      `name:"tls-cert" and:"tls" placeholder:"FILE" help:"Certificate chain in PEM, to serve TLS. SIGHUP reloads it."`
	TLSKey                 string      `name:"tls-key" and:"tls" placeholder:"FILE" help:"Private key of --tls-cert."`
	AllowHost              []string    `placeholder:"NAME" help:"DNS names that clients may call the server by, or * for any."`
	ClusterListen          string      `placeholder:"HOST:PORT" help:"In a cluster, the address for calls from the other nodes. The default is a free port on the host of --listen."`
	ClusterAdvertise       string      `placeholder:"HOST:PORT" help:"The address at which the other nodes reach --cluster-listen, if it is another."`
	LogLevel               slog.Level  `default:"info" help:"Least level to log: debug, info, warn or error."`
	LogFormat              string      `default:"text" enum:"text,json" help:"Format of the log: text or json."`
}

func (c *serveCommand) Run() error {
	logger := c.logger()
	ctx, stop := stopContext()
	defer stop()
	// A SIGHUP during the start waits here, instead of ending the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	settings, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	memory, err := c.Budget.enforce(ctx)
	if err != nil {
		return err
	}
	if c.Data == "" && !c.Demo {
		c.Data = "./data"
	}
	s, err := server.Start(ctx, server.Options{
		DataDir:                c.Data,
		Demo:                   c.Demo,
		Listen:                 c.Listen,
		OpenTSDBListen:         c.OpenTSDBListen,
		AllowAnonymous:         c.AllowAnonymous,
		OpenTSDBAllowAnonymous: c.OpenTSDBAllowAnonymous,
		AllowHosts:             c.AllowHost,
		TLSCert:                c.TLSCert,
		TLSKey:                 c.TLSKey,
		ClusterListen:          c.ClusterListen,
		ClusterAdvertise:       c.ClusterAdvertise,
		Memory:                 memory,
		Config:                 settings,
		Build:                  build(),
		Logger:                 logger,
	})
	if err != nil {
		return err
	}
	if c.Demo {
		fmt.Printf("\nThe demo is ready, with a month of generated data. Open %s\n\n", s.URL())
	}
	go func() {
		for range hangups {
			s.ReloadFile(c.Config)
		}
	}()
	return s.Run(ctx)
}

func (c *serveCommand) logger() *slog.Logger {
	opts := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, opts))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, opts))
}
