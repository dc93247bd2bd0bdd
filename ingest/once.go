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
	t    int64
	v    float64
	// key is an event's ID, if it has one, or a counter's input.
	key ledger.Key
	ref tsdb.Ref
	// These are places in the writer's lists: where its hashes begin, and its counter sample or row.
	hashes, more int32
	isRow        bool
}

// Once makes the batch's events count once for a key, such as a request's content.
// Its parts must stay as they are until the commit. Of several keys, any makes a repeat.
func (w *Writer) Once(key ...[]byte) {
	w.once = append(w.once, key...)
	w.onceEnds = append(w.onceEnds, len(w.once))
}

// hold keeps a sample of the current series, which is folded, for the commit.
func (w *Writer) hold(start, t int64, v float64) error {
	p := w.event.pending
	p.t, p.v, p.hashes, p.more = t, v, int32(len(w.hashes)), int32(len(w.counters))
	if p.rule.fold.Kind == downsample.KindCounter && (math.IsNaN(v) || math.IsInf(v, 0)) {
		return errors.New("a counter's value must be a finite number")
	}
	if err := w.batch.CheckTime(p.ref, t); err != nil {
		return err
	}
	if p.rule.fold.Kind == downsample.KindCounter {
		w.event.counter.start = start
		w.counters = append(w.counters, w.event.counter)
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
		case p.rule.fold.Kind == downsample.KindCounter:
			err = w.decideCounter(l, p)
		case isRepeat:
			w.result.Duplicates++
		case p.isRow:
			err = w.batch.AddRow(p.ref, &w.rows[p.more])
		default:
			err = w.decideEvent(l, p)
		}
	}
	for t := range w.touched {
		// Targets have room beyond the limit, so that counters cannot crowd them out.
		// One that finds none even so is learnt again after a restart.
		_ = t.save(l, w.policy.maxInputs+targetRoom)
	}
	return w.explainFull(err)
}

func (w *Writer) explainFull(err error) error {
	if errors.Is(err, ledger.ErrFull) {
		return fmt.Errorf("%d event IDs and requests are remembered, which is the limit: raise limits.remembered_ids, or shorten dedup_window", w.policy.maxIDs)
	}
	return err
}

// requests are the keys that Once has given a batch with events, and how long they are remembered.
type requests struct {
	keys   []ledger.Key
	window time.Duration
}

func (w *Writer) findRequests() {
	r := &w.requests
	for i := range w.pending {
		if p := &w.pending[i]; p.rule.fold.Kind == downsample.KindEvent {
			r.window = max(r.window, p.rule.remembers)
		}
	}
	if r.window == 0 {
		return
	}
	start := 0
	for _, end := range w.onceEnds {
		// A request may be megabytes, for which the keyed hash is too slow.
		var digests []byte
		for _, part := range w.once[start:end] {
			digest := xxh3.Hash128(part).Bytes()
			digests = append(digests, digest[:]...)
		}
		r.keys, start = append(r.keys, w.key(keyRequest, digests)), end
	}
}

// isRepeat reports whether the batch's request has been counted, and remembers it.
func (w *Writer) isRepeat(l *ledger.Ledger) (isRepeat bool, _ error) {
	for _, key := range w.requests.keys {
		isNew, err := l.Mark(key, w.requests.window, w.policy.maxIDs)
		if err != nil {
			return false, err
		}
		isRepeat = isRepeat || !isNew
	}
	return isRepeat, nil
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
	return w.batch.AddEvent(p.ref, p.t, v, w.hashesOf(p))
}

func (w *Writer) hashesOf(p *pending) []uint64 { return w.hashes[p.hashes:][:len(p.rule.fold.Unique)] }
