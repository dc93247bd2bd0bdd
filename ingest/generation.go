package ingest

import (
	"fmt"
	"math"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

// In a cluster, a counter's input is remembered by the shard of its folded series, so a change
// of rules may send it to another. After one change, an input that comes to a shard which knows it
// has been there all along. After two it may have been away, and its rise counted elsewhere.
// So a shard counts the changes, and each reading carries the count: its generation.

// A reading's time is below these bits.
const generationShift = 48

var generationKey = ledger.NewKey(math.MaxUint64, math.MaxUint64)

// spellCounterRules spells the rules up to the last counter's, as far as they decide whether and where an input is remembered.
func spellCounterRules(s Settings, inCluster bool) (counterRules []byte) {
	spelled := []byte(s.Replicas.Label)
	for _, r := range s.Rules {
		if spelled = fmt.Appendln(spelled, r.Match, r.Kind); r.Kind == downsample.KindCounter {
			if inCluster {
				spelled = fmt.Appendln(spelled, r.Unique, r.Drop, r.Keep, r.Keep == nil)
			}
			counterRules = spelled
		}
	}
	return counterRules
}

// countGeneration returns a shard's generation under some counter rules.
func (in *Ingester) countGeneration(counterRules []byte) uint16 {
	const lifetime = 20 * 365 * 24 * time.Hour
	last, ok := in.db.Recall(generationKey)
	digest, generation := xxh3.Hash(counterRules), uint16(last[1])
	if ok && last[0] == digest || !ok && counterRules == nil {
		return generation // A commit would first seal the logs that a new owner has replayed.
	}
	generation++
	batch := in.db.NewBatch()
	batch.Decide(func(l *ledger.Ledger) error {
		return l.Set(generationKey, ledger.Value{digest, uint64(generation)}, lifetime, math.MaxInt)
	})
	// It is in the log before any reading that carries it. A shard whose log fails is opened again.
	_ = batch.CommitUnsynced()
	return generation
}
