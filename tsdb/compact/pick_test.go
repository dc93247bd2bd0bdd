package compact_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/block"
	"github.com/rollcall-tsdb/rollcall/tsdb/compact"
)

const (
	minute = 60_000
	hour   = downsample.Hour
	day    = downsample.Day
	epoch  = 620*32*day + 5*day
)

// A shelf holds blocks that have only their Meta, and merges what Pick picks.
type shelf struct {
	t      *testing.T
	now    int64
	blocks []*block.Block
	// seals are the blocks, as they were sealed, that each block is made of.
	seals map[*block.Block][]*block.Block

	layer             uint64
	sealed, rewritten int64
	most              int
}

func newShelf(t *testing.T) *shelf {
	return &shelf{t: t, now: epoch, seals: map[*block.Block][]*block.Block{}}
}

// seal adds a layer with so many bytes in each partition of a span.
func (s *shelf) seal(span downsample.Span, bytes int64) {
	for s.layer++; !span.Empty(); span.Lo = compact.Partition(span.Lo + 1).Hi {
		b := &block.Block{Meta: block.Meta{Layer: s.layer, Span: span.Intersect(compact.Partition(span.Lo + 1)), SealedAt: s.now, RawBytes: bytes}}
		s.blocks, s.seals[b], s.sealed = append(s.blocks, b), []*block.Block{b}, s.sealed+bytes
	}
}

func (s *shelf) wait(d int64) {
	for end := s.now + d; s.now < end; {
		s.now, s.most = min(end, s.now+20*minute), max(s.most, len(s.blocks))
		for left := 2 * len(s.blocks); ; left-- {
			picked := compact.Pick(s.blocks, s.now)
			if picked == nil {
				break
			}
			if left == 0 {
				s.t.Fatal("Pick does not converge")
			}
			s.merge(picked)
		}
	}
}

func byLayer(a, b *block.Block) int { return cmp.Compare(a.Layer, b.Layer) }

func (s *shelf) merge(picked []*block.Block) {
	merged := &block.Block{Meta: block.Meta{Compacted: true}}
	for _, b := range picked {
		merged.Span, merged.RawBytes = merged.Span.Hull(b.Span), merged.RawBytes+b.RawBytes
		merged.Layer, merged.SealedAt = max(merged.Layer, b.Layer), max(merged.SealedAt, b.SealedAt)
		s.seals[merged] = append(s.seals[merged], s.seals[b]...)
	}
	if !slices.IsSortedFunc(picked, byLayer) || merged.Span.Lo < compact.Partition(merged.Span.Hi).Lo {
		s.t.Fatalf("the blocks picked for %v are out of order or cross a partition", merged.Span)
	}
	s.blocks = slices.DeleteFunc(s.blocks, func(b *block.Block) bool { return slices.Contains(picked, b) })
	for _, other := range s.blocks {
		if other.Span.Overlaps(merged.Span) {
			s.checkWinners(merged, other)
		}
	}
	s.blocks, s.rewritten = append(s.blocks, merged), s.rewritten+merged.RawBytes
	slices.SortStableFunc(s.blocks, byLayer)
}

func (s *shelf) checkWinners(a, b *block.Block) {
	for _, x := range s.seals[a] {
		for _, y := range s.seals[b] {
			if x.Span.Overlaps(y.Span) && byLayer(x, y) != byLayer(a, b) {
				s.t.Fatalf("a merge reverses layers %d and %d in %v", x.Layer, y.Layer, x.Span.Intersect(y.Span))
			}
		}
	}
}

// expect checks the most blocks that there were and how often a byte was rewritten, and that all settles in the end.
func (s *shelf) expect(most int, rewrites float64) {
	s.wait(40 * day)
	got := float64(s.rewritten) / float64(s.sealed)
	s.t.Logf("at most %d blocks; a byte is rewritten %.1f times", s.most, got)
	if s.most > most || got > rewrites {
		s.t.Errorf("want at most %d blocks and %v rewrites", most, rewrites)
	}
	if want := len(compact.Partitions(s.blocks)); len(s.blocks) != want {
		s.t.Errorf("%d blocks are left in %d partitions", len(s.blocks), want)
	}
}

func TestHourlySealsMakeFewBlocksAndRewrites(t *testing.T) {
	for name, c := range map[string]struct {
		// lag is how much older than the hour its oldest sample is.
		lag      func(*rand.Rand) int64
		rewrites float64
	}{
		"punctual":            {func(*rand.Rand) int64 { return 0 }, 4},
		"minutes late":        {func(r *rand.Rand) int64 { return r.Int64N(10 * minute) }, 5},
		"a sender 3h behind":  {func(*rand.Rand) int64 { return 3 * hour }, 7},
		"a sender 3d behind":  {func(*rand.Rand) int64 { return 3 * day }, 10},
		"a straggler a day":   {func(r *rand.Rand) int64 { return r.Int64N(24) / 23 * r.Int64N(20*day) }, 12},
		"stragglers any time": {func(r *rand.Rand) int64 { return r.Int64N(20 * day) }, 12},
	} {
		t.Run(name, func(t *testing.T) {
			s, r := newShelf(t), rand.New(rand.NewPCG(1, 0))
			s.wait(minute)
			for range 100 * 24 {
				s.wait(hour)
				// The hour's samples lie in one block, and only the late ones in any other.
				span := downsample.Span{Lo: s.now - hour - c.lag(r), Hi: s.now}
				bulk := span.Intersect(downsample.Span{Lo: compact.Partition(s.now - hour/2).Lo, Hi: s.now - minute})
				s.seal(downsample.Span{Lo: span.Lo, Hi: bulk.Lo}, 1)
				s.seal(bulk, 1000)
			}
			s.expect(32, c.rewrites)
		})
	}
}

func TestBackfillMakesFewBlocksAndRewrites(t *testing.T) {
	const seals = 360
	for name, part := range map[string]func(i int64) downsample.Span{
		"oldest first": func(i int64) downsample.Span { return downsample.Span{Lo: i * 6 * hour, Hi: (i + 1) * 6 * hour} },
		"newest first": func(i int64) downsample.Span {
			return downsample.Span{Lo: 90*day - (i+1)*6*hour, Hi: 90*day - i*6*hour}
		},
		"series by series": func(int64) downsample.Span { return downsample.Span{Hi: 90 * day} },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShelf(t)
			for i := range int64(seals) {
				s.seal(part(i), 1000)
				s.wait(minute / 2)
			}
			s.expect(seals/2, 4)
		})
	}
}

func TestMergingKeepsTheNewestWriteOnTop(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s, r := newShelf(t), rand.New(rand.NewPCG(seed, 0))
			upTo := func(limit int64) int64 { return 1 + r.Int64N(limit>>r.IntN(12)) }
			for range 150 {
				end := s.now - upTo(60*day)
				s.seal(downsample.Span{Lo: end - upTo(20*day), Hi: end}, upTo(1<<20))
				s.wait(upTo(day))
			}
			s.expect(32, 12)
		})
	}
}
