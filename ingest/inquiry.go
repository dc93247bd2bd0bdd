package ingest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

// A target's series lie in many shards, and so may two events with one ID. Each target and
// each ID therefore has a home, the shard that its key falls to, which is asked before the batch
// is divided. A batch with neither asks nothing.

// MaxShards bounds the shards of a cluster.
const MaxShards = 256

// What a question asks or tells.
const (
	askAccepts = iota // of a pair, a replica and a time
	askFollows        // of a pair and a replica
	tellSaw           // of a witness and a time, as are the next two
	tellMissed
	askWatched
	askHolder // of an ID, the shard that would count it, and for how many milliseconds
)

type question struct {
	kind byte
	key  ledger.Key
	who  uint64
	t    int64
}

func (q question) append(dst []byte) []byte {
	return binary.AppendVarint(binary.AppendUvarint(q.key.Append(append(dst, q.kind)), q.who), q.t)
}

func readQuestion(r *codec.Reader) question {
	return question{r.Byte(), ledger.ReadKey(r), r.Uvarint(), r.Varint()}
}

// An inquiry is one round of questions. Each is asked once, in the order of adding.
type inquiry struct {
	relay   *relay
	byShard [][]question
	answers map[question]int
}

func (r *relay) newInquiry() *inquiry {
	return &inquiry{r, make([][]question, len(r.parcels)), map[question]int{}}
}

func (in *inquiry) add(q question) { in.addFor(q.key.Among(len(in.byShard)), q) }

func (in *inquiry) addFor(shard int, q question) {
	if _, ok := in.answers[q]; !ok {
		in.byShard[shard], in.answers[q] = append(in.byShard[shard], q), 0
	}
}

func (in *inquiry) addEncoded(questions []byte) {
	for r := codec.NewReader(questions); r.More(); {
		in.add(readQuestion(&r))
	}
}

func (in *inquiry) ask() error {
	parcels := make([][]byte, len(in.byShard))
	for shard, questions := range in.byShard {
		if len(questions) > 0 {
			parcels[shard] = []byte{parcelOfQuestions}
		}
		for _, q := range questions {
			parcels[shard] = q.append(parcels[shard])
		}
	}
	replies, err := in.relay.exchange(parcels)
	if err != nil {
		return err
	}
	for shard, questions := range in.byShard {
		if len(replies[shard].Answers) != len(questions) {
			return fmt.Errorf("shard %d has answered %d of %d questions", shard, len(replies[shard].Answers), len(questions))
		}
		for i, q := range questions {
			in.answers[q] = replies[shard].Answers[i]
		}
	}
	return nil
}

// verdicts are the answers about a batch's targets.
type verdicts struct{ pairs, witnesses *inquiry }

func (v *verdicts) keeps(o origin, t int64, isExemplar bool) bool {
	switch {
	case o.pair == nil:
		return true
	case isExemplar:
		return v.pairs.answers[question{askFollows, o.pair.key, o.replica, 0}] != 0
	}
	return v.pairs.answers[question{askAccepts, o.pair.key, o.replica, t}] != 0
}

func (v *verdicts) watched(w *witness, t int64) bool {
	return v.witnesses.answers[question{askWatched, w.key, 0, t}] != 0
}

// consult asks about the batch's targets and IDs, and drops the pending samples that do not count.
func (w *Writer) consult() (*verdicts, error) {
	v := &verdicts{w.relay.newInquiry(), w.relay.newInquiry()}
	if err := w.consultPairs(v); err != nil {
		return nil, err
	}
	for _, s := range w.relay.sightings {
		switch o := w.relay.origins[s.origin].origin; {
		case !v.keeps(o, s.t, false):
			w.result.Standby++
		case s.isAlive:
			v.witnesses.add(question{tellSaw, o.witness.key, 0, s.t})
		}
	}
	for _, p := range w.pending {
		if p.rule.fold.Kind == downsample.KindCounter && w.counters[p.more].witness != nil {
			v.witnesses.add(question{askWatched, w.counters[p.more].witness.key, 0, p.t})
		}
	}
	if err := v.witnesses.ask(); err != nil {
		return nil, err
	}
	return v, w.claimIDs()
}

func (w *Writer) consultPairs(v *verdicts) error {
	origins := w.relay.origins
	for _, s := range w.relay.sightings {
		if o := &origins[s.origin]; o.pair != nil {
			v.pairs.add(question{askAccepts, o.pair.key, o.replica, s.t})
		}
	}
	for _, o := range origins {
		if o.pair != nil {
			v.pairs.add(question{askFollows, o.pair.key, o.replica, 0})
		}
	}
	if err := v.pairs.ask(); err != nil {
		return err
	}
	var from origin
	kept := w.pending[:0]
	for i, p := range w.pending {
		for ; len(origins) > 0 && origins[0].pending <= i; origins = origins[1:] {
			from = origins[0].origin
		}
		if v.keeps(from, p.t, false) {
			kept = append(kept, p)
		}
	}
	w.pending = kept
	return nil
}

