package tsdb

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/compact"
)

// An expiry is a retention applied at one time. A nil one expires nothing.
type expiry struct {
	retention *Retention
	now       int64
	// Each step of a cutoff rewrites a block, so at leisure a long lifetime takes long steps.
	atLeisure bool
}

func (e *expiry) cutoffsOf(l Lifetime) block.Cutoffs {
	round := func(floor int64) int64 {
		if e.atLeisure && e.now-floor >= 7*downsample.Day {
			return downsample.Floor(floor, downsample.Day)
		}
		return downsample.Floor(floor, downsample.Hour)
	}
	floors := l.floors(e.now)
	rollupsAfter := round(floors.RollupsAfter)
	return block.Cutoffs{FineAfter: max(round(floors.FineAfter), rollupsAfter), RollupsAfter: rollupsAfter}
}

func (e *expiry) cutoffs(set []byte) block.Cutoffs {
	if e == nil {
		return block.KeepAll
	}
	return e.cutoffsOf(e.retention.of(set))
}

func (e *expiry) latest() block.Cutoffs { return e.retention.latest(e.cutoffsOf) }

// among returns those of blocks in which something has expired.
func (e *expiry) among(blocks []*block.Block) (expiring []*block.Block, err error) {
	if e == nil {
		return nil, nil
	}
	latest := e.latest()
	var set []byte
	for _, b := range blocks {
		if b.OldestFine > latest.FineAfter && b.Span.Lo >= latest.RollupsAfter {
			continue
		}
		contents, err := b.Contents()
		if err != nil {
			return nil, err
		}
		for id := range uint32(b.Series) {
			set = contents.Index.AppendSet(set[:0], id)
			life, cutoffs := contents.Life(id), e.cutoffs(set)
			if fineAfter := max(life.Lo, life.RolledThrough); life.Lo < cutoffs.RollupsAfter || fineAfter < min(life.Hi, cutoffs.FineAfter) {
				expiring = append(expiring, b)
				break
			}
		}
	}
	return expiring, nil
}

// SetRetention changes the retention, once any compaction under way has ended.
func (db *DB) SetRetention(r Retention) {
	if db.retention.Load().String() == r.String() {
		return
	}
	db.compactMu.Lock()
	defer db.compactMu.Unlock()
	db.retention.Store(&r)
	db.startGrace()
}

// startGrace gives a changed retention its grace, and says what it will drop.
func (db *DB) startGrace() {
	db.publishMu.Lock()
	defer db.publishMu.Unlock()
	retention := db.retention.Load()
	if db.graceUntil, db.expiredAt = 0, (block.Cutoffs{}); db.manifest.Retention == retention.String() {
		return
	}
	db.graceUntil = db.now() + grace
	say := func(series string, l Lifetime) {
		floors := l.floors(db.graceUntil)
		if floors.FineAfter == downsample.Never {
			return
		}
		dropped := "raw samples up to " + formatTime(downsample.Floor(floors.FineAfter, downsample.Hour))
		if floors.RollupsAfter != downsample.Never {
			dropped += " and rollups up to " + formatTime(downsample.Floor(floors.RollupsAfter, downsample.Hour))
		}
		db.opts.Logger.Warn("retention has changed, and starts to delete in an hour", "series", series, "drops", dropped, "was", db.manifest.Retention)
	}
	for _, o := range retention.Overrides {
		say(fmt.Sprint(o.Match), o.Lifetime)
	}
	say("all others", retention.Default)
}

// noteApplied records that a retention has had its grace.
func (db *DB) noteApplied(due *expiry) error {
	if due == nil || db.graceUntil == 0 {
		return nil
	}
	if err := db.publish(change{edit: func(m *manifest) { m.Retention = due.retention.String() }}); err != nil {
		return err
	}
	db.graceUntil = 0
	return nil
}

// expireIfDue rewrites the blocks in which something has expired. It runs under compactMu.
func (db *DB) expireIfDue(ctx context.Context) error {
	now := db.now()
	if now < db.graceUntil {
		return nil
	}
	due := &expiry{db.retention.Load(), now, true}
	cutoffs := due.latest()
	if cutoffs == db.expiredAt || cutoffs.FineAfter < 0 {
		return db.noteApplied(due)
	}
	err := db.rewrite(ctx, due, withNeighbours)
	if err == nil {
		db.expiredAt = cutoffs
	}
	return err
}

// closeHours turns away the batches in flight that hold samples for the hours about to expire.
func (db *DB) closeHours(due *expiry) {
	if due == nil {
		return
	}
	db.writeMu.Lock()
	defer db.writeMu.Unlock()
	db.mu.Lock()
	defer db.mu.Unlock()
	db.closedThrough = max(db.closedThrough, due.latest().FineAfter)
}

// withNeighbours returns the blocks of a partition that begin before any of expiring
// has ended, since one of them may have overwritten a sample that is about to go.
func withNeighbours(partition, expiring []*block.Block) []*block.Block {
	if len(expiring) == 0 {
		return nil
	}
	last := slices.MaxFunc(expiring, func(a, b *block.Block) int { return cmp.Compare(a.Span.Hi, b.Span.Hi) })
	picked := slices.DeleteFunc(slices.Clone(partition), func(b *block.Block) bool { return b.Span.Lo >= last.Span.Hi })
	return compact.WithOverlaps(picked, partition)
}
