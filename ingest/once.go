package ingest

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

// A pending sample is one that a rule folds. Whether it counts depends on the
// batches before it, so that is decided as its own batch commits.
type pending struct {
	rule *rule
	ref  tsdb.Ref
	t    int64
	v    float64
	// hashes is where its hashes begin in the writer's.
	hashes int
	// key is an event's ID, if it has one, or a counter's input.
	key ledger.Key

	counter counterSample
	row     *tsdb.Row
}

type counterSample struct {
	start   int64
	witness *witness
	idle    tsdb.Ref
	idleKey ledger.Key
}

// Once makes the batch's events count once for a key, such as a request's content.
// Its parts must stay as they are until the commit.
func (w *Writer) Once(key ...[]byte) { w.once = append(w.once[:0], key...) }

// hold keeps a sample of the current series, which is folded, for the commit.
func (w *Writer) hold(start, t int64, v float64) error {
	p := w.event.pending
	p.t, p.v, p.counter.start, p.hashes = t, v, start, len(w.hashes)
	if p.rule.fold.Kind == downsample.KindCounter && (math.IsNaN(v) || math.IsInf(v, 0)) {
		return errors.New("a counter's value must be a finite number")
	}
	if err := w.batch.CheckTime(p.ref, t); err != nil {
		return err
	}
	w.pending, w.hashes = append(w.pending, p), append(w.hashes, w.event.hashesFor(v)...)
	return nil
}

// decide adds the pending samples that count to the batch.
func (w *Writer) decide(l *ledger.Ledger) error {
	for _, key := range w.plainInputs {
		if _, ok := l.Get(key); ok {
			_ = l.Set(key, storedPlain, memory, w.policy.maxInputs) // it has room already
		}
	}
	isRepeat, err := w.isRepeat(l)
	for i := 0; i < len(w.pending) && err == nil; i++ {
		switch p := &w.pending[i]; {
		case p.row == nil && p.rule.fold.Kind == downsample.KindCounter:
			err = w.decideCounter(l, p)
		case isRepeat:
			w.result.Duplicates++
		case p.row != nil:
			err = w.batch.AddRow(p.ref, p.row)
		default:
			err = w.decideEvent(l, p)
		}
	}
	for t := range w.touched {
		// A target that finds no room is merely learnt again after a restart.
		_ = t.save(l, w.policy.maxInputs)
	}
	if errors.Is(err, ledger.ErrFull) {
		return fmt.Errorf("%d event IDs and requests are remembered, which is the limit: raise limits.remembered_ids, or shorten dedup_window", w.policy.maxIDs)
	}
	return err
}

// isRepeat reports whether the batch's request has been counted, and remembers it.
func (w *Writer) isRepeat(l *ledger.Ledger) (bool, error) {
	var window time.Duration
	for i := range w.pending {
		if p := &w.pending[i]; p.row != nil || p.rule.fold.Kind == downsample.KindEvent {
			window = max(window, p.rule.remembers)
		}
	}
	if len(w.once) == 0 || window == 0 {
		return false, nil
	}
	// A request may be megabytes, for which the keyed hash is too slow.
	var digests []byte
	for _, part := range w.once {
		digest := xxh3.Hash128(part).Bytes()
		digests = append(digests, digest[:]...)
	}
	isNew, err := l.Mark(w.key(keyRequest, digests), window, w.policy.maxIDs)
	return !isNew, err
}

func (w *Writer) decideEvent(l *ledger.Ledger, p *pending) error {
	if p.key != (ledger.Key{}) {
		if isNew, err := l.Mark(p.key, p.rule.remembers, w.policy.maxIDs); !isNew {
			w.result.Duplicates++
			return err
		}
	}
	return w.addEvent(p, p.v)
}

func (w *Writer) addEvent(p *pending, v float64) error {
	return w.batch.AddEvent(p.ref, p.t, v, w.hashes[p.hashes:][:len(p.rule.fold.Unique)])
}

// storedPlain takes the place of an input's reading once its rule has stopped applying.
// Should the rule return, what it rose by meanwhile is in the plain series.
var storedPlain = ledger.Value{math.MaxUint64}

// decideCounter turns an input's rise since its last sample into an event.
func (w *Writer) decideCounter(l *ledger.Ledger, p *pending) error {
	reading := ledger.Value{uint64(p.t), math.Float64bits(p.v)}
	last, known := l.Get(p.key)
	lastT, lastV := int64(last[0]), math.Float64frombits(last[1])
	rise := p.v
	switch start := p.counter.start; {
	case known && last == storedPlain, !known && !p.isBornAtZero():
		known, rise = false, 0
	case known && p.t <= lastT:
		return nil
	case known && p.v >= lastV && (start <= lastT || start >= p.t):
		rise -= lastV
	}

	if l.Set(p.key, reading, memory, w.policy.maxInputs) != nil {
		if p.counter.witness != nil {
			p.counter.witness.missed(p.t)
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
	if signed, ok := l.Get(p.counter.idleKey); ok && signed == row {
		return nil
	}
	_ = l.Set(p.counter.idleKey, row, time.Hour, w.policy.maxInputs)
	return w.batch.AddEvent(p.counter.idle, p.t, 0, nil)
}

// isBornAtZero reports whether an input's first sample is all rise, rather than a baseline.
func (p *pending) isBornAtZero() bool {
	c := &p.counter
	return c.start != 0 && p.t-newborn <= c.start && c.start < p.t || c.witness != nil && c.witness.watched(p.t)
}

// AddRow merges a row of events from a store with the same sketch key, or counts it as refused.
func (w *Writer) AddRow(ls Labels, fold *downsample.Fold, row tsdb.Row) {
	w.pin()
	w.labels = append(w.labels[:0], ls...)
	w.current = series{malformed: w.labels.normalizeSeries(false), folded: true}
	err := w.current.malformed
	if err == nil {
		w.current.ref = w.batch.EventSeries(w.labels, fold)
		err = checkRow(w.labels, fold, &row)
	}
	if err == nil {
		err = w.batch.CheckTime(w.current.ref, row.End-1)
	}
	if err == nil {
		sketches := row.Sketches
		row.Sketches = nil
		for _, sketch := range sketches {
			row.Sketches = append(row.Sketches, append([]byte(nil), sketch...))
		}
		w.pending = append(w.pending, pending{rule: w.policy.plainEvents, ref: w.current.ref, row: &row})
	}
	w.tally(&w.result.Samples, err)
	w.current = series{}
}

// checkRow keeps out of the log what could not be sealed.
func checkRow(ls Labels, fold *downsample.Fold, row *tsdb.Row) error {
	if _, err := downsample.ParseFold(fold.String()); err != nil {
		return err
	}
	for _, l := range ls {
		if fold.Folds(view(l.Name)) {
			return fmt.Errorf("the row has the label %s, which its rule folds", quote(l.Name))
		}
	}
	switch {
	case row.End-row.Start != fold.Granularity || row.End%fold.Granularity != 0:
		return fmt.Errorf("the row must begin and end on multiples of its width, %d ms", fold.Granularity)
	case !(row.Count >= 1 && row.Count <= 1<<53) || row.Count != math.Trunc(row.Count):
		return errors.New("the row's count must be a positive whole number")
	case len(row.Sketches) != len(fold.Unique):
		return fmt.Errorf("the row has %d sketches, and its rule %d unique labels", len(row.Sketches), len(fold.Unique))
	}
	var set downsample.Set
	for _, sketch := range row.Sketches {
		if err := set.MergeStored(sketch, fold.Exact); err != nil {
			return err
		}
	}
	return nil
}
