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
//
// The store's memory is at its greatest meanwhile. So the series are read
// several times, to measure and then to fill, rather than copied.
func (v *View) Build(dst []byte, ids []uint32) ([]byte, error) {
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
	size := nameBytes + valueBytes + len(postings.text) + seriesBytes
	if size > math.MaxUint32 {
		return nil, errors.New("an index cannot hold more than 4 GiB of labels")
	}

	dst = slices.Grow(dst, 64+size+4*(len(names)+2*len(r.sorted)+len(ids)))
	dst = appendList(dst, len(names), nameBytes, func(dst []byte, i int) []byte { return append(dst, names[i]...) })
	dst = appendList(dst, len(r.sorted), valueBytes, func(dst []byte, rank int) []byte {
		_, value, _ := CutPair(v.pairs.at(r.sorted[rank]))
		return append(dst, value...)
	})
	dst = appendList(dst, len(r.sorted), len(postings.text), func(dst []byte, rank int) []byte {
		return append(dst, postings.at(uint32(rank))...)
	})
	var ranks []uint32
	return appendList(dst, len(ids), seriesBytes, func(dst []byte, i int) []byte {
		ranks = r.appendRanks(ranks[:0], ids[i])
		return appendGaps(dst, ranks)
	}), nil
}

// appendList appends a list, led by its size, of n items that take so many bytes.
func appendList(dst []byte, n, size int, appendItem func(dst []byte, i int) []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(binary.AppendUvarint(dst, uint64(4+4*n+size)), uint32(n))
	ends := len(dst)
	dst = append(dst, make([]byte, 4*n)...)
	for i := range n {
		dst = appendItem(dst, i)
		binary.LittleEndian.PutUint32(dst[ends+4*i:], uint32(len(dst)-ends-4*n))
	}
	return dst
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
	out := bytes.NewBuffer(make([]byte, 0, len(byPair.text)+len(r.sorted)))
	bitmap := roaring.New()
	var series []uint32
	start := 0
	for rank, end := range byPair.ends {
		few := gaps(byPair.text[start:end])
		series, start = series[:0], end
		for id := range few.all {
			series = append(series, uint32(id))
		}
		if len(series) <= maxGaps {
			out.Write(append(append(out.AvailableBuffer(), postingsGaps), few...))
		} else {
			bitmap.Clear()
			bitmap.AddMany(series)
			bitmap.RunOptimize()
			out.Write(binary.LittleEndian.AppendUint32(append(out.AvailableBuffer(), postingsBitmap), series[0]))
			if _, err := bitmap.WriteTo(out); err != nil {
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
