package index

import (
	"encoding/binary"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
)

// Names returns in order the label names of the given series.
func (r *Reader) Names(ids []uint32) []string {
	used := make([]bool, len(r.names))
	for _, id := range ids {
		name := 0
		for pair := range gaps(r.series.at(int(id))).all {
			name = r.nameOf(pair, name)
			used[name] = true
		}
	}
	var names []string
	for i, name := range r.names {
		if used[i] && name != KindLabel {
			names = append(names, name)
		}
	}
	return names
}

// NamesWhere returns in order the label names that some wanted series has; nil wants all.
func (r *Reader) NamesWhere(wanted func(id uint32) bool) ([]string, error) {
	var names []string
	for i, name := range r.names {
		for pair := r.firstPairs[i]; pair < r.firstPairs[i+1] && name != KindLabel; pair++ {
			found, err := r.hasWanted(pair, wanted)
			if err != nil {
				return nil, err
			}
			if found {
				names = append(names, name)
				break
			}
		}
	}
	return names, nil
}

// Values returns in order the values of a label among the given series.
func (r *Reader) Values(name string, ids []uint32) ([]string, error) {
	pairs := r.pairsOf(name)
	used := roaring.New()
	last := -1
	for _, id := range ids {
		if pair, ok := r.pairIn(id, pairs); ok && pair != last {
			used.AddInt(pair)
			last = pair
		}
	}
	values := make([]string, 0, used.GetCardinality())
	for pair := range roaring.Values(used) {
		values = append(values, strings.Clone(r.value(int(pair))))
	}
	return values, nil
}

// ValuesWhere returns in order the values of a label that some wanted series has; nil wants all.
func (r *Reader) ValuesWhere(name string, wanted func(id uint32) bool) ([]string, error) {
	pairs := r.pairsOf(name)
	values := make([]string, 0, pairs.hi-pairs.lo)
	// One copy frees them all from the index.
	text, start := string(r.values.slice(pairs.lo, pairs.hi)), r.values.offset(pairs.lo)
	for pair, at := pairs.lo, 0; pair < pairs.hi; pair++ {
		end := r.values.offset(pair+1) - start
		found := wanted == nil
		if !found {
			var err error
			if found, err = r.hasWanted(pair, wanted); err != nil {
				return nil, err
			}
		}
		if found {
			values = append(values, text[at:end])
		}
		at = end
	}
	return values, nil
}

// Dashboards ask for the values of the same few labels at each refresh, so short lists are kept.
const (
	maxCachedLists     = 4
	maxCachedListBytes = 128 << 10
)

// AllValues returns in order the values of a label. The caller must not change them.
func (r *Reader) AllValues(name string) ([]string, error) {
	r.mu.Lock()
	values, ok := r.listed[name]
	r.mu.Unlock()
	if ok {
		return values, nil
	}
	values, err := r.ValuesWhere(name, nil)
	if pairs := r.pairsOf(name); err == nil && len(values) > 0 && 16*len(values)+len(r.values.slice(pairs.lo, pairs.hi)) <= maxCachedListBytes {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.listed = withRoom(r.listed, maxCachedLists)
		r.listed[strings.Clone(name)] = values
	}
	return values, err
}

// HasOnly reports whether a label has exactly the given values, which is quicker to check than to list them.
func (r *Reader) HasOnly(name string, values []string) bool {
	pairs := r.pairsOf(name)
	if pairs.hi-pairs.lo != len(values) {
		return false
	}
	ends, start := r.values.ends[4*pairs.lo:], r.values.offset(pairs.lo)
	for i, value := range values {
		end := int(binary.LittleEndian.Uint32(ends[4*i:]))
		if string(r.values.items[start:end]) != value {
			return false
		}
		start = end
	}
	return true
}

func (r *Reader) hasWanted(pair int, wanted func(id uint32) bool) (found bool, err error) {
	// The first series usually settles it, and is stored where no bitmap need be opened.
	if data := r.postings.at(pair); wanted == nil || data[0] == postingsBitmap && wanted(binary.LittleEndian.Uint32(data[1:])) {
		return true, nil
	}
	ids, bitmap, err := r.posting(pair)
	if bitmap != nil {
		for it := bitmap.Iterator(); it.HasNext() && !found; {
			found = wanted(it.Next())
		}
	}
	for id := range ids.all {
		if wanted(uint32(id)) {
			return true, nil
		}
	}
	return found, err
}
