package ingest

import (
	"fmt"
	"math"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

// A counterSample is what a pending sample of a counter has besides.
type counterSample struct {
	start   int64
	witness *witness
	idle    tsdb.Ref
	idleKey ledger.Key
}

// storedPlain takes the place of an input's reading once its rule has stopped applying.
// Should the rule return, what it rose by meanwhile is in the plain series.
var storedPlain = ledger.Value{math.MaxUint64}

// decideCounter turns an input's rise since its last sample into an event.
func (w *Writer) decideCounter(l *ledger.Ledger, p *pending) error {
	reading := ledger.Value{uint64(p.t) | uint64(w.policy.generation)<<generationShift, math.Float64bits(p.v)}
	last, known := l.Get(p.key)
	lastT, lastV := int64(last[0]&(1<<generationShift-1)), math.Float64frombits(last[1])
	rise, c := p.v, &w.counters[p.more]
	switch start := c.start; {
	case known && last == storedPlain, !known && !c.isBornAtZero(p.t):
		known, rise = false, 0
	case known && p.t <= lastT:
		w.result.Outdated++
		return nil
	case known && w.policy.generation-uint16(last[0]>>generationShift) > 1:
		known, rise = false, 0
	case known && p.v >= lastV && (start <= lastT || start >= p.t):
		rise -= lastV
	}

	if l.Set(p.key, reading, memory, w.policy.maxInputs) != nil {
		if c.witness != nil {
			c.witness.missed(p.t)
		}
		w.result.Samples--
		w.RefuseInput(fmt.Errorf("%d counters are remembered, which is the limit, so a new input of %s is not counted: raise limits.counter_inputs",
			w.policy.maxInputs, w.batch.Labels(p.ref)))
		return nil
	}
	if rise > 0 {
		return w.addEvent(p, rise)
	}
	if !known {
		return nil
	}
	// One sign of life in each row is enough.
	row := ledger.Value{uint64(downsample.Floor(p.t, p.rule.fold.Granularity))}
	if signed, ok := l.Get(c.idleKey); ok && signed == row {
		return nil
	}
	_ = l.Set(c.idleKey, row, time.Hour, w.policy.maxInputs)
	return w.batch.AddEvent(c.idle, p.t, 0, nil)
}

// isBornAtZero reports whether an input's first sample is all rise, rather than a baseline.
func (c *counterSample) isBornAtZero(t int64) bool {
	return c.start != 0 && t-newborn <= c.start && c.start < t || c.witness != nil && c.witness.watched(t)
}
