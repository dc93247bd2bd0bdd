package tsdb

import (
	"encoding/binary"
	"math"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
	"github.com/rollcall-tsdb/rollcall/tsdb/head"
	"github.com/rollcall-tsdb/rollcall/tsdb/raw"
)

// A log record is one batch. A log names each series before its first sample,
// so that it can be replayed with nothing else.
// docs/file-format.md has the layout.
const (
	extraStart = 1 << iota
	extraNote
	extraHistogram
)

// extras are what a sample may carry besides its time and value.
type extras struct {
	flags    byte
	startAge int64
	data     []byte
}

func appendSample(dst []byte, sinceLast int64, v float64, hasExtras bool) []byte {
	header := codec.Zigzag(sinceLast) << 1
	if hasExtras {
		header |= 1
	}
	return binary.LittleEndian.AppendUint64(binary.AppendUvarint(dst, header), math.Float64bits(v))
}

func appendExtras(dst []byte, e extras) []byte {
	dst = append(dst, e.flags)
	if e.flags&extraStart != 0 {
		dst = binary.AppendVarint(dst, e.startAge)
	}
	if e.flags&(extraNote|extraHistogram) != 0 {
		dst = codec.AppendBytes(dst, e.data)
	}
	return dst
}

// applyRecord adds the samples of a record, past its ledger entries, to a head.
// When replaying, ids maps the
// log's IDs to one more than those of the head's catalog; otherwise it is nil, as they are the same.
func applyRecord(h *head.Head, record []byte, ids *[]uint32) error {
	samples := codec.NewReader(record)
	names, runs := codec.NewReader(samples.Bytes()), codec.NewReader(samples.Bytes())
	for ids != nil && names.More() {
		logged := int(names.Uvarint())
		if logged >= len(*ids) {
			*ids = raw.Put(*ids, logged, 0)
		}
		(*ids)[logged] = h.Catalog.Add(names.Bytes(), Alias{}) + 1
	}

	a := h.Appender()
	defer a.Close()
	var id, t int64
	for runs.More() {
		switch id += runs.Varint(); {
		case ids == nil:
			a.Select(uint32(id))
		case uint64(id) < uint64(len(*ids)) && (*ids)[id] != 0:
			a.Select((*ids)[id] - 1)
		default:
			// A damaged record had this series' name.
			t += skipSamples(&samples, runs.Uvarint())
			continue
		}
		for range runs.Uvarint() {
			header := samples.Uvarint()
			t += codec.Unzigzag(header >> 1)
			v := math.Float64frombits(samples.Uint64())
			if header&1 != 0 {
				applyExtras(&a, &samples)
			}
			a.Add(t, v)
		}
	}
	return samples.Err()
}

// skipSamples passes over some samples, and returns how much later the last one is.
func skipSamples(r *codec.Reader, count uint64) (elapsed int64) {
	for ; count > 0 && r.More(); count-- {
		header := r.Uvarint()
		elapsed += codec.Unzigzag(header >> 1)
		skipPayload(r, header&1 != 0)
	}
	return elapsed
}

// skipPayload passes over a sample's value and extras.
func skipPayload(r *codec.Reader, hasExtras bool) {
	if r.Uint64(); !hasExtras {
		return
	}
	flags := r.Byte()
	if flags&extraStart != 0 {
		r.Varint()
	}
	if flags&(extraNote|extraHistogram) != 0 {
		r.Bytes()
	}
}

func applyExtras(a *head.Appender, r *codec.Reader) {
	flags := r.Byte()
	if flags&extraStart != 0 {
		a.Start(r.Varint())
	}
	if flags&extraNote != 0 {
		a.Note(r.Bytes())
	}
	if flags&extraHistogram != 0 {
		a.Histogram(r.Bytes())
	}
}

// makeRecord appends the samples to b.record.
func (b *Batch) makeRecord(h *head.Head) {
	b.names, b.ids = b.names[:0], b.ids[:0]
	var last int64
	for _, r := range b.runs {
		id := uint32(r.ref - 1)
		if r.ref&spelled != 0 || b.catalog != h.Catalog || !h.Has(id) {
			id = b.name(r.ref, h)
		}
		b.ids = binary.AppendUvarint(binary.AppendVarint(b.ids, int64(id)-last), uint64(r.count))
		last = int64(id)
	}
	b.record = append(codec.AppendBytes(codec.AppendBytes(b.record, b.names), b.ids), b.samples...)
	// A standby replica's spellings are worth knowing too, though none of its samples are kept.
	for i := 0; b.decide != nil && i < len(b.series); i++ {
		if s := &b.series[i]; s.idPlusOne == 0 && s.alias != (Alias{}) {
			h.Catalog.Add(b.sets[s.lo:s.hi], s.alias)
		}
	}
}

// name returns a series' ID in h, and names it in the record if h's log has not.
func (b *Batch) name(ref Ref, h *head.Head) uint32 {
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
	if !h.Has(id) {
		b.names = codec.AppendBytes(binary.AppendUvarint(b.names, uint64(id)), set)
	}
	return id
}
