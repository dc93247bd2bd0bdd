package cluster

import (
	"context"
	"sync"

	"github.com/rollcall-tsdb/rollcall/ingest"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// A shard is one that this node has open.
type shard struct {
	number   int
	db       *tsdb.DB
	ingester *ingest.Ingester
	// holds reports whether the lease does.
	holds func() bool
	// closing ends the calls that are still running when the shard must close.
	closing context.Context
	calls   sync.WaitGroup
}
