package lease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// A Register holds the table.
type Register interface {
	// Read may be out of date.
	Read(context.Context) (t Table, revision uint64, err error)
	// Swap fails unless the table is at that revision. After another error it may have been written.
	Swap(ctx context.Context, t Table, revision uint64) (next uint64, err error)
}

// ErrStale is Swap's error when another node came first.
var ErrStale = errors.New("the table has changed")

const tableKey = "table"

// In returns the Register of so many shards in a key-value store.
func In(store jetstream.KeyValue, shards int) Register { return kvRegister{store, shards} }

type kvRegister struct {
	store  jetstream.KeyValue
	shards int
}

func (r kvRegister) Read(ctx context.Context) (t Table, _ uint64, _ error) {
	entry, err := r.store.Get(ctx, tableKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return Table{Owners: make([]string, r.shards)}, 0, nil
	} else if err != nil {
		return t, 0, err
	}
	if err = json.Unmarshal(entry.Value(), &t); err == nil && len(t.Owners) != r.shards {
		err = fmt.Errorf("the table of leases has %d shards, and the cluster %d", len(t.Owners), r.shards)
	}
	return t, entry.Revision(), err
}

func (r kvRegister) Swap(ctx context.Context, t Table, revision uint64) (uint64, error) {
	value, err := json.Marshal(t)
	if err != nil {
		return 0, err
	}
	next, err := r.store.Update(ctx, tableKey, value, revision)
	if errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return 0, ErrStale
	}
	return next, err
}
