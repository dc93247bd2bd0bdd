package ingest

import (
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	// Each format keeps its own, so that one broken sender does not hide those of other kinds.
	maxRecentRefusals = 20
	maxKeptReason     = 1 << 10
)

// A Refusal stands for writes that were refused for the same reasons, but for the numbers in them.
type Refusal struct {
	Time     time.Time // of the latest
	Protocol string
	Writes   int
	// Samples is 0 for writes that failed as a whole.
	Samples int
	// Reasons are the latest's, as in its [Result], and so hold no folded value.
	Reasons []string
	// gist is the reasons without their digits, since times and line numbers differ in every write.
	gist string
}

type recentRefusals struct {
	mu   sync.Mutex
	list []Refusal // oldest first
}

func (r *recentRefusals) add(samples int, reasons []string) {
	next := Refusal{Time: time.Now(), Writes: 1, Samples: samples}
	for _, reason := range reasons {
		kept := strings.Clone(reason[:min(len(reason), maxKeptReason)])
		next.Reasons = append(next.Reasons, strings.ToValidUTF8(kept, "\uFFFD"))
	}
	next.gist = strings.Join(strings.FieldsFunc(strings.Join(next.Reasons, "\n"), unicode.IsDigit), "0")
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.list, func(old Refusal) bool { return old.gist == next.gist }); i >= 0 {
		next.Writes += r.list[i].Writes
		next.Samples += r.list[i].Samples
		r.list = slices.Delete(r.list, i, i+1)
	} else if len(r.list) == maxRecentRefusals {
		r.list = slices.Delete(r.list, 0, 1)
	}
	r.list = append(r.list, next)
}

// RecentRefusals returns the last few refusals of each format, newest first. They are kept in memory only.
func (in *Ingester) RecentRefusals() []Refusal {
	var all []Refusal
	for i := range in.sources {
		src := &in.sources[i]
		src.recent.mu.Lock()
		for _, refusal := range slices.Backward(src.recent.list) {
			refusal.Protocol = src.protocol
			all = append(all, refusal)
		}
		src.recent.mu.Unlock()
	}
	slices.SortStableFunc(all, func(a, b Refusal) int { return b.Time.Compare(a.Time) })
	return all
}
