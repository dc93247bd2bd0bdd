package tsdb

import (
	"context"
	"os"
	"time"

	"github.com/prometheus/procfs"
)

const (
	evictInterval = 50 * time.Millisecond
	// Past this share of the budget, the pages of blocks are given back.
	evictShare = 0.6
)

// evictIfCrowded gives back the pages of blocks that have been read, which count as resident until
// then. They stay in the system's cache. Where the resident size cannot be read, the system is left to it.
func (db *DB) evictIfCrowded(context.Context) error {
	self, err := procfs.Self()
	var pages procfs.ProcStatm
	if err == nil {
		pages, err = self.Statm()
	}
	bytes := func(pages uint64) int64 { return int64(pages) * int64(os.Getpagesize()) }
	// The program's own code is mapped too.
	if err == nil && bytes(pages.Resident) > int64(evictShare*float64(db.opts.Memory)) && bytes(pages.Shared) > programBytes/2+db.wholeShare(mappedShare) {
		db.mu.RLock()
		defer db.mu.RUnlock()
		for _, b := range db.blocks {
			b.Evict()
		}
	}
	return nil
}
