package tsdb

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// A log record is one batch. A log names each series before its first sample,
// so that it can be replayed with nothing else, and again in its next record,
// so that a damaged record takes no other samples with it.
// docs/file-format.md has the layout.

// applyRecord adds the samples of a record, past its ledger entries, to a head. When replaying,
// ids maps the log's IDs to one more than those of the head's catalog; otherwise it is nil, as they are the same.
func applyRecord(h *head.Head, record []byte, ids *[]uint32) error {
	samples := sampleReader{Reader: codec.NewReader(record)}
	names, runs := codec.NewReader(samples.Bytes()), codec.NewReader(samples.Bytes())
	for ids != nil && names.More() {
		logged := int(names.Uvarint())
		if logged >= len(*ids) {
			*ids = raw.Put(*ids, logged, 0)
		}
		if set := names.Bytes(); (*ids)[logged] == 0 {
			(*ids)[logged] = h.Catalog.Add(set, Alias{}) + 1
		}
	}

	a := h.Appender()
	defer a.Close()
	var id int64
	for runs.More() {
		switch id += runs.Varint(); {
		case ids == nil:
			a.Select(uint32(id))
		case uint64(id) < uint64(len(*ids)) && (*ids)[id] != 0:
			a.Select((*ids)[id] - 1)
		default:
			// Damaged records had this series' name.
			samples.skip(runs.Uvarint())
			continue
		}
		for i := range runs.Uvarint() {
			header := samples.next()
			if header&sampleHasSameValue != 0 && i > 0 {
				a.Repeat(samples.t)
				continue
			}
			if header&sampleHasExtras != 0 {
				applyExtras(&a, readExtras(&samples.Reader))
			}
			a.Add(samples.t, math.Float64frombits(samples.bits))
		}
	}
	return samples.Err()
}

func applyExtras(a *head.Appender, e extras) {
	if e.flags&extraStart != 0 {
		a.Start(e.startAge)
	}
	switch {
	case e.flags&extraNote != 0:
		a.Note(e.data)
	case e.flags&extraHistogram != 0:
		a.Histogram(e.data)
	}
}

// makeRecord appends the samples to b.record.
func (b *Batch) makeRecord(l *layer) {
	h := l.head
	b.ids = b.ids[:0]
	names := len(b.record)
	var last int64
	for _, r := range b.runs {
		id := uint32(r.ref - 1)
		if r.ref&spelled != 0 || b.catalog != h.Catalog || !l.namedTwice.has(id) {
			id = b.name(r.ref, l)
		}
		b.ids = binary.AppendUvarint(binary.AppendVarint(b.ids, int64(id)-last), uint64(r.count))
		last = int64(id)
	}
	var size [binary.MaxVarintLen64]byte
	b.record = slices.Insert(b.record, names, binary.AppendUvarint(size[:0], uint64(len(b.record)-names))...)
	b.record = append(codec.AppendBytes(b.record, b.ids), b.samples.bytes...)
	// A standby replica's spellings are worth knowing too, though none of its samples are kept.
	for i := 0; b.decide != nil && i < len(b.series); i++ {
		if s := &b.series[i]; s.idPlusOne == 0 && s.alias != (Alias{}) {
			h.Catalog.Add(b.sets[s.lo:s.hi], s.alias)
		}
	}
}

// name returns a series' ID in a layer, and names it in the record unless two earlier ones have.
func (b *Batch) name(ref Ref, l *layer) uint32 {
	h := l.head
	id, set := uint32(ref-1), b.setOf(ref)
	switch {
	case ref&spelled != 0:
		s := &b.series[ref&^refused]
		if s.idPlusOne != 0 {
			return s.idPlusOne - 1
		}
		id = h.Catalog.Add(set, s.alias)
		s.idPlusOne = id + 1
	case b.catalog != h.Catalog:
		id = h.Catalog.Add(set, Alias{})
	}
	if !l.namedTwice.has(id) {
		b.record = codec.AppendBytes(binary.AppendUvarint(b.record, uint64(id)), set)
		if h.Has(id) {
			l.namedTwice.add(id)
		}
	}
	return id
}

// An idSet has a bit for each series. It is asked for every run of samples, which a roaring bitmap is too slow for.
type idSet []uint64

func (s idSet) has(id uint32) bool { return int(id/64) < len(s) && s[id/64]>>(id%64)&1 != 0 }

func (s *idSet) add(id uint32) {
	if word := int(id / 64); word >= len(*s) {
		*s = raw.Put(*s, word, 0)
	}
	(*s)[id/64] |= 1 << (id % 64)
}
