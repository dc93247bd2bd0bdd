package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rollcall-tsdb/rollcall/bench/internal/promapi"
)

const natsConfig = `server_name: %s
listen: %s
http: %s
jetstream { store_dir: data, sync_interval: %s }
cluster { name: rollcall, listen: %s, routes: [%s] }
`

// NATS is one server of a JetStream cluster.
type NATS struct {
	Process
	// SyncInterval is "always" unless it is changed before a start.
	SyncInterval string

	binary               string
	addr, monitor, route string
	routes               []string
}

// Start runs the server, and awaits its health. Most of the servers must be running for that.
func (n *NATS) Start(ctx context.Context) error {
	config := fmt.Appendf(nil, natsConfig, n.name, n.addr, n.monitor, n.SyncInterval, n.route, strings.Join(n.routes, ", "))
	if err := os.WriteFile(filepath.Join(n.Dir, "nats.conf"), config, 0o600); err != nil {
		return err
	}
	if err := n.Launch(n.binary, "-c", "nats.conf"); err != nil {
		return err
	}
	return n.AwaitHealth(ctx)
}

// AwaitHealth returns when the server has caught up with the others.
func (n *NATS) AwaitHealth(ctx context.Context) error {
	return n.awaitStart(ctx, 250*time.Millisecond, http.MethodGet, n.MonitorURL()+"/healthz")
}

// MonitorURL is the base of the server's monitoring pages.
func (n *NATS) MonitorURL() string { return "http://" + n.monitor }

// A Stream is a JetStream stream, as its leader sees it.
type Stream struct {
	Name   string
	Leader *NATS
	// Written is how many bytes it has taken. Messages that have been trimmed count as of the others' size.
	Written int64
}

// IsKeyValue tells the key-value store from the shards' logs.
func (s Stream) IsKeyValue() bool { return strings.HasPrefix(s.Name, "KV_") }

// streamsLed asks the monitoring port.
func (n *NATS) streamsLed(ctx context.Context) (led []Stream, err error) {
	var report struct {
		Accounts []struct {
			Streams []struct {
				Name    string
				Cluster struct{ Leader string }
				State   struct {
					Bytes, Messages int64
					All             int64 `json:"last_seq"`
				}
			} `json:"stream_detail"`
		} `json:"account_details"`
	}
	body, err := promapi.NewClient(n.MonitorURL()).Call(ctx, http.MethodGet, "/jsz?streams=true", "")
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(body, &report)
	for _, account := range report.Accounts {
		for _, s := range account.Streams {
			if s.Cluster.Leader == n.name {
				led = append(led, Stream{s.Name, n, s.State.Bytes * s.State.All / max(1, s.State.Messages)})
			}
		}
	}
	return led, err
}
