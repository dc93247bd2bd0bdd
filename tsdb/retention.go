package tsdb

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/compact"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/view"
)

// Retention says how long series are kept. The zero value keeps everything.
type Retention struct {
	Default Lifetime
	// The first override that matches a series applies.
	Overrides []Override
}

// A Lifetime is how long raw samples and rollups are kept; 0 is for ever.
// Raw samples never outlive their rollups.
type Lifetime struct{ Raw, Rollups time.Duration }

// An Override is the lifetime of the series that satisfy some matchers.
type Override struct {
	Match []*labels.Matcher
	Lifetime
}

// grace is how long a changed retention waits before it deletes anything.
const grace = downsample.Hour

func (l Lifetime) String() string {
	spell := func(d time.Duration) string {
		if d == 0 {
			return "for ever"
		}
		return model.Duration(d).String()
	}
	return fmt.Sprintf("raw %s, rollups %s", spell(l.Raw), spell(l.Rollups))
}

func (r Retention) String() string {
	var text strings.Builder
	for _, o := range r.Overrides {
		fmt.Fprintf(&text, "%v: %s; ", o.Match, o.Lifetime)
	}
	return text.String() + r.Default.String()
}

// floors returns the times at or before which raw samples and rollups are too old.
func (l Lifetime) floors(now int64) block.Cutoffs {
	floor := func(d time.Duration) int64 {
		if d == 0 {
			return downsample.Never
		}
		return now - d.Milliseconds()
	}
	return block.Cutoffs{FineAfter: max(floor(l.Raw), floor(l.Rollups)), RollupsAfter: floor(l.Rollups)}
}

func (r *Retention) of(set []byte) Lifetime {
	for _, o := range r.Overrides {
		if index.Matches(set, o.Match) {
			return o.Lifetime
		}
	}
	return r.Default
}

// latestFloors returns the floors of the shortest lifetimes.
func (r *Retention) latestFloors(now int64) block.Cutoffs {
	latest := r.Default.floors(now)
	for _, o := range r.Overrides {
		floors := o.floors(now)
		latest = block.Cutoffs{FineAfter: max(latest.FineAfter, floors.FineAfter), RollupsAfter: max(latest.RollupsAfter, floors.RollupsAfter)}
	}
	return latest
}

// A floorCache remembers up to when the last series' samples are refused.
type floorCache struct {
	ref       Ref
	partition downsample.Span
	floor     int64
}

// of returns the time at or before which a series takes no samples near t. Even after
// retention has been lengthened, hours of which only rollups are left stay closed.
func (c *floorCache) of(b *Batch, ref Ref, t int64) (int64, error) {
	if c.ref == ref && c.partition.Contains(t) {
		return c.floor, nil
	}
	set, partition := b.setOf(ref), compact.Partition(t)
	floor := b.db.opts.Retention.of(set).floors(b.now).FineAfter
	if t <= floor {
		return floor, nil
	}
	rolledThrough, err := read(b.db, func(s *view.Snapshot) (int64, error) { return s.RolledThrough(set, partition) })
	if err != nil {
		return 0, err
	}
	*c = floorCache{ref, partition, max(floor, rolledThrough)}
	return c.floor, nil
}

// An expiry is a retention applied at one time. A nil one expires nothing.
type expiry struct {
	retention Retention
	now       int64
	// Cutoffs are multiples of step.
	step int64
}

func (e *expiry) round(floors block.Cutoffs) block.Cutoffs {
	return block.Cutoffs{FineAfter: downsample.Floor(floors.FineAfter, e.step), RollupsAfter: downsample.Floor(floors.RollupsAfter, e.step)}
}

func (e *expiry) cutoffs(set []byte) block.Cutoffs {
	if e == nil {
		return block.KeepAll
	}
	return e.round(e.retention.of(set).floors(e.now))
}

// among returns those of blocks in which something has expired.
func (e *expiry) among(blocks []*block.Block) (expiring []*block.Block, err error) {
	if e == nil {
		return nil, nil
	}
	latest := e.round(e.retention.latestFloors(e.now))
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

// loadRetention gives a changed retention its grace, and says what it will drop.
func (db *DB) loadRetention() {
	if db.manifest.Retention == db.opts.Retention.String() {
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
	for _, o := range db.opts.Retention.Overrides {
		say(fmt.Sprint(o.Match), o.Lifetime)
	}
	say("all others", db.opts.Retention.Default)
}

// noteApplied records that a retention has had its grace.
func (db *DB) noteApplied(due *expiry) error {
	if due == nil || db.graceUntil == 0 {
		return nil
	}
	if err := db.publish(change{retention: due.retention.String()}); err != nil {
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
	// Each step rewrites a block, so a long retention takes long steps. They lag
	// a little, so that no batch in flight holds a sample for an expiring hour.
	due := &expiry{db.opts.Retention, now - sealDelay, downsample.Hour}
	if now-due.retention.latestFloors(now).FineAfter >= 7*downsample.Day {
		due.step = downsample.Day
	}
	cutoffs := due.round(due.retention.latestFloors(due.now))
	if cutoffs == db.expiredAt || cutoffs.FineAfter < 0 {
		return db.noteApplied(due)
	}
	// Late samples must reach their hours' rollups while the raw samples are there.
	if err := db.Seal(ctx); err != nil {
		return err
	}
	blocks, _, _ := db.sources()
	for _, partition := range compact.Partitions(blocks) {
		expiring, err := due.among(partition)
		if err == nil && len(expiring) > 0 {
			err = db.merge(ctx, withNeighbours(expiring, partition), due)
		}
		if err != nil {
			return err
		}
	}
	db.expiredAt = cutoffs
	return db.noteApplied(due)
}

// withNeighbours returns the blocks of a partition that begin before any of expiring
// has ended, since one of them may have overwritten a sample that is about to go.
func withNeighbours(expiring, partition []*block.Block) []*block.Block {
	last := slices.MaxFunc(expiring, func(a, b *block.Block) int { return cmp.Compare(a.Span.Hi, b.Span.Hi) })
	picked := slices.DeleteFunc(slices.Clone(partition), func(b *block.Block) bool { return b.Span.Lo >= last.Span.Hi })
	return compact.WithOverlaps(picked, partition)
}
