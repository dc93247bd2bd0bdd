package ingest

import (
	"slices"
	"sync"
	"time"

	"github.com/rollcall-tsdb/rollcall/downsample"
	"github.com/rollcall-tsdb/rollcall/tsdb/ledger"
)

// What is known of a target is shared by all batches at once, since two replicas'
// first requests may well be read together. Each batch commits what it has seen.

const (
	// failover is how far ahead, by sample time, a standby must be to take over.
	failover = 30 * 1000
	maxLeap  = 5 * 60 * 1000
	// A target is unbroken while its samples are no further apart than this,
	// which allows for the longest scrape interval that PromQL's look-back suits.
	maxScrapeGap = 130 * 1000
	// newborn is how long a target must have been unbroken for a counter that it
	// had not shown to be new, and how recent a start time must be to say the same.
	newborn = 5 * 60 * 1000
	// memory is how long a counter's input or a target is remembered at least.
	memory     = 25 * time.Hour
	targetRoom = 1_000_000
)

// A pair is the replicas that scrape one target, of which one is followed.
type pair struct {
	mu sync.Mutex
	// The key is for newest, and its children for the last few reigns.
	key      ledger.Key
	children [3]ledger.Key
	newest   int64
	reigns   []reign
}

func newPair(key ledger.Key) *pair {
	return &pair{key: key, children: [...]ledger.Key{key.Child(0), key.Child(1), key.Child(2)}}
}

// A reign is the times, from one on, whose samples come from one replica. It ends a
// failover before the next begins: replicas' readings that close may be out of order.
type reign struct {
	replica uint64 // a hash of its name
	from    int64
}

// maxReigns bounds how far back a lagging sender's samples are still taken.
const maxReigns = 16

// accepts reports whether a replica's sample at t is the one to keep.
func (p *pair) accepts(replica uint64, t, now int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	// One sample from the future must not keep the standby out until then. A sender whose
	// clock is simply ahead is told from it by getting there step by step.
	isWild := t > max(now, p.newest)+maxLeap
	switch n := len(p.reigns); {
	case n == 0:
		p.reigns = append(p.reigns, reign{replica, downsample.Never})
	case replica != p.reigns[n-1].replica && t >= p.newest+failover && !isWild:
		p.reigns = append(p.reigns[max(0, n+1-maxReigns):], reign{replica, p.newest + failover})
	}
	through := int64(downsample.Forever)
	for _, r := range slices.Backward(p.reigns) {
		if t >= r.from {
			accepted := r.replica == replica && t <= through
			if accepted && !isWild {
				p.newest = max(p.newest, t)
			}
			return accepted
		}
		through = r.from - failover
	}
	return false
}

func (p *pair) follows(replica uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.reigns) == 0 || p.reigns[len(p.reigns)-1].replica == replica
}

func (p *pair) load(recall func(ledger.Key) (ledger.Value, bool)) {
	newest, _ := recall(p.key)
	p.newest = int64(newest[0])
	for _, key := range slices.Backward(p.children[:]) {
		if v, ok := recall(key); ok {
			p.reigns = append(p.reigns, reign{v[0], int64(v[1])})
		}
	}
}

func (p *pair) save(l *ledger.Ledger, limit int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := l.Set(p.key, ledger.Value{uint64(p.newest)}, memory, limit)
	for age := 1; age <= len(p.children) && age <= len(p.reigns) && err == nil; age++ {
		r := p.reigns[len(p.reigns)-age]
		err = l.Set(p.children[age-1], ledger.Value{r.replica, uint64(r.from)}, memory, limit)
	}
	return err
}

// A witness knows when a job and instance has been sending, under the present rules.
type witness struct {
	mu  sync.Mutex
	key ledger.Key
	// unbroken are the latest stretches of samples, in order, from first to last.
	unbroken []stretch
	// Samples before watchedAfter prove nothing.
	watchedAfter int64
}

type stretch struct{ first, last int64 }

const maxStretches = 16

// saw notes a sample at t.
func (w *witness) saw(t int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if t < w.watchedAfter {
		return
	}
	at := len(w.unbroken)
	for at > 0 && w.unbroken[at-1].last+maxScrapeGap >= t {
		at--
	}
	if at == len(w.unbroken) || t < w.unbroken[at].first-maxScrapeGap {
		w.unbroken = slices.Insert(w.unbroken, at, stretch{t, t})
		w.unbroken = slices.Delete(w.unbroken, 0, max(0, len(w.unbroken)-maxStretches))
		return
	}
	s := &w.unbroken[at]
	s.first, s.last = min(s.first, t), max(s.last, t)
	if at+1 < len(w.unbroken) && w.unbroken[at+1].first-maxScrapeGap <= s.last {
		s.last = w.unbroken[at+1].last
		w.unbroken = slices.Delete(w.unbroken, at+1, at+2)
	}
}

// missed notes that a sample at t went unremembered, so that its series may be older than it will seem.
func (w *witness) missed(t int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n := len(w.unbroken); n > 0 {
		t = max(t, w.unbroken[n-1].last)
	}
	w.unbroken, w.watchedAfter = append(w.unbroken[:0], stretch{t, t}), t
}

// watched reports whether the target was unbroken for long enough before t.
func (w *witness) watched(t int64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.unbroken, func(s stretch) bool { return s.first <= t-newborn && t <= s.last })
}

func (w *witness) load(recall func(ledger.Key) (ledger.Value, bool)) {
	if v, ok := recall(w.key); ok {
		w.unbroken = []stretch{{int64(v[0]), int64(v[1])}}
	}
}

func (w *witness) save(l *ledger.Ledger, limit int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	latest := w.unbroken[len(w.unbroken)-1]
	return l.Set(w.key, ledger.Value{uint64(latest.first), uint64(latest.last)}, memory, limit)
}

// A target is a pair or a witness.
type target interface {
	load(recall func(ledger.Key) (ledger.Value, bool))
	save(l *ledger.Ledger, limit int) error
}

// An origin is where a series' samples come from.
type origin struct {
	pair    *pair // nil without a replica label
	replica uint64
	witness *witness // nil without counter rules, or if its samples say nothing of the target
	// isUp is set for the series that says whether a scrape worked.
	isUp bool
}

// targets holds the targets in use, and the origin of each known spelling.
// Both are aged in two generations, so that what has stopped is forgotten.
type targets struct {
	mu       sync.RWMutex
	origins  map[uint64]origin
	now, old map[ledger.Key]target
	agedAt   time.Time
}

// age starts a generation each hour, or sooner if this one outgrows what so many series need.
func (ts *targets) age(now time.Time, series int) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.now == nil || now.Sub(ts.agedAt) > time.Hour || len(ts.origins)/2 > series || len(ts.now) > series/8 {
		ts.origins, ts.now, ts.old, ts.agedAt = map[uint64]origin{}, map[ledger.Key]target{}, ts.now, now
	}
}

// find returns the target with a key. A new one comes from create.
func (ts *targets) find(key ledger.Key, create func() target) target {
	ts.mu.RLock()
	found := ts.now[key]
	ts.mu.RUnlock()
	if found != nil {
		return found
	}
	fresh := create()
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.now[key] == nil {
		if ts.now[key] = ts.old[key]; ts.now[key] == nil {
			ts.now[key] = fresh
		}
	}
	return ts.now[key]
}
