package ingest

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/prometheus/prometheus/model/metadata"

	"github.com/rollcall-tsdb/rollcall/tsdb"
	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// A parcel's first byte says what it is.
const (
	parcelOfSamples = iota
	parcelOfQuestions
)

// redeliveryWindow is far longer than a parcel may take.
const redeliveryWindow = 10 * time.Minute

// A parcel is one shard's part of a batch. Its series are folded already. Sealed, it is
// its sections in turn, each after its size, and then the keys of its request. receive.go reads it.
type parcel struct {
	series, samples, rules, pending, metadata []byte

	seriesCount int
	ruleList    []*rule
	lastT       int64
}

func (p *parcel) reset() {
	*p = parcel{series: p.series[:0], samples: p.samples[:0], rules: p.rules[:0], pending: p.pending[:0], metadata: p.metadata[:0]}
}

// seal returns nil for a parcel with nothing to store.
func (p *parcel) seal(r requests) []byte {
	if len(p.samples)+len(p.pending)+len(p.metadata) == 0 {
		return nil
	}
	sealed := append(make([]byte, 0, 128+len(p.series)+len(p.samples)+len(p.rules)+len(p.pending)+len(p.metadata)), parcelOfSamples)
	for _, section := range [...][]byte{p.series, p.samples, p.rules, p.pending, p.metadata} {
		sealed = codec.AppendBytes(sealed, section)
	}
	if len(p.pending) == 0 {
		r = requests{}
	}
	sealed = binary.AppendVarint(sealed, int64(r.window))
	for _, key := range r.keys {
		sealed = key.Append(sealed)
	}
	return sealed
}

func appendNumber(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func (p *parcel) addSeries(s tsdb.Spelling) (number int) {
	p.series = appendNumber(codec.AppendBytes(p.series, s.Set), s.Hashes)
	p.seriesCount++
	return p.seriesCount - 1
}

func (p *parcel) addSample(series int, s tsdb.Sample) {
	p.samples = codec.AppendBytes(binary.AppendVarint(appendNumber(p.samples, series), s.T-p.lastT), s.Payload)
	p.lastT = s.T
}

// beginPending sends the rule along, since the shard's owner may not have loaded it yet.
func (p *parcel) beginPending(series int, s *pending) {
	number := slices.Index(p.ruleList, s.rule)
	if number < 0 {
		number, p.ruleList = len(p.ruleList), append(p.ruleList, s.rule)
		p.rules = binary.AppendVarint(codec.AppendBytes(p.rules, s.rule.fold.String()), int64(s.rule.remembers))
	}
	p.pending = codec.AppendBool(appendNumber(appendNumber(p.pending, series), number), s.isRow)
}

func (p *parcel) addEvent(series int, s *pending, hashes []uint64) {
	p.beginPending(series, s)
	p.pending = s.key.Append(codec.AppendFloat64(binary.AppendVarint(p.pending, s.t), s.v))
	for _, hash := range hashes {
		p.pending = binary.LittleEndian.AppendUint64(p.pending, hash)
	}
}

// addCounter follows the addEvent of a counter's sample.
func (p *parcel) addCounter(idleSeries int, c *counterSample, wasWatched bool) {
	var w witness
	if c.witness != nil {
		w.key = c.witness.key
	}
	p.pending = c.idleKey.Append(binary.AppendVarint(appendNumber(p.pending, idleSeries), c.start))
	p.pending = codec.AppendBool(w.key.Append(p.pending), wasWatched)
}

func (p *parcel) addRow(series int, s *pending, row *tsdb.Row) {
	p.beginPending(series, s)
	p.pending = binary.AppendVarint(binary.AppendVarint(p.pending, row.Start), row.End)
	p.pending = appendNumber(codec.AppendFloat64(p.pending, row.Count, row.Sum, row.Min, row.Max), len(row.Sketches))
	for _, sketch := range row.Sketches {
		p.pending = codec.AppendBytes(p.pending, sketch)
	}
}

func (p *parcel) addMetadata(family string, m metadata.Metadata) {
	for _, text := range [...]string{family, string(m.Type), m.Help, m.Unit} {
		p.metadata = codec.AppendBytes(p.metadata, text)
	}
}

// A reply is a shard's to a parcel.
type reply struct {
	// Result is a correction: its counts of what was accepted are zero or less.
	Result  Result `json:",omitzero"`
	Answers []int  `json:",omitempty"`
	// Misses are what witnesses must be told.
	Misses []byte `json:",omitempty"`
}
