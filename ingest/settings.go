package ingest

import (
	"cmp"
	"math/rand/v2"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
)

// Settings are the options that can change while the server runs.
type Settings struct {
	// Rules must be valid. The first that matches a series applies.
	Rules    []downsample.Rule
	Replicas Replicas
	// MaxIDs bounds the event IDs and requests that are remembered; zero means 25 million, or what the memory budget allows.
	MaxIDs int
	// MaxInputs bounds the counters and targets that are remembered; zero means 12 million, likewise.
	MaxInputs int
}

// Replicas say how to store the copies from an HA pair once.
type Replicas struct {
	// Label tells the replicas apart. Empty turns this off.
	Label string
	// Target are the labels that name a target; nil means cluster, job and instance.
	Target []string
}

// A policy is settings made ready for the write path. A batch keeps to one.
type policy struct {
	rules rules
	// plainEvents is the rule of events that no other matches.
	plainEvents *rule
	replicas    Replicas
	// counterRules spells the rules up to the last counter's, or is nil. While they
	// stay the same, an input that has not been seen has not been sent.
	counterRules []byte
	generation   uint16 // of those rules, in a shard
	// followsCounters is set if an earlier policy may have left inputs in the ledger.
	followsCounters   bool
	maxIDs, maxInputs int
	// The same bytes mean different series in two formats, or under two policies.
	seeds [len(dialects)]uint64
	// load is nil but in an import.
	load *Load
}

func newPolicy(s Settings, limits tsdb.Limits) *policy {
	p := &policy{
		rules:       compileRules(s.Rules),
		plainEvents: &compileRules([]downsample.Rule{{Kind: downsample.KindEvent}})[0],
		replicas:    s.Replicas,
		maxIDs:      cmp.Or(s.MaxIDs, min(25_000_000, limits.IDs)),
		maxInputs:   cmp.Or(s.MaxInputs, min(12_000_000, limits.Inputs)),
	}
	if p.replicas.Target == nil {
		p.replicas.Target = []string{"cluster", "job", "instance"}
	}
	for format := range p.seeds {
		p.seeds[format] = rand.Uint64()
	}
	return p
}

// followsTargets reports whether it matters where samples come from.
func (p *policy) followsTargets() bool { return p.replicas.Label != "" || p.counterRules != nil }

// Reload changes the settings, from each writer's next batch on.
func (in *Ingester) Reload(s Settings) {
	p := newPolicy(s, in.db.Limits())
	p.counterRules = spellCounterRules(s, in.isShard || in.shards != nil)
	if in.isShard {
		p.generation = in.countGeneration(p.counterRules)
	}
	_, inputs := in.db.Remembered()
	p.followsCounters = inputs > 0
	in.policy.Store(p)
}
