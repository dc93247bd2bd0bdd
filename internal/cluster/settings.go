package cluster

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Settings are the options that can change while a node runs. Rules apply
// at the node that takes a write, and retention at a shard's owner.
type Settings struct {
	ingest.Settings
	Retention tsdb.Retention
}

// digest covers what decides which data is kept.
func (s *Settings) digest() string {
	// Unlike fmt, JSON tells "keep: []" from no keep.
	spelled, _ := json.Marshal(Settings{ingest.Settings{Rules: s.Rules, Replicas: s.Replicas}, s.Retention}) // of strings and numbers
	sum := sha256.Sum256(spelled)
	return fmt.Sprintf("%x", sum[:6])
}

// Configure puts settings in force. It may wait for a compaction.
func (n *Node) Configure(settings Settings) {
	n.settings.Store(&settings)
	(&shard{db: n.front, ingester: n.ingester}).configure(&settings)
	n.configureShards()
}

// configureShards also divides the memory budget among them anew.
func (n *Node) configureShards() {
	n.configuring.Lock()
	defer n.configuring.Unlock()
	for _, s := range n.openShards() {
		s.configure(n.settings.Load())
	}
}

// sharers returns among how many shards the node's memory is divided.
func (n *Node) sharers() int { return max(1, n.view.Load().owned) }
