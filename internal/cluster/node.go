package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rollcall-tsdb/rollcall/internal/cluster/lease"
	"github.com/rollcall-tsdb/rollcall/internal/cluster/peer"
	"github.com/rollcall-tsdb/rollcall/promql"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// A Node is one server's part in a cluster.
type Node struct {
	shardCount int
	// front holds no data. It is where requests are read and answers are put together.
	front   *tsdb.DB
	network *peer.Network
	view    atomic.Pointer[ownership]
	engine  atomic.Pointer[promql.Engine] // see queryEngine

	mu     sync.RWMutex
	shards map[int]*shard // those that are open
}

// ownership is the latest table, and this node's session in it.
type ownership struct {
	lease.Table
	session string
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
			return nil, fmt.Errorf("%w: its owner does not have shard %d open", tsdb.ErrUnavailable, number)
		} else if !shards[i].holds() {
			return nil, fmt.Errorf("%w: the owner of shard %d cannot renew its lease", tsdb.ErrUnavailable, number)
		}
	}
	for _, s := range shards {
		s.calls.Add(1)
	}
	return shards, nil
}
