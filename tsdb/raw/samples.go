// Package raw holds one series' samples in decoded form, as the head and
// blocks hand them to queries and to each other.
//
// Every sample has a time and a float. The few that carry more (a start time,
// a native histogram, an exemplar's labels, an event's hashes) have it in side
// columns that otherwise stay empty. A histogram's float is its count, so that
// times, stale markers and rollups work alike for both types.
package raw

import (
	"github.com/rollcall-tsdb/rollcall/downsample"
)

// Samples are the samples of one series. After Pad, each side column is empty or as long as T.
type Samples struct {
	T []int64
	V []float64

	Start []int64     // 0 where unknown
	H     []Histogram // zero where the sample is a float
	Notes [][]byte    // a sample's version, an exemplar's labels, or an event's hashes

	// MayBeStale is false if no value is a stale marker.
	MayBeStale bool
}

// Len returns the number of samples.
func (s *Samples) Len() int { return len(s.T) }

// Whole returns the run of all samples.
func (s *Samples) Whole() downsample.Run { return downsample.Run{Hi: int32(s.Len())} }

// Reset removes all samples and keeps their space.
func (s *Samples) Reset() {
	*s = Samples{s.T[:0], s.V[:0], s.Start[:0], s.H[:0], s.Notes[:0], false}
}

// Put sets column[at], which lies past its end, and zeroes what it skips.
func Put[T any](column []T, at int, v T) []T {
	return append(append(column, make([]T, at-len(column))...), v)
}

// Pad brings the side columns that are in use to full length.
func (s *Samples) Pad() {
	s.Start, s.H, s.Notes = pad(s.Start, s.Len()), pad(s.H, s.Len()), pad(s.Notes, s.Len())
}

func pad[T any](column []T, n int) []T {
	if len(column) == 0 {
		return column
	}
	return append(column, make([]T, n-len(column))...)
}

// Slice returns the samples of a run, without copying them.
func (s *Samples) Slice(run downsample.Run) Samples {
	return Samples{s.T[run.Lo:run.Hi], s.V[run.Lo:run.Hi], slice(s.Start, run), slice(s.H, run), slice(s.Notes, run), s.MayBeStale}
}

func slice[T any](column []T, run downsample.Run) []T {
	if len(column) == 0 {
		return nil
	}
	return column[run.Lo:run.Hi]
}

// Append appends the samples of src[run].
func (s *Samples) Append(src *Samples, run downsample.Run) {
	n, part := s.Len(), src.Slice(run)
	s.T, s.V = append(s.T, part.T...), append(s.V, part.V...)
	s.Start, s.H, s.Notes = appendAt(s.Start, n, part.Start), appendAt(s.H, n, part.H), appendAt(s.Notes, n, part.Notes)
	s.MayBeStale = s.MayBeStale || src.MayBeStale
	s.Pad()
}

func appendAt[T any](column []T, at int, more []T) []T {
	if len(more) == 0 {
		return column
	}
	return append(Put(column, at, more[0]), more[1:]...)
}

// AddUp merges other samples in, adding their values where the times are the same.
func (s *Samples) AddUp(other *Samples) {
	s.Append(other, other.Whole())
	s.Sort(KeepAll)
	for i := 1; i < s.Len(); i++ {
		if s.T[i] == s.T[i-1] {
			s.V[i] += s.V[i-1]
		}
	}
	s.Sort(LastWins)
}
