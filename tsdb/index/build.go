package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
)

const (
	postingsGaps = iota
	postingsBitmap
	// A bitmap's header alone outweighs so few gaps.
	maxGaps = 16
)

// Build appends to dst an index of the given series, numbered in that order.
func (v *View) Build(dst []byte, ids []uint32) ([]byte, error) {
	draft, err := v.Draft(ids)
	if err != nil {
		return nil, err
	}
	dst = slices.Grow(dst, draft.Size())
	for part := range draft.Parts {
		dst = append(dst, part...)
	}
	return dst, nil
}

// A Draft is an index that has been measured, and can be written a part at a time.
//
// The store's memory is at its greatest meanwhile. So the series are read
// several times, to measure and then to write, rather than copied.
type Draft struct{ lists [4]draftList }

// A draftList has n items, which take so many bytes.
type draftList struct {
	n, bytes   int
	appendItem func(dst []byte, i int) []byte
}

// Draft begins an index of the given series, numbered in that order.
func (v *View) Draft(ids []uint32) (*Draft, error) {
	r := v.rank(ids)
	postings, seriesBytes, err := r.postings(ids)
	if err != nil {
		return nil, err
	}
	var names [][]byte
	var nameBytes, valueBytes int
	for rank, pair := range r.sorted {
		name, value, _ := CutPair(v.pairs.at(pair))
		if rank == 0 || name != string(names[len(names)-1][4:]) {
			names, nameBytes = append(names, append(binary.LittleEndian.AppendUint32(nil, uint32(rank)), name...)), nameBytes+4+len(name)
		}
		valueBytes += len(value)
	}
	if nameBytes+valueBytes+len(postings.text)+seriesBytes > math.MaxUint32 {
		return nil, errors.New("an index cannot hold more than 4 GiB of labels")
	}
	var ranks []uint32
	return &Draft{[...]draftList{
		{len(names), nameBytes, func(dst []byte, i int) []byte { return append(dst, names[i]...) }},
		{len(r.sorted), valueBytes, func(dst []byte, rank int) []byte {
			_, value, _ := CutPair(v.pairs.at(r.sorted[rank]))
			return append(dst, value...)
		}},
		{len(r.sorted), len(postings.text), func(dst []byte, rank int) []byte { return append(dst, postings.at(uint32(rank))...) }},
		{len(ids), seriesBytes, func(dst []byte, i int) []byte {
			ranks = r.appendRanks(ranks[:0], ids[i])
			return appendGaps(dst, ranks)
		}},
	}}, nil
}

// appendHeader appends the list's size and count.
func (l *draftList) appendHeader(dst []byte) []byte {
	return binary.LittleEndian.AppendUint32(binary.AppendUvarint(dst, uint64(4+4*l.n+l.bytes)), uint32(l.n))
}

// Size returns the bytes of the index.
func (d *Draft) Size() (size int) {
	for _, l := range d.lists {
		size += len(l.appendHeader(nil)) + 4*l.n + l.bytes
	}
	return size
}

// Parts yields the bytes of the index. Each part is valid until the next.
func (d *Draft) Parts(yield func([]byte) bool) {
	const partSize = 32 << 10
	var part, item []byte
	for _, l := range d.lists {
		part = l.appendHeader(part)
		// Where each item ends comes before all of them.
		for i, end := 0, 0; i < 2*l.n; i++ {
			if i < l.n {
				item = l.appendItem(item[:0], i)
				end += len(item)
				part = binary.LittleEndian.AppendUint32(part, uint32(end))
			} else {
				part = l.appendItem(part, i-l.n)
			}
			if len(part) >= partSize {
				if !yield(part) {
					return
				}
				part = part[:0]
			}
		}
	}
	yield(part)
}

// invert returns the gaps between each pair's series, and the bytes of those between each series' pairs.
func (r *ranking) invert(ids []uint32) (byPair keys, seriesBytes int) {
	var ranks []uint32
	last, next := make([]uint32, len(r.sorted)), make([]int, len(r.sorted)+1)
	for i, id := range ids {
		var previous uint32
		ranks = r.appendRanks(ranks[:0], id)
		for _, rank := range ranks {
			next[rank+1] += uvarintSize(uint32(i) - last[rank])
			seriesBytes += uvarintSize(rank - previous)
			last[rank], previous = uint32(i), rank
		}
	}
	for rank := range r.sorted {
		next[rank+1] += next[rank]
	}
	text := make([]byte, next[len(r.sorted)])
	clear(last)
	for i, id := range ids {
		ranks = r.appendRanks(ranks[:0], id)
		for _, rank := range ranks {
			next[rank] += binary.PutUvarint(text[next[rank]:], uint64(uint32(i)-last[rank]))
			last[rank] = uint32(i)
		}
	}
	return keys{text, next[:len(r.sorted)]}, seriesBytes
}

func uvarintSize(n uint32) int { return (bits.Len32(n|1) + 6) / 7 }

// postings is invert with each pair's series in their stored form.
func (r *ranking) postings(ids []uint32) (stored keys, seriesBytes int, err error) {
	byPair, seriesBytes := r.invert(ids)
	var out bytes.Buffer
	bitmap, series := roaring.New(), make([]uint32, 0, 1024)
	start := 0
	for rank, end := range byPair.ends {
		few := gaps(byPair.text[start:end])
		bitmap.Clear()
		series, start = series[:0], end
		for id := range few.all {
			if len(series) == cap(series) {
				bitmap.AddMany(series)
				series = series[:0]
			}
			series = append(series, uint32(id))
		}
		if bitmap.IsEmpty() && len(series) <= maxGaps {
			out.Write(append(append(out.AvailableBuffer(), postingsGaps), few...))
		} else {
			bitmap.AddMany(series)
			bitmap.RunOptimize()
			out.Write(binary.LittleEndian.AppendUint32(append(out.AvailableBuffer(), postingsBitmap), bitmap.Minimum()))
			if _, err := bitmap.WriteTo(&out); err != nil {
				return keys{}, 0, err
			}
		}
		byPair.ends[rank] = out.Len()
	}
	return keys{out.Bytes(), byPair.ends}, seriesBytes, nil
}

func appendGaps(dst []byte, ascending []uint32) []byte {
	var previous uint32
	for _, n := range ascending {
		dst = binary.AppendUvarint(dst, uint64(n-previous))
		previous = n
	}
	return dst
}
