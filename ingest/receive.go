package ingest

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

var errMalformedParcel = errors.New("malformed parcel from another node")

// A receiver puts parcels back into a Writer, as they were when their sender was about to commit.
type receiver struct {
	*Writer
	spellings []tsdb.Spelling
	aliases   []tsdb.Alias
	refs      []tsdb.Ref
	rules     []*rule
	malformed bool
}

// Receive commits a parcel from an Ingester that has this one among its [Shards], and returns the reply.
func (in *Ingester) Receive(parcel []byte) ([]byte, error) {
	rc, _ := in.receivers.Get().(*receiver)
	if rc == nil {
		rc = &receiver{Writer: in.NewWriter(parcels)}
	}
	rc.pin()
	var answer reply
	var err error
	switch r := codec.NewReader(parcel); r.Byte() {
	case parcelOfSamples:
		answer, err = rc.receive(&r)
	case parcelOfQuestions:
		answer.Answers, err = rc.answer(r.Rest())
	default:
		err = errMalformedParcel
	}
	clear(rc.spellings)
	if rc.Reset(); len(parcel) <= MaxPooledBytes {
		in.receivers.Put(rc)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(answer)
}

func (rc *receiver) receive(r *codec.Reader) (answer reply, err error) {
	rc.malformed = false
	for _, read := range [...]func(*codec.Reader){rc.readSeries, rc.readSamples, rc.readRules, rc.readPending, rc.readMetadata} {
		section := codec.NewReader(r.Bytes())
		if read(&section); rc.malformed || section.Err() != nil {
			return answer, errMalformedParcel
		}
	}
	for rc.requests.window = time.Duration(r.Varint()); r.More(); {
		rc.requests.keys = append(rc.requests.keys, ledger.ReadKey(r))
	}
	if r.Err() != nil {
		return answer, errMalformedParcel
	}
	err = rc.store((*tsdb.Batch).Commit)
	for _, c := range rc.counters {
		if c.witness != nil && c.witness.watchedAfter != 0 {
			answer.Misses = question{tellMissed, c.witness.key, 0, c.witness.watchedAfter}.append(answer.Misses)
		}
	}
	answer.Result = rc.result
	return answer, err
}

func (rc *receiver) readSeries(r *codec.Reader) {
	rc.spellings, rc.aliases = rc.spellings[:0], rc.aliases[:0]
	for r.More() {
		s, alias := tsdb.Spelling{Set: r.Bytes(), Hashes: int(r.Uvarint())}, tsdb.Alias{}
		if s.Hashes == 0 {
			alias = rc.Hash(s.Set)
		}
		rc.spellings, rc.aliases = append(rc.spellings, s), append(rc.aliases, alias)
	}
	rc.refs = codec.Resize(rc.refs, len(rc.aliases))
	rc.batch.Lookup(rc.aliases, rc.refs)
}

// series returns one of the parcel's series, which takes up room only once it is asked for.
func (rc *receiver) series(number uint64) (ref tsdb.Ref, ok bool) {
	if number >= uint64(len(rc.refs)) {
		rc.malformed = true
		return tsdb.NoRef, false
	}
	if rc.refs[number] == tsdb.NoRef {
		rc.refs[number] = rc.batch.Spelled(rc.aliases[number], rc.spellings[number])
	}
	return rc.refs[number], true
}

// takeBack refuses a sample that its sender has counted as accepted.
func (rc *receiver) takeBack(accepted *int, ref tsdb.Ref, cause error) {
	if *accepted--; rc.current.ref != ref {
		rc.current = series{ref: ref}
	}
	rc.Refuse(cause)
}

func (rc *receiver) readSamples(r *codec.Reader) {
	var s tsdb.Sample
	for rc.current = (series{}); r.More(); {
		number := r.Uvarint()
		ref, ok := rc.series(number)
		if !ok {
			return
		}
		s = tsdb.Sample{Ref: ref, T: s.T + r.Varint(), Payload: r.Bytes()}
		switch err := rc.batch.AddSample(s); {
		case err == nil:
		case rc.spellings[number].IsExemplars():
			rc.takeBack(&rc.result.Exemplars, ref, err)
		case s.IsHistogram():
			rc.takeBack(&rc.result.Histograms, ref, err)
		default:
			rc.takeBack(&rc.result.Samples, ref, err)
		}
	}
}

func (rc *receiver) readRules(r *codec.Reader) {
	for rc.rules = rc.rules[:0]; r.More(); {
		fold, err := downsample.ParseFold(string(r.Bytes()))
		rc.rules, rc.malformed = append(rc.rules, &rule{fold: fold, remembers: time.Duration(r.Varint())}), rc.malformed || err != nil
	}
}

func (rc *receiver) readPending(r *codec.Reader) {
	for r.More() {
		ref, ok := rc.series(r.Uvarint())
		rule := r.Uvarint()
		if rc.malformed = rc.malformed || !ok || rule >= uint64(len(rc.rules)); rc.malformed {
			return
		}
		p := pending{rule: rc.rules[rule], ref: ref, isRow: r.Bool(), hashes: int32(len(rc.hashes))}
		isCounter := p.rule.fold.Kind == downsample.KindCounter
		if p.isRow {
			row := tsdb.Row{Start: r.Varint(), End: r.Varint(), Count: r.Float64(), Sum: r.Float64(), Min: r.Float64(), Max: r.Float64()}
			for n := r.Uvarint(); n > 0 && r.More(); n-- {
				row.Sketches = append(row.Sketches, r.Bytes())
			}
			p.t, p.more, rc.rows, rc.malformed = row.End-1, int32(len(rc.rows)), append(rc.rows, row), isCounter
		} else {
			p.t, p.v, p.key = r.Varint(), r.Float64(), ledger.ReadKey(r)
			for range p.rule.fold.Unique {
				rc.hashes = append(rc.hashes, r.Uint64())
			}
			if isCounter {
				rc.readCounter(r, &p)
			}
		}
		if rc.malformed {
			return
		} else if err := rc.batch.CheckTime(p.ref, p.t); err != nil {
			rc.takeBack(&rc.result.Samples, p.ref, err)
		} else {
			rc.pending = append(rc.pending, p)
		}
	}
}

func (rc *receiver) readCounter(r *codec.Reader, p *pending) {
	idle, _ := rc.series(r.Uvarint())
	p.ref = p.ref.Beside(idle)
	c := counterSample{idle: idle.Beside(p.ref), start: r.Varint(), idleKey: ledger.ReadKey(r)}
	// The witness is at its home. This one knows only the answer that was given there.
	if key, wasWatched := ledger.ReadKey(r), r.Bool(); key != (ledger.Key{}) {
		if c.witness = (&witness{key: key}); wasWatched {
			c.witness.unbroken = []stretch{{p.t - newborn, p.t}}
		}
	}
	p.more, rc.counters = int32(len(rc.counters)), append(rc.counters, c)
	rc.malformed = cmp.Or(rc.malformed, p.key == ledger.Key{}, c.idleKey == ledger.Key{})
}

func (rc *receiver) readMetadata(r *codec.Reader) {
	for r.More() {
		rc.SetMetadata(r.Bytes(), model.MetricType(r.Bytes()), r.Bytes(), r.Bytes())
	}
}
