package server

import (
	"context"
	"net"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall-tsdb/rollcall/internal/demo"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/vfs"
)

// demoState is what a demo must undo at the stop. It is zero in any other server.
type demoState struct {
	temporaryDir string
	cancel       context.CancelFunc
	running      sync.WaitGroup
}

// openFolder opens the data folder, if it is fit for this kind of server.
func (s *Server) openFolder() (err error) {
	check := demo.Avoid
	if s.opts.Demo {
		check = demo.Claim
	}
	if s.opts.Demo && s.opts.DataDir == "" {
		if s.demo.temporaryDir, err = os.MkdirTemp("", "rollcall-demo-"); err != nil {
			return err
		}
		s.opts.DataDir = s.demo.temporaryDir
	}
	if s.folder, err = vfs.Dir(s.opts.DataDir); err != nil {
		return err
	}
	return check(s.folder)
}

// firstRetention is none for a demo, whose older days it would refuse. Set once they
// are there, it keeps their rollups, as if they had aged in the store.
func (s *Server) firstRetention() tsdb.Retention {
	if s.opts.Demo {
		return tsdb.Retention{}
	}
	return s.opts.Config.Retention
}

// startDemo returns once the month is there.
func (s *Server) startDemo(metrics prometheus.Gatherer) error {
	var ctx context.Context
	ctx, s.demo.cancel = context.WithCancel(context.Background())
	d := demo.New(demo.Options{DB: s.db, Ingester: s.ingester, Metrics: metrics, Instance: s.Addr(), Logger: s.opts.Logger})
	if err := d.Fill(ctx, time.Now()); err != nil {
		return err
	}
	s.db.SetRetention(s.opts.Config.Retention)
	s.demo.running.Go(func() { d.Run(ctx) })
	return nil
}

func (d *demoState) stop() {
	if d.cancel != nil {
		d.cancel()
	}
	d.running.Wait()
}

// removeFolder removes nothing unless the folder is temporary.
func (d *demoState) removeFolder() error { return os.RemoveAll(d.temporaryDir) }

// URL returns the address of the web page, for a browser on this machine.
func (s *Server) URL() string {
	u := url.URL{Scheme: "http", Host: s.Addr()}
	if s.opts.TLSCert != "" {
		u.Scheme = "https"
	}
	if host, port, _ := net.SplitHostPort(u.Host); net.ParseIP(host).IsUnspecified() {
		u.Host = net.JoinHostPort("localhost", port)
	}
	return u.String()
}
