package ingest

import (
	"bytes"
	"slices"

	"github.com/prometheus/prometheus/model/value"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

// knownOrigins looks spellings up, and forgets the refs of those whose origin is not known.
func (w *Writer) knownOrigins(aliases []tsdb.Alias, refs []tsdb.Ref, origins []origin) {
	ts := &w.in.targets
	ts.mu.RLock()
	defer ts.mu.RUnlock()
	for i, alias := range aliases {
		var ok bool
		if origins[i], ok = ts.origins[alias.Hi]; !ok {
			refs[i] = tsdb.NoRef
		}
	}
}

func (w *Writer) rememberOrigin(alias tsdb.Alias, o origin) {
	if w.relay != nil {
		return // Its spelling will not be known either.
	}
	ts := &w.in.targets
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.origins[alias.Hi] = o
}

// findOrigin returns the origin of w.labels, and takes the replica's label out of them.
func (w *Writer) findOrigin() origin {
	var o origin
	replicas := &w.policy.replicas
	if at := slices.IndexFunc(w.labels, func(l tsdb.Label) bool { return string(l.Name) == replicas.Label }); at >= 0 {
		o.replica = w.event.key.Hash(w.labels[at].Value)
		w.labels = slices.Delete(w.labels, at, at+1)
		w.texts = w.texts[:0]
		for _, name := range replicas.Target {
			w.texts = append(w.texts, w.labels.get(name))
		}
		o.pair = w.pairOf(w.key(keyReplicas, w.texts...))
	}

	// Prometheus goes on writing scrape_* for a target that is down.
	name, job, instance := w.labels.get(view(metricNameLabel)), w.labels.get("job"), w.labels.get("instance")
	if w.policy.counterRules != nil && len(job)+len(instance) > 0 && !bytes.HasPrefix(name, []byte("scrape_")) {
		o.witness = w.witnessOf(w.key(keyWitness, w.policy.counterRules, w.labels.get("cluster"), job, instance))
		o.isUp = string(name) == "up"
	}
	return o
}

func (w *Writer) pairOf(key ledger.Key) *pair {
	return w.in.targets.find(key, func() target { return w.recalled(newPair(key)) }).(*pair)
}

func (w *Writer) witnessOf(key ledger.Key) *witness {
	return w.in.targets.find(key, func() target { return w.recalled(&witness{key: key}) }).(*witness)
}

func (w *Writer) recalled(t target) target {
	t.load(w.in.db.Recall)
	return t
}

// admit tells the current series' target of a sample, and reports whether it is to be kept.
func (w *Writer) admit(t int64, v float64) (keep bool, err error) {
	o := &w.current.origin
	if w.current.malformed != nil {
		return false, w.current.malformed
	}
	// A wild time must not sway the target.
	if err := w.batch.CheckTime(w.current.ref, t); err != nil {
		return false, err
	}
	isAlive := o.witness != nil && !value.IsStaleNaN(v) && (v == 1 || !o.isUp)
	if r := w.relay; r != nil {
		if o.pair != nil || isAlive {
			r.sightings = append(r.sightings, sighting{int32(len(r.origins) - 1), t, isAlive})
		}
		return true, nil
	}
	if o.pair != nil {
		if !o.pair.accepts(o.replica, t, w.began) {
			w.result.Standby++
			return false, nil
		}
		w.touch(o.pair)
	}
	if isAlive {
		o.witness.saw(t)
		w.touch(o.witness)
	}
	return true, nil
}

// touch has a target committed with the batch.
func (w *Writer) touch(t target) {
	if t != w.lastTouched[0] && t != w.lastTouched[1] {
		w.touched[t], w.lastTouched = struct{}{}, [2]target{t, w.lastTouched[0]}
	}
}
