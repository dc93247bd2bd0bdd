package ingest

import (
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
)

// Rules returns the rules in force, with their defaults filled in. The caller must not change them.
func (in *Ingester) Rules() []downsample.Rule {
	var all []downsample.Rule
	for _, r := range in.policy.Load().rules {
		isSpent := func(name string) bool { return name == r.id || name == r.version }
		all = append(all, downsample.Rule{
			Match: r.match, Kind: r.fold.Kind, Unique: r.fold.Unique, Keep: r.fold.Keep, Exact: r.fold.Exact,
			Drop:        slices.DeleteFunc(slices.Clone(r.fold.Drop), isSpent),
			Granularity: time.Duration(r.fold.Granularity) * time.Millisecond,
			ID:          r.id, Version: r.version, DedupWindow: r.remembers,
		})
	}
	return all
}
