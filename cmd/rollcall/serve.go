package main

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/rollcall-tsdb/rollcall/internal/config"
	"github.com/rollcall-tsdb/rollcall/internal/server"
)

type serveCommand struct {
	Data                   string      `default:"./data" help:"Folder for the data."`
	Listen                 string      `default:"127.0.0.1:9201" help:"Address of the HTTP API."`
	OpenTSDBListen         string      `name:"opentsdb-listen" default:"127.0.0.1:4242" help:"Address for OpenTSDB put lines and /api/put; empty for none."`
	Config                 string      `placeholder:"FILE" help:"YAML file with retention, rollup rules and limits. SIGHUP reloads it."`
	Budget                 memoryFlags `embed:""`
	AllowAnonymous         bool        `help:"Let --listen be an address that other machines can reach. They can then read and write."`
	OpenTSDBAllowAnonymous bool        `name:"opentsdb-allow-anonymous" help:"Let --opentsdb-listen be an address that other machines can reach. They can then write."`
	AllowHost              []string    `placeholder:"NAME" help:"DNS names that clients may call the server by, or * for any."`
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

	settings := config.Default()
	if c.Config != "" {
		var err error
		if settings, err = config.Load(c.Config); err != nil {
			return err
		}
	}
	memory, err := c.Budget.enforce(ctx)
	if err != nil {
		return err
	}
	s, err := server.Start(server.Options{
		DataDir:                c.Data,
		Listen:                 c.Listen,
		OpenTSDBListen:         c.OpenTSDBListen,
		AllowAnonymous:         c.AllowAnonymous,
		OpenTSDBAllowAnonymous: c.OpenTSDBAllowAnonymous,
		AllowHosts:             c.AllowHost,
		Memory:                 memory,
		Config:                 settings,
		Build:                  build(),
		Logger:                 logger,
	})
	if err != nil {
		return err
	}
	go c.reloadOn(hangups, s, logger)
	return s.Run(ctx)
}

func (c *serveCommand) logger() *slog.Logger {
	opts := &slog.HandlerOptions{Level: c.LogLevel}
	if c.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, opts))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, opts))
}

func (c *serveCommand) reloadOn(hangups <-chan os.Signal, s *server.Server, logger *slog.Logger) {
	for range hangups {
		if c.Config == "" {
			logger.Warn("ignored SIGHUP: the server was started without --config")
			continue
		}
		s.ReloadFile(c.Config)
	}
}
