package main

import (
	"context"

	"github.com/rollcall-tsdb/rollcall/internal/server"
)

type memoryFlags struct{}

// enforce paces the garbage collector until ctx ends, and returns the budget in bytes.
func (memoryFlags) enforce(ctx context.Context) (int64, error) {
	go server.PaceCollector(ctx)
	return 0, nil
}
