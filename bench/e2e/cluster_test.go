package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
	"github.com/rollcall-tsdb/rollcall/bench/internal/server"
)

func clusterBinaries(t *testing.T) server.ClusterBinaries {
	t.Helper()
	nats, err := checkout.NATS(t.Context())
	must(t, err)
	return server.ClusterBinaries{Rollcall: binaryOf(t, server.Rollcall), NATS: nats, SeaweedFS: seaweedFS(t)}
}

// startCluster makes the test a parallel one, since a cluster's tests mostly wait.
func startCluster(t *testing.T, config string) *server.Cluster {
	t.Helper()
	programs := clusterBinaries(t)
	t.Parallel()
	c, err := server.NewCluster(programs, t.TempDir(), config)
	must(t, err)
	t.Cleanup(func() {
		if c.Close(); t.Failed() {
			t.Log(c.LogTails())
		}
	})
	must(t, c.Start(soon(t)))
	return c
}

// soon bounds a step that a broken cluster would never finish.
func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func TestAClusterKeepsToItself(t *testing.T) {
	c := startCluster(t, "")
	target := c.Nodes[0]
	put := func(s *server.Server, metric string) reply {
		var points []string
		for i := range 100 {
			points = append(points, fmt.Sprintf(`{"metric":%q,"timestamp":%d,"value":1,"tags":{"n":"%d"}}`, metric, time.Now().Unix(), i))
		}
		got, err := exchange(soon(t), s.URL()+"/api/put", []byte("["+strings.Join(points, ",")+"]"))
		must(t, err)
		return got
	}
	if got := put(target.Server, "ours"); got.status != http.StatusNoContent {
		t.Fatal(got)
	}

	t.Run("the alerts' metrics", func(t *testing.T) { requireAlertsMetrics(t, target.Server, "") })

	t.Run("a client without the secret", func(t *testing.T) {
		web := httptest.NewTLSServer(nil)
		web.Close()
		for refusal, certificate := range map[string]*tls.Certificate{"certificate required": {}, "unknown certificate authority": &web.TLS.Certificates[0]} {
			conn, err := tls.Dial("tcp", target.ClusterAddr, &tls.Config{
				InsecureSkipVerify: true, NextProtos: []string{"h2"},
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil },
			})
			must(t, err)
			// A server that accepted would speak first.
			_, err = io.ReadFull(conn, make([]byte, 1))
			if conn.Close(); err == nil || !strings.Contains(err.Error(), refusal) {
				t.Errorf("got %v, want %q", err, refusal)
			}
		}
	})

	// As when an address passes from one cluster's node to another's.
	t.Run("a node of another cluster", func(t *testing.T) {
		var strangers [2]*server.Server
		for i, flags := range [][]string{{"--cluster-listen", unusedAddr(t), "--cluster-advertise", target.ClusterAddr}, nil} {
			s := prepare(t, server.Rollcall)
			strangers[i], s.Env, s.Flags = s, c.S3.ClientEnv(), flags
			must(t, s.Configure(c.Section("another")+"  shards: 2\n  replicas: 1\n"))
			must(t, s.Start(soon(t)))
		}
		eventually(t, func() error {
			answer, err := strangers[1].Ask(t.Context(), promapi.Instant("count(ours)", time.Now()))
			if err == nil {
				t.Fatalf("it got the answer %v", answer)
			}
			if said := err.Error(); strings.Contains(said, "503") && strings.Contains(said, "certificate") {
				return nil
			}
			return err
		})
	})

	t.Run("NATS that does not sync each write", func(t *testing.T) {
		const warning = "NATS does not sync each write"
		for _, n := range c.Nodes {
			if strings.Contains(n.Log(), "sync") {
				t.Errorf("%s is in doubt although every server syncs", n.Name())
			}
		}
		lazy := c.NATS[1]
		lazy.Kill()
		lazy.SyncInterval = "2m"
		must(t, lazy.Start(soon(t)))
		late, err := c.AddNode()
		must(t, err)
		must(t, late.Start(soon(t)))
		if !regexp.MustCompile(`WARN.*` + warning + `.*\[` + lazy.Name() + `\]`).MatchString(late.Log()) {
			t.Errorf("no warning names %s", lazy.Name())
		}
	})
}
