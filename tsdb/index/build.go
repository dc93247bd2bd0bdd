package index

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/prometheus/common/model"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

const (
	postingsGaps = iota
	postingsBitmap
	// A bitmap's header alone outweighs so few gaps.
	maxGaps = 16
)

// ranked is some of a table's series, with their pairs numbered in sorted order.
type ranked struct {
	pairs []uint32 // the table's ID of each pair
	ranks []uint32 // the pairs of all series, back to back
	ends  []uint32
}

func (r *ranked) of(i int) []uint32 {
	if i == 0 {
		return r.ranks[:r.ends[0]]
	}
	return r.ranks[r.ends[i-1]:r.ends[i]]
}

func (v *View) rank(ids []uint32) ranked {
	size := 0
	for _, id := range ids {
		for _, b := range v.series.at(id) {
			size += int(^b >> 7)
		}
	}
	r := ranked{ranks: make([]uint32, 0, size), ends: make([]uint32, len(ids))}
	firstSeen := map[uint32]uint32{}
	for i, id := range ids {
		for key := codec.NewReader(v.series.at(id)); key.More(); {
			pair := uint32(key.Uvarint())
			n, ok := firstSeen[pair]
			if !ok {
				n = uint32(len(r.pairs))
				firstSeen[pair], r.pairs = n, append(r.pairs, pair)
			}
			r.ranks = append(r.ranks, n)
		}
		r.ends[i] = uint32(len(r.ranks))
	}

	slices.SortFunc(r.pairs, func(a, b uint32) int {
		nameA, valueA, _ := CutPair(v.pairs.at(a))
		nameB, valueB, _ := CutPair(v.pairs.at(b))
		return cmp.Or(cmp.Compare(nameA, nameB), cmp.Compare(valueA, valueB))
	})
	rankOf := make([]uint32, len(r.pairs))
	for rank, pair := range r.pairs {
		rankOf[firstSeen[pair]] = uint32(rank)
	}
	for i, n := range r.ranks {
		r.ranks[i] = rankOf[n]
	}
	return r
}

// Sort orders series by metric, then by target, then by their other labels.
// That puts side by side those that are read together and share their times.
func (v *View) Sort(ids []uint32) {
	r := v.rank(ids)
	leads := make([]uint8, len(r.pairs))
	for rank, pair := range r.pairs {
		name, _, _ := CutPair(v.pairs.at(pair))
		leads[rank] = uint8(slices.Index(leadingLabels[:], name) + 1)
	}
	type key struct {
		leading [len(leadingLabels)]uint32
		at      uint32
	}
	keys := make([]key, len(ids))
	for i := range keys {
		keys[i].at = uint32(i)
		for _, rank := range r.of(i) {
			if lead := leads[rank]; lead > 0 {
				keys[i].leading[lead-1] = rank + 1
			}
		}
	}
	slices.SortFunc(keys, func(a, b key) int {
		if a.leading != b.leading {
			return slices.Compare(a.leading[:], b.leading[:])
		}
		return slices.Compare(r.of(int(a.at)), r.of(int(b.at)))
	})
	for i := range keys {
		keys[i].at = ids[keys[i].at]
	}
	for i := range keys {
		ids[i] = keys[i].at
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

// Build appends to dst an index of the given series, numbered in that order.
func (v *View) Build(dst []byte, ids []uint32) ([]byte, error) {
	r := v.rank(ids)
	var names, values, series listWriter
	var lastName string
	for rank, pair := range r.pairs {
		name, value, _ := CutPair(v.pairs.at(pair))
		if rank == 0 || name != lastName {
			names.add(append(binary.LittleEndian.AppendUint32(names.items, uint32(rank)), name...))
			lastName = name
		}
		values.add(append(values.items, value...))
	}
	postings, err := r.postings()
	if err != nil {
		return nil, err
	}
	series.ends, series.items = make([]byte, 0, 4*len(ids)), make([]byte, 0, len(r.ranks)*3/2)
	for i := range ids {
		series.add(appendGaps(series.items, r.of(i)))
	}

	lists := [...]*listWriter{&names, &values, &postings, &series}
	size := 0
	for _, l := range lists {
		if len(l.items) > math.MaxUint32 {
			return nil, errors.New("an index cannot hold more than 4 GiB of labels")
		}
		size += 16 + len(l.ends) + len(l.items)
	}
	dst = slices.Grow(dst, size)
	for _, l := range lists {
		dst = binary.AppendUvarint(dst, uint64(4+len(l.ends)+len(l.items)))
		dst = append(append(binary.LittleEndian.AppendUint32(dst, uint32(len(l.ends)/4)), l.ends...), l.items...)
	}
	return dst, nil
}

// postings turns each series' pairs into each pair's series.
func (r *ranked) postings() (listWriter, error) {
	next := make([]uint32, len(r.pairs)+1)
	for _, rank := range r.ranks {
		next[rank+1]++
	}
	for rank := range r.pairs {
		next[rank+1] += next[rank]
	}
	all := make([]uint32, len(r.ranks))
	for i := range r.ends {
		for _, rank := range r.of(i) {
			all[next[rank]] = uint32(i)
			next[rank]++
		}
	}

	var list listWriter
	var start uint32
	for _, end := range next[:len(r.pairs)] {
		ids := all[start:end]
		start = end
		if len(ids) <= maxGaps {
			list.add(appendGaps(append(list.items, postingsGaps), ids))
			continue
		}
		bitmap := roaring.BitmapOf(ids...)
		bitmap.RunOptimize()
		out := bytes.NewBuffer(binary.LittleEndian.AppendUint32(append(list.items, postingsBitmap), ids[0]))
		if _, err := bitmap.WriteTo(out); err != nil {
			return listWriter{}, err
		}
		list.add(out.Bytes())
	}
	return list, nil
}

func appendGaps(dst []byte, ascending []uint32) []byte {
	var previous uint32
	for _, n := range ascending {
		dst = binary.AppendUvarint(dst, uint64(n-previous))
		previous = n
	}
	return dst
}

type listWriter struct{ ends, items []byte }

// add takes the list's items with one more appended.
func (l *listWriter) add(items []byte) {
	l.items, l.ends = items, binary.LittleEndian.AppendUint32(l.ends, uint32(len(items)))
}
