package tsdb

import (
	"math"
	"sync"

	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// The memory budget is divided into fixed shares, so that a flood of one kind starves
// nothing else. What is left is for requests being read, garbage and mapped pages.
const (
	seriesShare = 0.40 // the known series, with their indexing and sealing
	headShare   = 0.05 // the samples of a head, of which there are two while one is sealed
	mergeShare  = 0.15 // a merge, of which there is one at a time
	stageShare  = 0.05 // the series of a head of an import
	mappedShare = 0.02 // the pages of blocks, when memory is short
	queryShare  = 0.25 // all queries together
	ledgerShare = 0.08 // remembered IDs, and as much for counters' inputs

	// programBytes is what the process takes before it holds any data.
	programBytes    = 48 << 20
	leastQueryBytes = 8 << 20
)

// What an entry of the ledger takes, with its checkpoint, and a series with ordinary labels.
const (
	bytesPerID     = 48
	bytesPerInput  = 96
	bytesPerSeries = 400
)

// share returns the store's part of a share of the budget, in bytes.
func (db *DB) share(share float64) int64 {
	if db.opts.Sharers != nil {
		share /= float64(db.opts.Sharers())
	}
	return db.wholeShare(share)
}

func (db *DB) wholeShare(share float64) int64 {
	total := db.opts.Memory
	if total == 0 {
		total = math.MaxInt64
	}
	return int64(share * float64(max(total-programBytes, total/2)))
}

// Limits are the shares of the memory budget that the store's users must keep to.
type Limits struct {
	// Series is about how many can be known at once.
	Series int
	// IDs and Inputs are how many marks and values the ledger has room for.
	IDs, Inputs int
	// QueryBytes is for all queries together.
	QueryBytes int64
}

// Limits returns what the memory budget allows.
func (db *DB) Limits() Limits {
	return Limits{
		Series:     int(db.share(seriesShare) / bytesPerSeries),
		IDs:        int(db.share(ledgerShare) / bytesPerID),
		Inputs:     int(db.share(ledgerShare) / bytesPerInput),
		QueryBytes: max(db.wholeShare(queryShare), leastQueryBytes),
	}
}

// NewClaim returns an empty claim on the memory that reads share. The caller must release it.
func (db *DB) NewClaim() *view.Claim { return db.budget.queries.NewClaim() }

// budget is the state of keeping to the memory budget.
type budget struct {
	queries  view.Pool
	lastRun  lastRun
	recalled sync.Once
	// These are under writeMu.
	clock  sampleClock
	review review
}
