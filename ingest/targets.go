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
	// A target is unbroken while its samples are no further apart than this,
	// which allows for the longest scrape interval that PromQL's look-back suits.
	maxScrapeGap = 130 * 1000
	// newborn is how long a target must have been unbroken for a counter that it
	// had not shown to be new, and how recent a start time must be to say the same.
	newborn = 5 * 60 * 1000
	// memory is how long a counter's input or a target is remembered at least.
	memory = 25 * time.Hour
)

// A pair is the replicas that scrape one target, of which one is followed.
type pair struct {
	mu   sync.Mutex
	keys [2]ledger.Key
	// Replicas are hashes of their names. The leader's samples count after
	// handover, and those of the one before it up to then.
	leader, previous uint64
	newest, handover int64
}

// accepts reports whether a replica's sample at t is the one to keep.
func (p *pair) accepts(replica uint64, t int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.leader == 0:
		p.leader, p.newest, p.handover = replica, t, downsample.Never
	case replica != p.leader && t >= p.newest+failover:
		p.previous, p.leader, p.handover = p.leader, replica, p.newest
	}
	if t <= p.handover {
		return replica == p.previous
	}
	if replica == p.leader {
		p.newest = max(p.newest, t)
	}
	return replica == p.leader
}

func (p *pair) follows(replica uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leader == replica || p.leader == 0
}

func (p *pair) load(recall func(ledger.Key) (ledger.Value, bool)) {
	replicas, _ := recall(p.keys[0])
	if times, ok := recall(p.keys[1]); ok {
		p.leader, p.previous, p.newest, p.handover = replicas[0], replicas[1], int64(times[0]), int64(times[1])
	}
}

func (p *pair) save(l *ledger.Ledger, limit int) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := l.Set(p.keys[0], ledger.Value{p.leader, p.previous}, memory, limit); err != nil {
		return err
	}
	return l.Set(p.keys[1], ledger.Value{uint64(p.newest), uint64(p.handover)}, memory, limit)
}

// A witness knows when a job and instance has been sending, under the present rules.
type witness struct {
	mu  sync.Mutex
	key ledger.Key
	// unbroken are the latest stretches of samples, in order, from first to last.
	unbroken []stretch
}

type stretch struct{ first, last int64 }

const maxStretches = 16

// saw notes a sample at t.
func (w *witness) saw(t int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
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

func (ts *targets) age(now time.Time) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.now == nil || now.Sub(ts.agedAt) > time.Hour {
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
