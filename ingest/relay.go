package ingest

import (
	"encoding/json"
	"math/rand/v2"
	"slices"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/index"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

// Shards are the stores of a cluster, each with an Ingester of its own.
type Shards interface {
	Count() int
	// Deliver has each shard [Ingester.Receive] its parcel, unless that is empty, and returns their
	// replies. A parcel may be delivered more than once.
	Deliver(parcels [][]byte) (replies [][]byte, err error)
}

// ShardOf returns which of so many shards has a series. Each has a range of buckets.
func ShardOf(s tsdb.Spelling, shards int) int { return s.Bucket() * shards / index.NumBuckets }

// MetadataShard has all descriptions of metrics.
const MetadataShard = 0

// A relay takes the place of a Writer's commit in a cluster. The batch is gathered as ever, on a
// store that knows no series, and is then divided among the shards. What a sample's fate depends on
// beyond its own series is asked first, of the shard that remembers it: see inquiry.go.
type relay struct {
	Shards
	parcels []parcel
	// origins are those of the batch's series in turn, and sightings what their samples told of them.
	origins   []originRun
	sightings []sighting
	// placed has the series of the pending samples.
	placed map[tsdb.Ref]place
}

// An originRun is the origin of the batch's samples and pending samples from some on.
type originRun struct {
	origin
	position, pending int
}

type sighting struct {
	origin int32
	t      int64
	// isAlive is set if the sample shows that the target was up.
	isAlive bool
}

// A place is a series' number in a shard's parcel.
type place struct{ shard, number int }

func newRelay(shards Shards) *relay {
	if shards == nil {
		return nil
	}
	return &relay{Shards: shards, parcels: make([]parcel, shards.Count()), placed: map[tsdb.Ref]place{}}
}

func (r *relay) reset() {
	for i := range r.parcels {
		r.parcels[i].reset()
	}
	clear(r.origins)
	clear(r.placed)
	r.origins, r.sightings = r.origins[:0], r.sightings[:0]
}

// noteOrigin applies to the samples that follow.
func (w *Writer) noteOrigin(o origin) {
	if r := w.relay; r != nil && (len(r.origins) == 0 || r.origins[len(r.origins)-1].origin != o) {
		r.origins = append(r.origins, originRun{o, w.batch.Position(), len(w.pending)})
	}
}

// forward commits the batch in the shards, and adds what became of it there to the result.
func (w *Writer) forward() error {
	verdicts, err := w.consult()
	if err != nil {
		return err
	}
	w.packSamples(verdicts)
	w.packPending(verdicts)
	for family, m := range w.batch.Metadata() {
		w.relay.parcels[MetadataShard].addMetadata(family, m)
	}
	parcels, requests := make([][]byte, len(w.relay.parcels)), w.relayedRequests()
	for shard := range parcels {
		parcels[shard] = w.relay.parcels[shard].seal(requests)
	}
	replies, err := w.relay.exchange(parcels)
	if err != nil {
		return err
	}
	misses := w.relay.newInquiry()
	for _, reply := range replies {
		w.result.add(reply.Result)
		misses.addEncoded(reply.Misses)
	}
	// The batch is stored by now, and an error would have it sent again.
	_, _ = misses.ask(), w.batch.CommitMetadata()
	return nil
}

func (r *relay) exchange(parcels [][]byte) ([]reply, error) {
	replies := make([]reply, len(parcels))
	if !slices.ContainsFunc(parcels, func(p []byte) bool { return len(p) > 0 }) {
		return replies, nil
	}
	encoded, err := r.Deliver(parcels)
	for shard := 0; shard < len(encoded) && err == nil; shard++ {
		if len(parcels[shard]) > 0 {
			err = json.Unmarshal(encoded[shard], &replies[shard])
		}
	}
	return replies, err
}

// relayedRequests are the keys by which a shard knows a repeat. Where the sender gave
// none, one is made up, so that delivering a parcel again does not count its events twice.
func (w *Writer) relayedRequests() requests {
	lacksID := func(p pending) bool { return p.rule.fold.Kind == downsample.KindEvent && p.key == ledger.Key{} }
	if len(w.requests.keys) > 0 || w.policy != nil && w.policy.load != nil || !slices.ContainsFunc(w.pending, lacksID) {
		return w.requests
	}
	return requests{[]ledger.Key{ledger.NewKey(rand.Uint64(), rand.Uint64())}, redeliveryWindow}
}

func (w *Writer) place(ref tsdb.Ref) place {
	s := w.batch.Spelling(ref)
	shard := ShardOf(s, len(w.relay.parcels))
	return place{shard, w.relay.parcels[shard].addSeries(s)}
}

// placeOnce is for events, whose few series come in any order.
func (w *Writer) placeOnce(ref tsdb.Ref) place {
	p, ok := w.relay.placed[ref]
	if !ok {
		p = w.place(ref)
		w.relay.placed[ref] = p
	}
	return p
}

func (w *Writer) packSamples(v *verdicts) {
	var (
		last    tsdb.Ref
		at      place
		from    origin
		origins = w.relay.origins
	)
	for position, s := range w.batch.Samples() {
		for ; len(origins) > 0 && origins[0].position <= position; origins = origins[1:] {
			from = origins[0].origin
		}
		if from.pair != nil && !v.keeps(from, s.T, w.batch.Spelling(s.Ref).IsExemplars()) {
			continue
		}
		if s.Ref != last {
			last, at = s.Ref, w.place(s.Ref)
		}
		w.relay.parcels[at.shard].addSample(at.number, s)
	}
}

func (w *Writer) packPending(v *verdicts) {
	for i := range w.pending {
		p := &w.pending[i]
		at := w.placeOnce(p.ref)
		parcel := &w.relay.parcels[at.shard]
		switch {
		case p.isRow:
			parcel.addRow(at.number, p, &w.rows[p.more])
		case p.rule.fold.Kind == downsample.KindCounter:
			c := &w.counters[p.more]
			parcel.addEvent(at.number, p, w.hashesOf(p))
			parcel.addCounter(w.placeOnce(c.idle).number, c, c.witness != nil && v.watched(c.witness, p.t))
		default:
			parcel.addEvent(at.number, p, w.hashesOf(p))
		}
	}
}