// claimIDs drops the events whose IDs have been counted in another shard, under other labels.
//
// An ID's home names the first shard that asked for it. That one may never have got its
// event, so it is asked in turn, and either has counted the ID or now never will.
func (w *Writer) claimIDs() error {
	claim := func(p pending, key ledger.Key) question {
		return question{askHolder, key, uint64(w.placeOnce(p.ref).shard), p.rule.remembers.Milliseconds()}
	}
	hasID := func(p pending) bool { return p.rule.fold.Kind == downsample.KindEvent && p.key != ledger.Key{} }
	homes, holders := w.relay.newInquiry(), w.relay.newInquiry()
	for _, p := range w.pending {
		if hasID(p) {
			homes.add(claim(p, p.key.Child(childAtHome)))
		}
	}
	if err := homes.ask(); err != nil {
		return err
	}
	// Where the first to ask is in this very batch, it has not been delivered yet, and will be.
	inBatch := map[ledger.Key]bool{}
	for _, p := range w.pending {
		if !hasID(p) {
			continue
		}
		q := claim(p, p.key.Child(childAtHome))
		if holder := homes.answers[q]; holder == int(q.who) {
			inBatch[p.key] = true
		} else if !inBatch[p.key] && holder >= 0 && holder < len(holders.byShard) {
			holders.addFor(holder, claim(p, p.key))
		}
	}
	if err := holders.ask(); err != nil {
		return err
	}
	before := len(w.pending)
	w.pending = slices.DeleteFunc(w.pending, func(p pending) bool {
		if !hasID(p) {
			return false
		}
		q := claim(p, p.key.Child(childAtHome))
		second, wasAsked := holders.answers[claim(p, p.key)]
		return homes.answers[q] != int(q.who) && (!wasAsked || second != int(q.who))
	})
	w.result.Duplicates += before - len(w.pending)
	return nil
}

// The children of an ID's key below this one say which shard holds it.
const childAtHome = MaxShards

// answer is the home's side of an inquiry.
func (w *Writer) answer(questions []byte) ([]int, error) {
	now := time.Now()
	w.in.targets.age(now, w.in.db.Limits().Series)
	var all []question
	r := codec.NewReader(questions)
	for r.More() {
		all = append(all, readQuestion(&r))
	}
	if r.Err() != nil || slices.ContainsFunc(all, func(q question) bool { return q.kind > askHolder || q.key == ledger.Key{} }) {
		return nil, errMalformedParcel
	}
	answers, claims := make([]int, len(all)), false
	for i, q := range all {
		if q.kind == askHolder {
			claims = true
		} else if w.answerForTarget(q, now) {
			answers[i] = 1
		}
	}
	w.batch.Decide(func(l *ledger.Ledger) (err error) {
		for i := 0; i < len(all) && err == nil; i++ {
			if all[i].kind == askHolder {
				answers[i], err = w.holder(l, all[i])
			}
		}
		return errors.Join(w.explainFull(err), w.decide(l))
	})
	// What a crash loses of a target is learnt again from its next samples.
	if !claims {
		return answers, w.batch.CommitUnsynced()
	}
	return answers, w.batch.Commit()
}

func (w *Writer) answerForTarget(q question, now time.Time) bool {
	switch q.kind {
	case askFollows:
		return w.pairOf(q.key).follows(q.who)
	case askAccepts:
		p := w.pairOf(q.key)
		if !p.accepts(q.who, q.t, now.UnixMilli()) {
			return false
		}
		w.touch(p)
	case askWatched:
		return w.witnessOf(q.key).watched(q.t)
	case tellSaw:
		w.witnessOf(q.key).saw(q.t)
		w.touch(w.witnessOf(q.key))
	case tellMissed:
		w.witnessOf(q.key).missed(q.t)
		w.touch(w.witnessOf(q.key))
	}
	return true
}

// holder gives an ID to the shard that asks for it first, and returns that shard. If this
// store has counted the ID itself, it returns -1.
func (w *Writer) holder(l *ledger.Ledger, q question) (int, error) {
	ttl := time.Duration(q.t) * time.Millisecond
	isNew, err := l.Mark(q.key, ttl, w.policy.maxIDs)
	if isNew {
		_, err = l.Mark(q.key.Child(int(q.who)), ttl, w.policy.maxIDs)
	}
	if isNew || err != nil || l.IsMarked(q.key.Child(int(q.who))) {
		return int(q.who), err
	}
	for shard := range MaxShards {
		if l.IsMarked(q.key.Child(shard)) {
			return shard, nil
		}
	}
	return -1, nil
}
