package ledger

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var epoch = time.Unix(1_700_000_000, 0)

// Expiry is rounded up by less than this.
const slack = 4 * time.Second

// keyOf spreads numbers over few shards, so that they collide and grow.
func keyOf(n int) Key { return NewKey(uint64(n%3)<<56|uint64(n)<<1, uint64(n)*0x9e3779b97f4a7c15>>32) }

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A folder is what a store keeps of a ledger.
type folder struct{ checkpoints, log [][]byte }

func (f *folder) seal(l *Ledger, now time.Time) {
	entries, whole := l.Checkpoint(now)
	if whole {
		f.checkpoints = nil
	}
	f.checkpoints, f.log = append(f.checkpoints, entries), nil
}

func (f *folder) open(t *testing.T, now time.Time) *Ledger {
	l := new(Ledger)
	for _, checkpoint := range f.checkpoints {
		mustSucceed(t, l.Load(checkpoint, now))
	}
	for _, entries := range f.log {
		mustSucceed(t, l.Replay(entries, now))
	}
	return l
}

type remembered struct {
	value Value
	until time.Time
}

// transact makes random changes to a ledger and to its model, in which odd numbers are marks.
func transact(t *testing.T, r *rand.Rand, l *Ledger, model map[int]remembered, now time.Time) {
	for range r.IntN(30) {
		n := r.IntN(300)
		ttl, was := time.Duration(1+n%7)*100*time.Second, model[n]
		var isThere bool
		if n%2 == 1 {
			isNew, err := l.Mark(keyOf(n), ttl, 1000)
			if mustSucceed(t, err); isNew {
				model[n] = remembered{until: now.Add(ttl)}
			}
			isThere = !isNew
		} else {
			var got Value
			if got, isThere = l.Get(keyOf(n)); isThere && got != was.value {
				t.Fatalf("key %d has %v, want %v", n, got, was.value)
			}
			model[n] = remembered{Value{r.Uint64(), r.Uint64()}, now.Add(ttl)}
			mustSucceed(t, l.Set(keyOf(n), model[n].value, ttl, 1000))
		}
		if isThere && now.After(was.until.Add(slack)) || !isThere && !now.After(was.until) {
			t.Fatalf("at %v key %d, kept until %v, is there: %t", now, n, was.until, isThere)
		}
	}
}

func TestALedgerIsAMapWhoseEntriesExpire(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, l, model, now := rand.New(rand.NewPCG(seed, 0)), new(Ledger), map[int]remembered{}, epoch
			var f folder
			for range 500 {
				now = now.Add(time.Duration(r.IntN(20_000)) * time.Millisecond)
				before := maps.Clone(model)
				l.Begin(now)
				if transact(t, r, l, model, now); r.IntN(4) == 0 {
					l.Rollback()
					model = before
				}
				f.log = append(f.log, slices.Clone(l.Entries()))
				switch r.IntN(20) {
				case 0, 1:
					f.seal(l, now)
				case 2:
					l = f.open(t, now)
				case 3:
					now = now.Add(10 * time.Minute)
				}
			}
		})
	}
}

func TestAFullLedgerRefusesOnlyNewKeysUntilSomeExpire(t *testing.T) {
	const limit = 100
	var l Ledger
	add := func(n int) (markErr, setErr error) {
		_, markErr = l.Mark(keyOf(n), time.Hour, limit)
		return markErr, l.Set(keyOf(n), Value{}, time.Hour, limit)
	}
	// Neither what was rolled back nor what has expired takes room.
	for round, after := range []time.Duration{0, time.Minute, time.Hour + 2*time.Minute} {
		l.Begin(epoch.Add(after))
		for n := range 2 * limit {
			mustSucceed(t, errors.Join(add(1000*round+n%limit)))
		}
		if markErr, setErr := add(-1); !errors.Is(markErr, ErrFull) || !errors.Is(setErr, ErrFull) {
			t.Fatalf("past the limit: got %v and %v", markErr, setErr)
		}
		if round == 0 {
			l.Rollback()
		}
	}
}

func TestMemoryAndCheckpointsStayLevel(t *testing.T) {
	const hourly, hours = 500, 5
	l, f := new(Ledger), folder{}
	for hour := range 200 {
		now := epoch.Add(time.Duration(hour) * time.Hour)
		l.Begin(now)
		for n := range hourly {
			_, err := l.Mark(keyOf(hour*hourly+n), hours*time.Hour-time.Minute, 1<<30)
			mustSucceed(t, errors.Join(err, l.Set(keyOf(n), Value{uint64(hour)}, time.Hour, 1<<30)))
		}
		if f.seal(l, now); hour%7 == 0 {
			l = f.open(t, now)
		}
		const live = hourly * (hours*markSize + valueSize)
		if marks, _ := l.Len(); marks > 2*hourly*hours || len(slices.Concat(f.checkpoints...)) > 5*live {
			t.Fatalf("hour %d: %d marks, and %d bytes stored for %d", hour, marks, len(slices.Concat(f.checkpoints...)), live)
		}
	}
}

func TestDamagedEntriesAreAnError(t *testing.T) {
	var l Ledger
	l.Begin(epoch)
	mustSucceed(t, l.Set(keyOf(1), Value{1, 2}, time.Hour, 1))
	for _, entries := range [][]byte{l.Entries()[:1], l.Entries()[:markSize], l.Entries()[:valueSize-1], slices.Repeat([]byte{2}, markSize)} {
		if new(Ledger).Load(entries, epoch) == nil {
			t.Errorf("%x was accepted", entries)
		}
	}
}

func TestAnUnchangedValueIsSeldomLoggedYetStays(t *testing.T) {
	l, f := new(Ledger), folder{}
	for minute := range 48 * 60 {
		l.Begin(epoch.Add(time.Duration(minute) * time.Minute))
		mustSucceed(t, l.Set(keyOf(1), Value{7}, 25*time.Hour, 1))
		f.log = append(f.log, slices.Clone(l.Entries()))
	}
	dayLater := epoch.Add(72*time.Hour - time.Minute)
	l = f.open(t, dayLater)
	l.Begin(dayLater)
	if _, ok := l.Get(keyOf(1)); !ok || len(slices.Concat(f.log...)) > 48*valueSize {
		t.Errorf("remembered: %t, by %d bytes of log", ok, len(slices.Concat(f.log...)))
	}
}
