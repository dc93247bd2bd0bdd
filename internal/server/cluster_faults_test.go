package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/rollcall-tsdb/rollcall/internal/bucket"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/natstest"
)

func (s *instance) awaitStatus(path string, status int) {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); s.send(http.MethodGet, path, nil).status != status; {
		if time.Sleep(50 * time.Millisecond); time.Now().After(deadline) {
			s.t.Fatalf("%s never answered %d", path, status)
		}
	}
}

func TestANodeWithoutNATSIsNotReadyAndClaimsNoShards(t *testing.T) {
	t.Parallel()
	var settings natsserver.Options
	nats := natstest.StartWith(t, func(o *natsserver.Options) { settings = *o })
	c := &site{t, nats.ClientURL(), bucket.NewMem()}
	s := c.start("")
	awaitBalance(s)
	s.send(http.MethodGet, "/-/ready", nil).expect(http.StatusOK)

	port := nats.Addr().(*net.TCPAddr).Port
	nats.Shutdown()
	nats.WaitForShutdown()
	s.awaitStatus("/-/ready", http.StatusServiceUnavailable)
	s.awaitMetric("rollcall_cluster_shards_owned 0")
	s.send(http.MethodGet, "/-/healthy", nil).expect(http.StatusOK)

	natstest.StartWith(t, func(o *natsserver.Options) { o.Port, o.StoreDir = port, settings.StoreDir })
	s.awaitStatus("/-/ready", http.StatusOK)
	awaitBalance(s)
}

func TestANodeThatNATSHasShutOutForGoodStops(t *testing.T) {
	t.Parallel()
	var settings natsserver.Options
	nats := natstest.StartWith(t, func(o *natsserver.Options) { settings = *o })
	s := must(Start(t.Context(), (&site{t, nats.ClientURL(), bucket.NewMem()}).options("")))
	// Clients are not told of the new limit, and take a breach of it for their end.
	settings.MaxPayload = 16
	if err := nats.ReloadOptions(&settings); err != nil {
		t.Error(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if err := s.Run(ctx); err == nil || !strings.Contains(err.Error(), "Maximum Payload") {
		t.Errorf("it ended with %v", err)
	}
}

// A distantBucket is a bucket as one node reaches it.
type distantBucket struct {
	bucket.Bucket
	isCutOff atomic.Bool
}

func (b *distantBucket) Get(ctx context.Context, key string) ([]byte, string, error) {
	if b.isCutOff.Load() {
		return nil, "", errors.New("no route to the bucket")
	}
	return b.Bucket.Get(ctx, key)
}

func TestANodeThatCannotOpenShardsLeavesThemToOthers(t *testing.T) {
	t.Parallel()
	for name, setBroken := range map[string]func(*instance, bool) error{
		"bucket": func(s *instance, isBroken bool) error {
			s.opts.Bucket.(*distantBucket).isCutOff.Store(isBroken)
			return nil
		},
		"disk": func(s *instance, isBroken bool) error {
			cache := filepath.Join(s.opts.DataDir, "cache")
			if isBroken {
				return os.Rename(cache, cache+"-gone")
			}
			return os.Rename(cache+"-gone", cache)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newSite(t)
			first := c.start("")
			awaitBalance(first)
			sick := (&site{t, c.nats, &distantBucket{Bucket: c.bucket}}).start("")
			awaitBalance(first, sick)
			first.writeHosts(samples(longAgo, 1))
			if err := setBroken(sick, true); err != nil {
				t.Fatal(err)
			}
			first.shutDown()
			time.Sleep(time.Second) // in which it takes the free shards

			sound := c.start("")
			sound.awaitStatus("/api/v1/labels", http.StatusOK)
			sick.expectTable("count(load)", grid{longAgo, time.Minute, 1}, table{"{}": fmt.Sprint(manyHosts)})

			if err := setBroken(sick, false); err != nil {
				t.Fatal(err)
			}
			sound.shutDown()
			awaitBalance(sick)
		})
	}
}
