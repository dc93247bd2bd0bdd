package index

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/rollcall-tsdb/rollcall/tsdb/codec"
)

// maxCachedMatchers bounds each index's cache. A dashboard has a few dozen.
const maxCachedMatchers = 128

type matcherKey struct {
	name, value string
	regexp      bool
}

// Select returns in order the series that satisfy every matcher.
func (r *Reader) Select(matchers []*labels.Matcher) ([]uint32, error) {
	var within, without []*roaring.Bitmap
	for _, m := range matchers {
		exceptions, err := r.exceptions(m)
		switch {
		case err != nil:
			return nil, err
		case MatchesAbsent(m):
			if !exceptions.IsEmpty() {
				without = append(without, exceptions)
			}
		case exceptions.IsEmpty():
			return nil, nil
		default:
			within = append(within, exceptions)
		}
	}
	if len(within) == 0 {
		all := roaring.New()
		all.AddRange(0, uint64(r.Len()))
		within = append(within, all)
	}
	// Bitmaps may be shared or mapped, so none is changed in place.
	slices.SortFunc(within, func(a, b *roaring.Bitmap) int { return int(a.GetCardinality()) - int(b.GetCardinality()) })
	found := within[0]
	for _, b := range within[1:] {
		found = roaring.And(found, b)
	}
	for _, b := range without {
		found = roaring.AndNot(found, b)
	}
	return found.ToArray(), nil
}

// MatchesAbsent reports whether m accepts a series that lacks its label.
func MatchesAbsent(m *labels.Matcher) bool {
	if m.Name == BucketLabel || m.Name == WhereLabel {
		return m.Type == labels.MatchNotEqual || m.Type == labels.MatchNotRegexp
	}
	return m.Matches("")
}

// exceptions returns the series on which m decides otherwise than on a series
// without its label. A matcher and its negation have the same exceptions.
func (r *Reader) exceptions(m *labels.Matcher) (*roaring.Bitmap, error) {
	key := matcherKey{m.Name, m.Value, m.Type == labels.MatchRegexp || m.Type == labels.MatchNotRegexp}
	reserved := m.Name == BucketLabel || m.Name == WhereLabel
	if !reserved && !key.regexp && m.Value != "" {
		return r.union(r.appendPair(nil, r.pairsOf(m.Name), m.Value))
	}

	if m.Name == WhereLabel && m.Type != labels.MatchEqual {
		return r.reserved(m)
	}
	r.mu.Lock()
	found := r.matched[key]
	r.mu.Unlock()
	if found != nil {
		return found, nil
	}
	var err error
	if reserved {
		found, err = r.reserved(m)
	} else {
		found, err = r.union(r.exceptionalPairs(m))
	}
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.matched = withRoom(r.matched, maxCachedMatchers)
	r.matched[matcherKey{strings.Clone(key.name), strings.Clone(key.value), key.regexp}] = found
	return found, nil
}

// withRoom returns a cache, which may be nil, with room for another entry within a limit.
func withRoom[K comparable, V []string | *roaring.Bitmap](cache map[K]V, limit int) map[K]V {
	if cache == nil {
		return map[K]V{}
	}
	for victim := range cache {
		if len(cache) < limit {
			break
		}
		delete(cache, victim)
	}
	return cache
}

// exceptionalPairs looks alternations and prefixes up, and tests each value otherwise.
func (r *Reader) exceptionalPairs(m *labels.Matcher) []int {
	var found []int
	pairs, absent := r.pairsOf(m.Name), m.Matches("")
	if m.GetRegexString() == ".*" {
		return nil
	}
	if set := m.SetMatches(); len(set) > 0 && !slices.Contains(set, "") {
		for _, value := range set {
			found = r.appendPair(found, pairs, value)
		}
		return found
	}
	if prefix := m.Prefix(); prefix != "" {
		pairs.lo = r.seek(pairs, prefix)
		pairs.hi = pairs.lo + sort.Search(pairs.hi-pairs.lo, func(i int) bool { return !strings.HasPrefix(r.value(pairs.lo+i), prefix) })
	}
	return r.pairsWhere(pairs, func(value string) bool { return m.Matches(value) != absent })
}

func (r *Reader) pairsWhere(pairs pairRange, accept func(value string) bool) []int {
	var found []int
	for pair := pairs.lo; pair < pairs.hi; pair++ {
		if accept(r.value(pair)) {
			found = append(found, pair)
		}
	}
	return found
}

// seek returns the first of pairs whose value is not less than the given one.
func (r *Reader) seek(pairs pairRange, value string) int {
	return pairs.lo + sort.Search(pairs.hi-pairs.lo, func(i int) bool { return r.value(pairs.lo+i) >= value })
}

// appendPair appends the one of pairs that has the given value, if any does.
func (r *Reader) appendPair(dst []int, pairs pairRange, value string) []int {
	if pair := r.seek(pairs, value); pair < pairs.hi && r.value(pair) == value {
		return append(dst, pair)
	}
	return dst
}

// union returns the series that have any of the pairs. It may alias the index.
func (r *Reader) union(pairs []int) (*roaring.Bitmap, error) {
	var few []uint32
	var bitmaps []*roaring.Bitmap
	for _, pair := range pairs {
		ids, bitmap, err := r.posting(pair)
		if err != nil {
			return nil, err
		}
		if bitmap != nil {
			bitmaps = append(bitmaps, bitmap)
		}
		for id := range ids.all {
			few = append(few, uint32(id))
		}
	}
	if len(few) > 0 || len(bitmaps) == 0 {
		slices.Sort(few)
		bitmaps = append(bitmaps, roaring.BitmapOf(few...))
	}
	if len(bitmaps) == 1 {
		return bitmaps[0], nil
	}
	return roaring.FastOr(bitmaps...), nil
}

// posting returns a pair's series, in one form or the other.
func (r *Reader) posting(pair int) (gaps, *roaring.Bitmap, error) {
	data := r.postings.at(pair)
	if data[0] == postingsGaps {
		return data[1:], nil, nil
	}
	bitmap := roaring.New()
	if _, err := bitmap.FromUnsafeBytes(data[5:]); err != nil {
		return nil, nil, fmt.Errorf("postings: %w: %w", codec.ErrCorrupt, err)
	}
	return nil, bitmap, nil
}
