package downsample

import (
	"math"
	"sort"
	"time"
)

// Widths of the stored rollups, in milliseconds.
const (
	Hour = 60 * 60 * 1000
	Day  = 24 * Hour
)

// Never and Forever lie beyond every sample, yet leave room for arithmetic.
const (
	Never   = math.MinInt64 / 4
	Forever = math.MaxInt64 / 4
)

// Floor rounds t down to a multiple of width.
func Floor(t, width int64) int64 {
	rest := t % width
	if rest < 0 {
		rest += width
	}
	return t - rest
}

// Ceil rounds t up to a multiple of width: the end of the row that holds t.
func Ceil(t, width int64) int64 { return Floor(t+width-1, width) }

// FormatSecond spells t to the second, in UTC, for a message.
func FormatSecond(t int64) string { return time.UnixMilli(t).UTC().Format(time.RFC3339) }

// A Span is the times after Lo, up to and including Hi.
type Span struct {
	Lo int64 `json:"after"`
	Hi int64 `json:"through"`
}

// Always holds every sample.
var Always = Span{Never, Forever}

// Closed returns the span of the times from first to last, both included.
func Closed(first, last int64) Span {
	return Span{min(max(first, Never), Forever) - 1, min(max(last, Never), Forever)}
}

// Empty reports whether the span holds no time.
func (s Span) Empty() bool { return s.Lo >= s.Hi }

// Contains reports whether t lies in the span.
func (s Span) Contains(t int64) bool { return s.Lo < t && t <= s.Hi }

// Intersect returns the times in both spans.
func (s Span) Intersect(o Span) Span { return Span{max(s.Lo, o.Lo), min(s.Hi, o.Hi)} }

// Overlaps reports whether any time lies in both spans.
func (s Span) Overlaps(o Span) bool { return !s.Intersect(o).Empty() }

// Hull returns the shortest span that holds both.
func (s Span) Hull(o Span) Span {
	switch {
	case s.Empty():
		return o
	case o.Empty():
		return s
	}
	return Span{min(s.Lo, o.Lo), max(s.Hi, o.Hi)}
}

// Widen moves both ends outwards to multiples of width.
func (s Span) Widen(width int64) Span { return Span{Floor(s.Lo, width), Ceil(s.Hi, width)} }

// Within returns those of spans, which are disjoint and ascend, that overlap s.
func (s Span) Within(spans []Span) []Span {
	spans = spans[sort.Search(len(spans), func(i int) bool { return spans[i].Hi > s.Lo }):]
	return spans[:sort.Search(len(spans), func(i int) bool { return spans[i].Lo >= s.Hi })]
}

// CutFrom returns what is left of spans, which are disjoint and ascend, without s.
func (s Span) CutFrom(spans []Span) []Span {
	if s.Empty() {
		return spans
	}
	left := make([]Span, 0, len(spans)+1)
	for _, span := range spans {
		for _, side := range [...]Span{{span.Lo, min(span.Hi, s.Lo)}, {max(span.Lo, s.Hi), span.Hi}} {
			if !side.Empty() {
				left = append(left, side)
			}
		}
	}
	return left
}

// A Run is the rows from Lo up to but not including Hi.
type Run struct{ Lo, Hi int32 }

// Run returns the times, which ascend, that lie in the span.
func (s Span) Run(times []int64) Run {
	lo := Seek(times, 0, s.Lo)
	return Run{int32(lo), int32(Seek(times, lo, s.Hi))}
}

// Seek returns the position of the first of times, at or past from, that is
// later than t. It is quickest when that lies close.
func Seek(times []int64, from int, t int64) int {
	for range 3 {
		if from == len(times) || times[from] > t {
			return from
		}
		from++
	}
	stride := 8
	for ; from+stride < len(times) && times[from+stride-1] <= t; stride *= 2 {
		from += stride
	}
	for end := min(from+stride, len(times)); from < end; {
		if middle := int(uint(from+end) / 2); times[middle] <= t {
			from = middle + 1
		} else {
			end = middle
		}
	}
	return from
}

// AppendRuns appends a run for each aligned span of the given width that holds any of times.
func AppendRuns(dst []Run, times []int64, width int64) []Run {
	for lo := 0; lo < len(times); {
		hi := Seek(times, lo, Ceil(times[lo], width))
		dst = append(dst, Run{int32(lo), int32(hi)})
		lo = hi
	}
	return dst
}
