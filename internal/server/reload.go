package server

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/internal/config"
	"github.com/rollcall-tsdb/rollcall/internal/demo"
	"github.com/rollcall-tsdb/rollcall/promql"
)

// Reload puts a configuration in force, and reads the tokens and the certificate
// again. After an error nothing has changed. The outcome is also logged, and shown
// in the server's metrics.
func (s *Server) Reload(next config.Config) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	err := s.apply(next)
	s.noteReload(err)
	return err
}

// ReloadFile is Reload for a signal, which has nobody to return an error to. The path may be "".
func (s *Server) ReloadFile(path string) {
	next, err := config.Load(path)
	if err != nil {
		s.noteReload(err)
		return
	}
	_ = s.Reload(next) // logged
}

// apply does all that can fail before it changes anything.
func (s *Server) apply(next config.Config) error {
	if !s.gate.enter() {
		return errors.New("the server is stopping")
	}
	defer s.gate.leave()
	if err := s.checkSameKey(next); err != nil {
		return err
	}
	if !reflect.DeepEqual(next.Cluster, s.opts.Config.Cluster) {
		return errors.New("a change under cluster needs a restart")
	}
	loaded, err := readSecrets(s.opts, next)
	if err != nil {
		return err
	}
	if loaded.admin, err = adminToken(s.folder); err != nil {
		return err
	}

	s.secrets.use(loaded)
	// A new engine does not know of the queries that still run in the old one.
	if next.Query != s.opts.Config.Query {
		s.routes.SetQueryOptions(s.limitQueries(next.Query))
	}
	if settings := s.storeSettings(next); s.node != nil {
		s.node.Configure(settings)
	} else {
		settings.Apply(s.db, s.ingester)
	}
	s.opts.Config = next
	return nil
}

func (s *Server) checkSameKey(next config.Config) error {
	const reason = "under another key every user would be counted anew"
	key, err := next.ReadSketchKey()
	switch current := s.db.SketchKey(); {
	case key != nil && *key != *current:
		return fmt.Errorf("sketch_key_file has the key %s, and the one in use is %s: %s", key.ID(), current.ID(), reason)
	case next.SketchKeyFile == "" && s.opts.Config.SketchKeyFile != "":
		return errors.New("sketch_key_file cannot be removed: " + reason)
	}
	return err
}

func (s *Server) noteReload(err error) {
	if err != nil {
		s.reloads.successful.Set(0)
		s.opts.Logger.Error("reload failed, so the configuration is unchanged", "err", err)
		return
	}
	s.reloads.succeed()
	s.opts.Logger.Info("reloaded the configuration")
}

type reloadMetrics struct{ successful, succeededAt prometheus.Gauge }

// newReloadMetrics counts the start as the first success.
func newReloadMetrics(registry prometheus.Registerer) reloadMetrics {
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(registry).NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	m := reloadMetrics{
		successful:  gauge("rollcall_config_last_reload_successful", "1 if the last attempt to load the configuration worked, and 0 if not."),
		succeededAt: gauge("rollcall_config_last_reload_success_timestamp_seconds", "When the configuration in force was loaded."),
	}
	m.succeed()
	return m
}

func (m reloadMetrics) succeed() {
	m.successful.Set(1)
	m.succeededAt.SetToCurrentTime()
}

func (s *Server) ingestSettings(c config.Config) ingest.Settings {
	if s.opts.Demo {
		c.Rollups = demo.Rules(c.Rollups)
	}
	return ingest.Settings{
		Rules:     c.Rollups,
		Replicas:  ingest.Replicas{Label: c.Replicas.Label, Target: c.Replicas.Target},
		MaxIDs:    c.Limits.RememberedIDs,
		MaxInputs: c.Limits.CounterInputs,
	}
}

// limitQueries returns the options for the API, and in a cluster also applies them to what other nodes ask.
func (s *Server) limitQueries(q config.Query) promql.Options {
	opts := promql.Options{Timeout: q.Timeout, Lookback: q.Lookback, MaxConcurrent: q.MaxConcurrent, MaxMemory: q.MaxMemory, Logger: s.opts.Logger}
	if s.node != nil {
		opts.Owners = s.node
		s.node.SetQueryOptions(opts)
	}
	return opts
}
