package index

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// Outline appends to dst the least from which FromOutline can make the index
// that Build would. It cannot be searched, but compresses several times better.
func (v *View) Outline(dst []byte, ids []uint32) []byte {
	r := v.rank(ids)
	dst = binary.AppendUvarint(dst, uint64(len(r.sorted)))
	for _, pair := range r.sorted {
		dst = append(dst, v.pairs.at(pair)...)
	}
	// Metrics with the same labels go through their values alike, so the steps from one series to the next repeat.
	var ranks, before []uint32
	for _, id := range ids {
		ranks = r.appendRanks(ranks[:0], id)
		dst = binary.AppendUvarint(dst, uint64(len(ranks)))
		for i, rank := range ranks {
			if i == len(before) {
				before = append(before, 0)
			}
			dst, before[i] = binary.AppendVarint(dst, int64(rank)-int64(before[i])), rank
		}
	}
	return dst
}

// FromOutline builds the index that an outline stands for.
func FromOutline(outline []byte) ([]byte, error) {
	var v View
	in := codec.NewReader(outline)
	pairs := in.Uvarint()
	var lastName, lastValue []byte
	for i := range pairs {
		name, value := in.Bytes(), in.Bytes()
		if i > 0 && cmp.Or(bytes.Compare(name, lastName), bytes.Compare(value, lastValue)) <= 0 {
			return nil, codec.ErrCorrupt
		}
		v.pairs.text, lastName, lastValue = AppendPair(v.pairs.text, name, value), name, value
		v.pairs.ends = append(v.pairs.ends, len(v.pairs.text))
	}
	var ids []uint32
	var ranks []uint64
	for in.More() {
		for i := range in.Uvarint() {
			if i == uint64(len(ranks)) {
				ranks = append(ranks, 0)
			}
			if ranks[i] += uint64(in.Varint()); in.Err() != nil || ranks[i] >= pairs || i > 0 && ranks[i] <= ranks[i-1] {
				return nil, codec.ErrCorrupt
			}
			v.series.text = binary.AppendUvarint(v.series.text, ranks[i])
		}
		ids, v.series.ends = append(ids, uint32(len(ids))), append(v.series.ends, len(v.series.text))
	}
	if err := in.Err(); err != nil {
		return nil, err
	}
	return v.Build(nil, ids)
}
