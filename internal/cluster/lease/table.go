// Package lease decides which node owns each shard.
//
// The whole state is one [Table] under one key of JetStream's key-value store, changed only by
// compare-and-swap. Every node reads it a few times a second, and writes it to renew its lease,
// to take free shards up to its share, to free those that it has closed, and to strike off the dead.
//
// No clocks are compared. A node is dead to another that has watched its beat stand still for a
// whole term. The node itself counts a little less than a term from before it sent that beat, so it
// has stopped answering by then. That keeps reads fresh; what keeps a former owner
// from writing is the fences of the shard's folder, which rest on no clock at all.
package lease

import (
	"cmp"
	"maps"
	"slices"
)

// A Table is the nodes of a cluster and what they own. It is never changed once it has been shared.
type Table struct {
	// Nodes are by session. A node that has been struck off comes back under a new one.
	Nodes map[string]Node `json:"nodes"`
	// Owners has each shard's session, or "".
	Owners []string `json:"owners"`
}

// A Node is one running server.
type Node struct {
	Address string `json:"address"`
	// Settings is a digest of those that all nodes should have alike.
	Settings string `json:"settings"`
	// Beat rises with each renewal.
	Beat uint64 `json:"beat"`
	// IsUnfit is set while it cannot open shards. It keeps those that it has, and the others divide the rest.
	IsUnfit bool `json:"unfit,omitempty"`
}

func (t Table) clone() Table {
	nodes := map[string]Node{}
	maps.Copy(nodes, t.Nodes)
	return Table{nodes, slices.Clone(t.Owners)}
}

// Shards returns those that a session owns or, for "", that are free.
func (t Table) Shards(session string) (shards []int) {
	for shard, owner := range t.Owners {
		if owner == session {
			shards = append(shards, shard)
		}
	}
	return shards
}

// Configurations returns how many different settings the nodes have.
func (t Table) Configurations() int {
	seen := map[string]bool{}
	for _, node := range t.Nodes {
		seen[node.Settings] = true
	}
	return len(seen)
}

func (t Table) strike(session string) {
	delete(t.Nodes, session)
	for _, shard := range t.Shards(session) {
		t.Owners[shard] = ""
	}
}

// share returns how many shards a session should have. The odd ones stay with those that have the most, so that few move.
func (t Table) share(session string) int {
	counts := map[string]int{}
	for _, owner := range t.Owners {
		counts[owner]++
	}
	if t.Nodes[session].IsUnfit {
		return counts[session]
	}
	var fit []string
	rest := len(t.Owners)
	for name, node := range t.Nodes {
		if node.IsUnfit {
			rest -= counts[name]
		} else {
			fit = append(fit, name)
		}
	}
	slices.SortFunc(fit, func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	share := rest / len(fit)
	if slices.Index(fit, session) < rest%len(fit) {
		share++
	}
	return share
}
