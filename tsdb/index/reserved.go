package index

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/zeebo/xxh3"
)

const (
	// WhereLabel is the matcher that compares a label as a number.
	WhereLabel = "__where__"
	// BucketLabel is the matcher on a series' stable hash bucket.
	BucketLabel = "__bucket__"
	// NumBuckets is how many values BucketLabel has.
	NumBuckets = 1024
)

// ErrBadMatcher marks a matcher that cannot be answered.
var ErrBadMatcher = errors.New("bad matcher")

// A Where is a range of numbers that a label must lie in.
type Where struct {
	Label  string
	bounds []bound
}

// A bound is "label op limit".
type bound struct {
	below, orEqual bool
	limit          float64
}

var comparison = regexp.MustCompile(`[<>]=?`)

// ParseWhere reads a matcher on WhereLabel: "LABEL op N" or "N op LABEL op N".
func ParseWhere(m *labels.Matcher) (Where, error) {
	bad := func(why string) (Where, error) { return Where{}, fmt.Errorf("%w %s: %s", ErrBadMatcher, m, why) }
	if m.Type != labels.MatchEqual {
		return bad("only = can be used with " + WhereLabel)
	}
	ops, terms := comparison.FindAllString(m.Value, 3), comparison.Split(m.Value, 4)
	if len(ops) != 1 && len(ops) != 2 {
		return bad(`want "LABEL op N" or "N op LABEL op N", with <, <=, > or >=`)
	}
	where := Where{Label: strings.TrimSpace(terms[len(ops)-1])}
	if name, err := strconv.Unquote(where.Label); err == nil && name != "" {
		where.Label = name // as PromQL spells one with a dot
	} else if _, isNumber := parseNumber(where.Label); isNumber || where.Label == "" {
		return bad(fmt.Sprintf("want a label name in place of %q", where.Label))
	}
	for i, op := range ops {
		text, mirrored := terms[len(ops)], i < len(ops)-1
		if mirrored {
			text = terms[0]
		}
		limit, ok := parseNumber(strings.TrimSpace(text))
		if !ok {
			return bad(fmt.Sprintf("%q is not a number", strings.TrimSpace(text)))
		}
		where.bounds = append(where.bounds, bound{below: (op[0] == '<') != mirrored, orEqual: len(op) == 2, limit: limit})
	}
	return where, nil
}

// parseNumber leaves out Go's own spellings, in which 2024_01 and 0x1p4 are numbers.
func parseNumber(text string) (float64, bool) {
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && !math.IsNaN(n) && !strings.ContainsAny(text, "_xX")
}

// Matches reports whether a label's value is a number in the range.
func (w Where) Matches(value string) bool {
	n, ok := parseNumber(value)
	for _, b := range w.bounds {
		if n == b.limit {
			ok = ok && b.orEqual
		} else {
			ok = ok && (n < b.limit) == b.below
		}
	}
	return ok
}

// Bucket returns the hash bucket of a label set. It is part of the storage
// format: users rely on a bucket holding the same series tomorrow.
func Bucket(set []byte) uint16 { return uint16(xxh3.Hash(set) % NumBuckets) }

func (r *Reader) hashBuckets() []uint16 {
	buckets := make([]uint16, r.Len())
	var set []byte
	for id := range buckets {
		set = set[:0]
		r.EachLabel(uint32(id), func(name, value string) {
			if name != KindLabel {
				set = AppendPair(set, name, value)
			}
		})
		buckets[id] = Bucket(set)
	}
	return buckets
}

// predicate returns the label that m tests, and the test.
func predicate(m *labels.Matcher) (string, func(value string) bool, error) {
	if m.Name != WhereLabel {
		return m.Name, m.Matches, nil
	}
	where, err := ParseWhere(m)
	return where.Label, where.Matches, err
}

// reserved is exceptions for a matcher on WhereLabel or BucketLabel.
func (r *Reader) reserved(m *labels.Matcher) (*roaring.Bitmap, error) {
	name, matches, err := predicate(m)
	if err != nil {
		return nil, err
	}
	if name != BucketLabel {
		return r.union(r.pairsWhere(r.pairsOf(name), matches))
	}
	var exceptional [NumBuckets]bool
	for bucket := range exceptional {
		exceptional[bucket] = matches(strconv.Itoa(bucket)) != MatchesAbsent(m)
	}
	found := roaring.New()
	for id, bucket := range r.buckets() {
		if exceptional[bucket] {
			found.AddInt(id)
		}
	}
	return found, nil
}

// Matches reports whether one label set satisfies every matcher, as Select would.
func Matches(set []byte, matchers []*labels.Matcher) bool {
	for _, m := range matchers {
		label, matches, err := predicate(m)
		if err != nil {
			return false
		}
		found := Value(set, label)
		if label == BucketLabel {
			found = strconv.Itoa(int(Bucket(WithoutKind(nil, set))))
		}
		if !matches(found) {
			return false
		}
	}
	return true
}
