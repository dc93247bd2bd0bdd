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

// Apply puts the settings in force in one store, and the Ingester that writes to it.
func (s Settings) Apply(db *tsdb.DB, in *ingest.Ingester) {
	db.IgnoreLabel(s.Replicas.Label)
	in.Reload(s.Settings)
	db.SetRetention(s.Retention) // last, since it waits for a running compaction
}

// digest covers what decides which data is kept.
func (s Settings) digest() string {
	// Unlike fmt, JSON tells "keep: []" from no keep.
	spelled, _ := json.Marshal(Settings{ingest.Settings{Rules: s.Rules, Replicas: s.Replicas}, s.Retention}) // of strings and numbers
	sum := sha256.Sum256(spelled)
	return fmt.Sprintf("%x", sum[:6])
}

// Configure puts settings in force. It may wait for a compaction.
func (n *Node) Configure(settings Settings) {
	n.settings.Store(&settings)
	settings.Apply(n.front, n.ingester)
	n.configureShards()
}

// configureShards also divides the memory budget among them anew.
func (n *Node) configureShards() {
	n.configuring.Lock()
	defer n.configuring.Unlock()
	for _, s := range n.openShards() {
		n.settings.Load().Apply(s.db, s.ingester)
	}
}

// sharers returns among how many shards the node's memory is divided.
func (n *Node) sharers() int { return max(1, n.view.Load().owned) }
