package index

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/prometheus/common/model"
)

// A ranking numbers in sorted order the pairs that some of a view's series have.
type ranking struct {
	*View
	sorted []uint32 // the table's IDs of those pairs
	// One of these has each pair's rank plus one, by its ID. The map is for a few series of a large table.
	dense  []uint32
	sparse map[uint32]uint32
}

func (v *View) rank(ids []uint32) *ranking {
	r := &ranking{View: v}
	if pairs := len(v.pairs.ends); pairs > 256*len(ids) {
		r.sparse = map[uint32]uint32{}
	} else {
		r.dense = make([]uint32, pairs)
	}
	for _, id := range ids {
		for pair := range uvarints(v.series.at(id)).all {
			if r.rankOf(pair) == unranked {
				r.setRank(pair, 0)
				r.sorted = append(r.sorted, pair)
			}
		}
	}
	slices.SortFunc(r.sorted, func(a, b uint32) int {
		nameA, valueA, _ := CutPair(v.pairs.at(a))
		nameB, valueB, _ := CutPair(v.pairs.at(b))
		return cmp.Or(cmp.Compare(nameA, nameB), cmp.Compare(valueA, valueB))
	})
	for rank, pair := range r.sorted {
		r.setRank(pair, uint32(rank))
	}
	return r
}

const unranked = math.MaxUint32

func (r *ranking) rankOf(pair uint32) uint32 {
	if r.sparse != nil {
		return r.sparse[pair] - 1
	}
	return r.dense[pair] - 1
}

func (r *ranking) setRank(pair, rank uint32) {
	if r.sparse != nil {
		r.sparse[pair] = rank + 1
	} else {
		r.dense[pair] = rank + 1
	}
}

// appendRanks appends the ranks of a series' pairs, which ascend.
func (r *ranking) appendRanks(dst []uint32, id uint32) []uint32 {
	for pair := range uvarints(r.series.at(id)).all {
		dst = append(dst, r.rankOf(pair))
	}
	return dst
}

// compare orders two series by the first pair in which they differ.
func (r *ranking) compare(idA, idB uint32) int {
	a, b := r.series.at(idA), r.series.at(idB)
	start := 0
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			pairA, _ := binary.Uvarint(a[start:])
			pairB, _ := binary.Uvarint(b[start:])
			return cmp.Compare(r.rankOf(uint32(pairA)), r.rankOf(uint32(pairB)))
		}
		if a[i] < 0x80 {
			start = i + 1
		}
	}
	return cmp.Compare(len(a), len(b))
}

// Sort orders series by metric, then by target, then by their other labels.
// That puts side by side those that are read together and share their times.
func (v *View) Sort(ids []uint32) {
	r := v.rank(ids)
	leads := make([]uint8, len(r.sorted))
	for rank, pair := range r.sorted {
		name, _, _ := CutPair(v.pairs.at(pair))
		leads[rank] = uint8(slices.Index(leadingLabels[:], name) + 1)
	}
	type key struct {
		leading [len(leadingLabels)]uint32
		id      uint32
	}
	keys := make([]key, len(ids))
	var ranks []uint32
	for i, id := range ids {
		keys[i].id, ranks = id, r.appendRanks(ranks[:0], id)
		for _, rank := range ranks {
			if lead := leads[rank]; lead > 0 {
				keys[i].leading[lead-1] = rank + 1
			}
		}
	}
	slices.SortFunc(keys, func(a, b key) int {
		if a.leading != b.leading {
			return slices.Compare(a.leading[:], b.leading[:])
		}
		return r.compare(a.id, b.id)
	})
	for i := range keys {
		ids[i] = keys[i].id
	}
}

// Compare orders label sets as Sort does.
func Compare(a, b []byte) int {
	for _, name := range leadingLabels {
		if order := cmp.Compare(Value(a, name), Value(b, name)); order != 0 {
			return order
		}
	}
	for len(a) > 0 && len(b) > 0 {
		nameA, valueA, restA := CutPair(a)
		nameB, valueB, restB := CutPair(b)
		if order := cmp.Or(cmp.Compare(nameA, nameB), cmp.Compare(valueA, valueB)); order != 0 {
			return order
		}
		a, b = restA, restB
	}
	return cmp.Compare(len(a), len(b))
}

var leadingLabels = [...]string{model.MetricNameLabel, "job", "instance"}
