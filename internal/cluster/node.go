package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/folder"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/lease"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// A Node is one server's part in a cluster.
type Node struct {
	opts       Options
	shardCount int
	jetStream  jetstream.JetStream
	streams    streams
	cache      *folder.Cache
	network    *peer.Network
	// front holds no data. It is where requests are read and answers are put together.
	front    *tsdb.DB
	ingester *ingest.Ingester
	view     atomic.Pointer[ownership]
	settings atomic.Pointer[Settings]
	engine   atomic.Pointer[promql.Engine] // see queryEngine
	isUnfit  atomic.Bool
	failed   chan error

	life    context.Context
	endLife context.CancelCauseFunc
	running sync.WaitGroup

	configuring sync.Mutex // taken before mu
	mu          sync.RWMutex
	shards      map[int]*shard // those that are open
}

// Front returns the store that has the node's settings but no data, and the Ingester that writes through it to the shards.
func (n *Node) Front() (*tsdb.DB, *ingest.Ingester) { return n.front, n.ingester }

// ownership is the latest table, and this node's session in it.
type ownership struct {
	lease.Table
	session string
	owned   int
	seenAt  time.Time
}

// follow takes note of a new table.
func (n *Node) follow(table lease.Table, session string) {
	next := &ownership{table, session, len(table.Shards(session)), time.Now()}
	last := n.view.Swap(next)
	var addresses []string
	for _, node := range table.Nodes {
		addresses = append(addresses, node.Address)
	}
	n.network.Keep(addresses) // which ends the calls to a node that hangs
	if next.owned != last.owned {
		n.running.Go(n.configureShards)
	}
	if next.Configurations() > 1 && last.Configurations() <= 1 {
		n.opts.Logger.Warn("the nodes differ in their rules or retention; give them all the same configuration")
	} else if next.Configurations() == 1 && last.Configurations() > 1 {
		n.opts.Logger.Info("the nodes have the same rules and retention again")
	}
}

// A Member is a node as the table has it.
type Member struct {
	Address string
	Shards  []int
	// IsSelf is set for the node that was asked.
	IsSelf bool
}

// Members returns the nodes by address, and the shards that have no owner.
func (n *Node) Members() (members []Member, unowned []int) {
	view := n.view.Load()
	byAddress := func(a, b string) int { return strings.Compare(view.Nodes[a].Address, view.Nodes[b].Address) }
	for _, session := range slices.SortedFunc(maps.Keys(view.Nodes), byAddress) {
		members = append(members, Member{view.Nodes[session].Address, view.Shards(session), session == view.session})
	}
	return members, view.Shards("")
}

// enter returns some shards, each of whose calls the caller must mark done.
func (n *Node) enter(numbers []int) ([]*shard, error) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	shards := make([]*shard, len(numbers))
	for i, number := range numbers {
		if shards[i] = n.shards[number]; shards[i] == nil {
			return nil, fmt.Errorf("%w: its owner does not have shard %d open", peer.ErrAway, number)
		} else if !shards[i].holds() {
			return nil, fmt.Errorf("%w: the owner of shard %d cannot renew its lease", peer.ErrAway, number)
		}
	}
	for _, s := range shards {
		s.calls.Add(1)
	}
	return shards, nil
}

// list lets calls reach a shard, under the latest settings.
func (n *Node) list(s *shard) {
	for listed := false; !listed; {
		settings := n.settings.Load()
		settings.Apply(s.db, s.ingester)
		n.mu.Lock()
		if listed = settings == n.settings.Load(); listed {
			n.shards[s.number] = s
		}
		n.mu.Unlock()
	}
}

func (n *Node) unlist(s *shard) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.shards, s.number)
}

func (n *Node) openShards() []*shard {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Collect(maps.Values(n.shards))
}
