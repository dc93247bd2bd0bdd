package index

import (
	"encoding/binary"
	"sort"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

type list struct{ ends, items []byte }

func readList(r *codec.Reader) (list, bool) {
	data := r.Bytes()
	if len(data) < 4 {
		return list{}, false
	}
	size := 4 + 4*int(binary.LittleEndian.Uint32(data))
	if size > len(data) {
		return list{}, false
	}
	return list{data[4:size], data[size:]}, true
}

func (l *list) len() int { return len(l.ends) / 4 }

// offset returns where an item begins.
func (l *list) offset(i int) int {
	if i == 0 {
		return 0
	}
	return int(binary.LittleEndian.Uint32(l.ends[4*i-4:]))
}

func (l *list) slice(lo, hi int) []byte { return l.items[l.offset(lo):l.offset(hi)] }

func (l *list) at(i int) []byte { return l.items[l.offset(i):binary.LittleEndian.Uint32(l.ends[4*i:])] }

// A pairRange is the pairs from lo up to but not including hi.
type pairRange struct{ lo, hi int }

// A Reader searches an index where it lies. It is safe for concurrent use, and
// the strings that it returns are copies unless it says otherwise.
type Reader struct {
	values, postings, series list
	names                    []string
	firstPairs               []int // of each name, and then the number of pairs
	kinds                    pairRange

	mu      sync.Mutex
	matched map[matcherKey]*roaring.Bitmap
	listed  map[string][]string
	buckets func() []uint16
}

// NewReader reads an index, whose checksum the caller has verified.
func NewReader(data []byte) (*Reader, error) {
	r, in := &Reader{}, codec.NewReader(data)
	var names list
	for _, l := range [...]*list{&names, &r.values, &r.postings, &r.series} {
		var ok bool
		if *l, ok = readList(&in); !ok {
			return nil, codec.ErrCorrupt
		}
	}
	for i := range names.len() {
		item := names.at(i)
		r.firstPairs = append(r.firstPairs, int(binary.LittleEndian.Uint32(item)))
		r.names = append(r.names, string(item[4:]))
	}
	r.firstPairs = append(r.firstPairs, r.values.len())
	r.kinds = r.pairsOf(KindLabel)
	r.buckets = sync.OnceValue(r.hashBuckets)
	return r, nil
}

// Len returns the number of series.
func (r *Reader) Len() int { return r.series.len() }

func (r *Reader) pairsOf(name string) pairRange {
	i := sort.SearchStrings(r.names, name)
	if i == len(r.names) || r.names[i] != name {
		return pairRange{}
	}
	return pairRange{r.firstPairs[i], r.firstPairs[i+1]}
}

// nameOf returns the position of a pair's name, which is at or past from.
func (r *Reader) nameOf(pair, from int) int {
	return from + sort.SearchInts(r.firstPairs[from+1:], pair+1)
}

// value aliases the index.
func (r *Reader) value(pair int) string { return alias(r.values.at(pair)) }

// gaps yields the numbers that appendGaps wrote.
type gaps []byte

func (g gaps) all(yield func(int) bool) {
	n := 0
	for i := 0; i < len(g); i++ {
		shift := 0
		for ; g[i] >= 0x80; i++ {
			n += int(g[i]&0x7f) << shift
			shift += 7
		}
		if n += int(g[i]) << shift; !yield(n) {
			return
		}
	}
}

// EachLabel passes a series' labels, kind included, which alias the index.
func (r *Reader) EachLabel(id uint32, do func(name, value string)) {
	name := 0
	for pair := range gaps(r.series.at(int(id))).all {
		name = r.nameOf(pair, name)
		do(r.names[name], r.value(pair))
	}
}

// AppendSet appends a series' label set, kind included, to dst.
func (r *Reader) AppendSet(dst []byte, id uint32) []byte {
	r.EachLabel(id, func(name, value string) { dst = AppendPair(dst, name, value) })
	return dst
}

// Labels returns those of a series' labels that keep accepts; nil accepts all.
func (r *Reader) Labels(id uint32, keep func(name string) bool, b *labels.ScratchBuilder) labels.Labels {
	b.Reset()
	r.EachLabel(id, func(name, value string) {
		if name != KindLabel && (keep == nil || keep(name)) {
			b.Add(name, value)
		}
	})
	return b.Labels()
}

// Value returns a series' value of one label, or "". It aliases the index.
func (r *Reader) Value(id uint32, name string) string { return r.valueIn(id, r.pairsOf(name)) }

// Kind returns the value of a series' KindLabel, or "". It aliases the index.
func (r *Reader) Kind(id uint32) string { return r.valueIn(id, r.kinds) }

func (r *Reader) valueIn(id uint32, pairs pairRange) string {
	if pair, ok := r.pairIn(id, pairs); ok {
		return r.value(pair)
	}
	return ""
}

func (r *Reader) pairIn(id uint32, pairs pairRange) (int, bool) {
	if pairs.lo == pairs.hi {
		return 0, false
	}
	for pair := range gaps(r.series.at(int(id))).all {
		if pair >= pairs.lo {
			return pair, pair < pairs.hi
		}
	}
	return 0, false
}
