package tsdb

import (
	"fmt"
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

// latest returns the latest cutoffs of any lifetime.
func (r *Retention) latest(cutoffsOf func(Lifetime) block.Cutoffs) block.Cutoffs {
	latest := cutoffsOf(r.Default)
	for _, o := range r.Overrides {
		c := cutoffsOf(o.Lifetime)
		latest = block.Cutoffs{FineAfter: max(latest.FineAfter, c.FineAfter), RollupsAfter: max(latest.RollupsAfter, c.RollupsAfter)}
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
// retention has been lengthened, a series takes nothing from before the end of its rolled hours.
func (c *floorCache) of(b *Batch, ref Ref, t int64) (int64, error) {
	if c.ref == ref && c.partition.Contains(t) {
		return c.floor, nil
	}
	set, partition := b.setOf(ref), compact.Partition(t)
	floor := b.db.retention.Load().of(set).floors(b.now).FineAfter
	if t <= floor {
		return floor, nil
	}
	rolledThrough, err := read(b.db, func(s *view.Snapshot) (int64, error) {
		return s.RolledThrough(set, downsample.Span{Lo: partition.Lo, Hi: downsample.Forever})
	})
	if err != nil {
		return 0, err
	}
	*c = floorCache{ref, partition, max(floor, rolledThrough)}
	return c.floor, nil
}
